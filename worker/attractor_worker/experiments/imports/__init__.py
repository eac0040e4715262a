"""The import job: reads an upload, stores it by its content, and shows what was read."""

from datetime import UTC, datetime

from attractor.plan.builtin import BUILTIN
from attractor.specs.imports import Import, own_name
from attractor_worker.data.intake.dataset import assemble
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.imports.model import import_model
from attractor_worker.experiments.imports.preview import describe
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.uploads import add_reading, opened


def run(spec: Import, context: Context) -> Output:
    if spec.makes == "copy":
        record = BUILTIN[str(spec.name)]
        with context.store.blobs.write(record.key) as path:
            context.arrays(record).save(path)
        return Output(summary=f"Copied {record.name} for download.")
    name = spec.name or own_name(spec.uploads["file"].name)
    with opened(spec.uploads, spec.read, context) as (sources, reader):
        if spec.makes == "model":
            return import_model(sources["file"], name, reader)
        with context.timed("read"):
            record, arrays = assemble(sources, name, reader)
        record.job, record.created = context.job, datetime.now(UTC)
        record.owner, record.account = context.store.viewer.name, context.store.viewer.account
        context.run.progress(0.8, "Storing")
        with context.timed("store"), context.store.blobs.write(record.key) as path:
            arrays.save(path, record)
        output = describe(record, arrays)
    context.data_hash = record.id
    add_reading(output, reader)
    earlier = context.store.datasets.find(name)
    if earlier and earlier.account == record.account and earlier.id != record.id:
        output.notes.append(
            "This name already existed, and now refers to the new rows. Earlier jobs and models keep the "
            f"version that they used, which is {earlier.id}. Deleting the new version brings that one back."
        )
    return output
