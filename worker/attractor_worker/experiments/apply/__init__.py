"""The apply job: a saved model on new rows, which are read and scaled as its training rows were."""

from collections.abc import Callable

from attractor import machine
from attractor.plan.apply import CLASS_BYTES, FOR_EACH_CLASS, chosen_action, footprint
from attractor.plan.work import check_memory
from attractor.specs.apply import Apply
from attractor_models.preprocessing.units import check_units, note_gaps
from attractor_worker.experiments.apply import (
    change,
    codes,
    framing,
    log_probabilities,
    new_rows,
    predict,
    replay,
    restore,
    search,
)
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.uploads import add_reading

_OF_MEMORIES: dict[str, Callable[..., Output]] = {
    "recall": restore.run,
    "search": search.run,
    "replay": replay.run,
    "add": change.add,
}


def run(spec: Apply, context: Context) -> Output:
    trained = context.model(spec.model)
    record = context.lookup.model(spec.model)
    if spec.action == "weights":
        return codes.weights(trained)
    action = chosen_action(spec, record)
    if action == "sample":
        check_memory(footprint(record, action, spec.count, 0), machine.memory())
        with context.timed(action):
            return codes.sample(trained, spec.count, context.run)
    if action in ("forget", "replay") and not spec.has_rows:
        with context.timed(action):
            return (
                change.forget(spec, trained, context.run)
                if spec.forget
                else replay.run(spec, trained, None, context.run)
            )
    like = None if action == "decode" else trained.coder.record
    with context.timed("read"), new_rows.gathered(spec, like, context) as rows:
        if not spec.rows:
            check_memory(footprint(record, action, len(rows.index), rows.block.x.nbytes), machine.memory())
        rows, seen = framing.framed(spec, action, trained.for_new_rows, rows, context.run.part("frame", 0, 0))
    reader = rows.reader
    if action != "decode" and not (trained.ignores_length and action != "add"):
        check_units(rows.block, trained.coder, reader, trained.rows)
    if trained.coder.binarize == "sample":
        reader.note(
            "New rows are binarised by threshold, not by sampling, so that a row's answer is its own."
        )
    if action in ("predict", "encode", "add"):
        note_gaps(rows.known_values, trained.coder, reader)
    trained = trained if action == "add" else trained.for_new_rows
    stage = context.run.part(action, 0.8 if spec.uploads else 0, 1)
    with context.timed(action):
        if action in _OF_MEMORIES:
            output = _OF_MEMORIES[action](spec, trained, rows, stage)
        elif spec.action in FOR_EACH_CLASS:
            check_memory(CLASS_BYTES * len(rows.index) * len(trained.classes), machine.memory())
            output = predict.for_each_class(spec.action, trained, rows, stage)
        elif action == "score_samples":
            output = log_probabilities.run(trained, rows, stage)
        else:
            act = {"predict": predict.run, "encode": codes.encode, "decode": codes.decode}[action]
            output = act(trained, rows, stage)
    framing.show(output, seen, rows)
    add_reading(output, reader)
    return output
