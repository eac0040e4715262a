"""The import job: reads an upload, stores it by its content, and shows what was read."""

from concurrent.futures import ThreadPoolExecutor

from attractor.plan.builtin import BUILTIN
from attractor.specs.imports import Import, own_name
from attractor_worker.data.intake.dataset import assemble, content_id
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.imports.model import import_model
from attractor_worker.experiments.imports.preview import describe
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.uploads import opened, skipped_table


def run(spec: Import, context: Context) -> Output:
    if spec.makes == "copy":
        record = BUILTIN[str(spec.name)]
        with context.store.blobs.write(record.key) as path:
            context.arrays(record).save(path)
        return Output(summary=f"Copied {record.name} for download.")
    name = spec.name or own_name(spec.uploads["file"].name)
    with opened(spec.uploads, spec.read, context) as (sources, session):
        if spec.makes == "model":
            return import_model(sources["file"], name, session)
        with context.timed("read"):
            record, arrays = assemble(sources, name, session)
        context.run.progress(0.8, "Storing")
        with context.timed("store"):
            written = session.new_file(name).path
            with ThreadPoolExecutor(1) as aside:  # Hashing takes as long as writing, so both go on at once.
                hashed = aside.submit(content_id, record, arrays)
                arrays.save(written)
            record.id = context.data_hash = hashed.result()
            with context.store.blobs.write(record.key) as path:
                written.replace(path)
        output = describe(record, arrays)
    output.tables |= skipped_table(session)
    output.metrics["warnings"] = len(session.warnings)
    if (earlier := context.store.datasets.find(name)) and earlier.id != record.id:
        output.notes.append(
            f"The name now means these rows. Earlier jobs and models keep theirs, as {earlier.id}."
        )
    return output
