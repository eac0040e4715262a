"""Reasons not to trust a classifier's test score."""

from collections.abc import Iterator

import numpy as np

from attractor.display.words import some
from attractor.specs.classifiers import measurement_warning
from attractor.specs.classify import Classify, Metric
from attractor_worker.data.leaks import telltale_columns
from attractor_worker.data.seen import seen_before
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output

_SUSPICIOUS = 0.8  # A model that is given the label among its columns scores more than this.


def caveats(output: Output, selection: Selection, metric: Metric, spec: Classify) -> Iterator[str]:
    train, classes = selection.train, selection.classes
    assert train.y is not None
    remedy = "Try another model, other scaling, or more rows."
    if not spec.search:
        remedy = 'Try "search": "auto", other scaling, or more rows.'
    if spec.threshold and output.intervals.get("roc_auc", (0, 1))[0] > 0.5:
        remedy = (
            "The model ranks the rows better than chance, so its `threshold` is the likely cause. "
            "Choose a less extreme aim, or try another model."
        )
    judged = "balanced_accuracy" if "balanced_accuracy" in output.intervals else "accuracy"
    confusion, counts = output.arrays["confusion"], np.bincount(train.y, minlength=len(classes))
    missed = [
        classes[at]
        for at in np.flatnonzero((counts > 0) & (counts < counts.max() / 2) & confusion.any(1))
        if share_interval(confusion[at, at], confusion[at].sum())[1] < 0.5
    ]
    if output.intervals[judged][0] <= output.baselines["majority"][judged]:
        yield f"The score is not clearly better than always answering the commonest class. {remedy}"
    elif missed and metric != "accuracy" and not spec.threshold:
        yield f"The model misses most rows of the rare class {some(missed)}, which `accuracy` hides. {remedy}"
    if not selection.record.has_pixels and (warning := measurement_warning(classes, len(train))):
        yield warning
    if unlearned := classes[int(train.y.max()) + 1 :]:
        yield f"No training row is of class {some(unlearned, 20)}, so it is never predicted."
    is_suspicious = output.metrics["accuracy"] > _SUSPICIOUS and not selection.record.has_pixels
    if is_suspicious and (names := telltale_columns(train, selection.record)):
        yield (
            f"The column {some(names)} alone gives the label, since each of its values has one class. If "
            "new rows will not come with this information, add the data again with that column in `drop`, "
            "or in `groups` if it names subjects."
        )


def borrowed_leaks(spec: Classify, selection: Selection, context: Context) -> Iterator[str]:
    """A saved model that lends its features or its layers may have learned the rows that are tested here."""
    assert selection.test
    for name in spec.features, spec.model.borrows_from():
        if isinstance(name, str) and (
            seen := seen_before(context.model(name).extras, selection.test.x).sum()
        ):
            yield (
                f"The saved model {name!r} learned {seen:,} of the {len(selection.test):,} test rows, so "
                "the scores are too optimistic. Train it with the same `data` and `seed` as this job."
            )
