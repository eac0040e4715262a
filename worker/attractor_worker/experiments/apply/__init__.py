"""The apply job: a saved model answers new rows, which are read and scaled as its training rows were."""

from collections.abc import Callable

from attractor import machine
from attractor.plan.apply import FOR_EACH_CLASS, chosen_action, footprint
from attractor.plan.work import check_memory
from attractor.specs.apply import Apply
from attractor_models.preprocessing.units import check_units, note_gaps
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.experiments.apply import (
    change,
    codes,
    framing,
    log_probabilities,
    predict,
    recall,
    replay,
    search,
)
from attractor_worker.experiments.apply.new_rows import NewRows, gathered
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.uploads import add_reading

_ON_ROWS: dict[str, Callable[[Apply, Trained, NewRows, Run], Output]] = {
    "predict": predict.run,
    "recall": recall.run,
    "search": search.run,
    "replay": replay.run,
    "add": change.add,
    "encode": codes.encode,
    "decode": codes.decode,
    "score_samples": log_probabilities.run,
}


def run(spec: Apply, context: Context) -> Output:
    trained, record = context.model(spec.model), context.lookup.model(spec.model)
    if spec.action == "weights":
        return codes.weights(trained)
    action = chosen_action(spec, record)
    if action == "sample":
        check_memory(footprint(record, action, spec.count, 0), machine.memory())
    if action == "sample" or (action in ("forget", "replay") and not spec.has_rows):
        with context.timed(action):
            return _without_rows(action, spec, trained, context.run)

    like = None if action == "decode" else trained.coder.record
    with context.timed("read"), gathered(spec, like, context) as rows:
        if not spec.rows:
            check_memory(footprint(record, action, len(rows.index), rows.block.x.nbytes), machine.memory())
        rows, seen = framing.framed(spec, action, trained.for_new_rows, rows, context.run.part("frame", 0, 0))
    _check(action, trained, rows)

    act = predict.for_each_class if spec.action in FOR_EACH_CLASS else _ON_ROWS[action]
    stage = context.run.part(action, 0.8 if spec.uploads else 0, 1)
    with context.timed(action):
        output = act(spec, trained if action == "add" else trained.for_new_rows, rows, stage)
    framing.show(output, seen, rows)
    add_reading(output, rows.reader)
    return output


def _without_rows(action: str, spec: Apply, trained: Trained, run: Run) -> Output:
    if action == "sample":
        return codes.sample(trained, spec.count, run)
    return change.forget(spec, trained, run) if spec.forget else replay.run(spec, trained, None, run)


def _check(action: str, trained: Trained, rows: NewRows) -> None:
    """Tells the user how these rows differ from the training rows, and what is done about it."""
    if action != "decode" and not (trained.ignores_length and action != "add"):
        check_units(rows.block, trained.coder, rows.reader, trained.rows)
    if trained.coder.binarize == "sample":
        rows.reader.note(
            "New rows are binarised by threshold and not by sampling, so the same row always gets the same "
            "answer."
        )
    if action in ("predict", "encode", "add"):
        note_gaps(rows.known_values, trained.coder, rows.reader)
