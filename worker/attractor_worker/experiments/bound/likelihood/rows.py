"""Which rows the likelihood bound scores, how they are coded, and whether the model has seen them."""

from dataclasses import replace

import numpy as np

from attractor.errors import InvalidInput
from attractor.plan.bound import training_job
from attractor.plan.classify import check_layout
from attractor.specs.represent import Represent
from attractor_models.preprocessing.coder import Coder
from attractor_models.search.fingerprints import first_equal
from attractor_models.trained import Trained
from attractor_worker.data.leaks import NOTICEABLE
from attractor_worker.data.seen import remember, seen_before
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context

_BINARIZATIONS = {
    "threshold": "Rows were binarised by threshold, at half of full scale.",
    "sample": "Rows were binarised by sampling, with each grey level as a probability.",
}


def as_trained(trained: Trained, context: Context) -> Selection:
    """The rows of the job that trained the model, split as they were then."""
    assert trained.record
    job = training_job(trained.record)
    as_then = replace(context, run=replace(context.run, seed=job.seed))  # The seed chose the held-out rows.
    selection = as_then.select(
        job.data, split=isinstance(job, Represent) or job.cues == "test", field="bound.data"
    )
    context.data_hash = context.data_hash or as_then.data_hash
    return selection


def learned_rows(trained: Trained, context: Context) -> Selection | None:
    """As `as_trained`, but None if the model came from elsewhere or its data set is gone."""
    try:
        return as_trained(trained, replace(context, warnings=[]))
    except InvalidInput:
        return None


def is_among(learned: Selection, selection: Selection) -> bool:
    """Whether the model's training rows are all training rows of the selection too."""
    return _is_same_set(learned, selection) and bool(
        np.isin(learned.train.index, selection.train.index).all()
    )


def _is_same_set(first: Selection, second: Selection) -> bool:
    """Two selections of the set `random` are not the same set, since each seed draws its own rows."""
    return first is second or first.record.id == second.record.id != "random"


def leak_warnings(selection: Selection, learned: Selection | None, trained: Trained) -> list[str]:
    """A warning if the scored rows include some that the model was trained on."""
    record, scored = selection.record, selection.test or selection.train
    if learned and _is_same_set(selection, learned):
        count = 0 if record.test_rows else int(np.isin(scored.index, learned.train.index).sum())
    else:
        count = int(seen_before(remember(learned.train) if learned else trained.extras, scored.x).sum())
    if count >= NOTICEABLE * len(scored):
        return [
            f"The model was trained on {count:,} of the {len(scored):,} rows that were scored, and they "
            "flatter the likelihood. Without `data`, the bound scores only the rows that a `represent` job "
            "held out."
        ]
    # Format 1 held equal rows out by another rule, so its split of them cannot be made again.
    if (
        trained.record
        and trained.record.format == 1
        and selection is learned
        and selection.test
        and not record.test_rows
    ):
        rows = np.concatenate([selection.train.x, selection.test.x])
        if (first_equal(rows) != np.arange(len(rows))).any():
            return ["The model may have been trained on some of the rows that were scored. Train it again."]
    return []


def coder_of(trained: Trained, selection: Selection) -> Coder:
    """The model's own coder. Binary inputs are refitted to the data's full scale, if that is known."""
    coder, data = trained.coder, selection.spec
    if trained.model.kinds is not None:
        check_layout(trained.describe(""), selection.record, "bound.data")
    if coder.coding == "real":
        return replace(coder, binarize=data.binarize) if data.binarize else coder
    if selection.record.scale or not trained.rows:
        coder = Coder.fit(selection.record, selection.train.x, data, "bit")
    return replace(coder, binarize=data.binarize or trained.coder.binarize or "sample")


def data_notes(selection: Selection, coder: Coder, trained: Trained) -> list[str]:
    name, count = selection.record.name, len(selection.train)
    notes = [
        f"{len(selection.test):,} test rows of {name} were scored. The independent baseline "
        f"comes from its {count:,} training rows."
        if selection.test
        else f"{name} has no test rows, so all {count:,} selected rows were scored. The "
        "independent baseline comes from the same rows."
    ]
    if coder.binarize:
        notes.append(
            f"{_BINARIZATIONS[coder.binarize]} Rows that were binary already are unchanged. Compare "
            "only with figures for the same binarisation: on MNIST the two differ by over 15 nats."
        )
        if trained.rows and coder.binarize != (learned := trained.coder.binarize or "sample"):
            notes.append(
                f"The model was not trained on rows binarised by `{coder.binarize}`, but by `{learned}`."
            )
    return notes
