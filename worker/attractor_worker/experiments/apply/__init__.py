"""The apply job: a saved model on new rows, which are read and scaled as its training rows were."""

from dataclasses import replace

import numpy as np

from attractor import machine
from attractor.plan.apply import chosen_action, footprint
from attractor.plan.work import check_memory
from attractor.specs.apply import Apply
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.apply import codes, new_rows, predict, restore
from attractor_worker.experiments.apply.units import check_units
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.uploads import add_reading


def run(spec: Apply, context: Context) -> Output:
    trained = context.model(spec.model)
    record = context.lookup.model(spec.model)
    action = chosen_action(spec, record)
    if action == "sample":
        check_memory(footprint(record, action, spec.count, 0), machine.memory())
        with context.timed(action):
            return codes.sample(trained, spec.count, context.run)
    with context.timed("read"):
        rows = new_rows.gather(spec, None if action == "decode" else trained.coder.record, context)
    if not spec.rows:
        check_memory(footprint(record, action, len(rows.index), rows.block.x.nbytes), machine.memory())
    reader = rows.reader
    if action != "decode":
        check_units(rows.block, trained.coder, reader)
    if trained.coder.binarize == "sample":
        reader.note(
            "New rows are binarised by threshold, not by sampling, so that a row's answer is its own."
        )
        trained = replace(trained, coder=replace(trained.coder, binarize="threshold"))
    x = rows.known_values if action in ("predict", "encode") else np.empty(0)
    if x.dtype.kind == "f" and (gaps := int(np.isnan(x).sum())):
        if trained.coder.record.scale and not trained.coder.fill.any():
            reader.warn(f"{counted(gaps, 'gap')}: set to 0, since the model has no means. Train it again.")
        else:
            reader.note(f"{counted(gaps, 'gap')}: imputed with the means of the model's training rows.")
    stage = context.run.part(action, 0.8 if spec.uploads else 0, 1)
    with context.timed(action):
        if action == "recall":
            output = restore.run(spec, trained, rows, stage)
        else:
            act = {"predict": predict.run, "encode": codes.encode, "decode": codes.decode}[action]
            output = act(trained, rows, stage)
    add_reading(output, reader)
    return output
