"""A saved SVM's leave-one-out bounds, beside its test error."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.records.figure import Bars
from attractor.records.result import Basis
from attractor.records.table import Table
from attractor.specs.classifiers import Generalization
from attractor.specs.data import Data
from attractor_models.bounds.generalization import MOST_FREE, LeaveOneOut, leave_one_out
from attractor_models.trained import Trained
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.classify import training_inputs
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output

_FIXED = "The kernel, C, class weights, scaling and features stay as they are when a row is left out."
_SOLVED = "The solver converged, and the solution is unique."

_BASIS = {
    "support_vector_bound": Basis(
        kind="theorem",
        statement="Leave-one-out mistakes are at most the support vectors.",
        assumptions=[_SOLVED, _FIXED],
    ),
    "xi_alpha_bound": Basis(
        kind="theorem",
        statement="Leave-one-out mistakes are at most the rows with 2 alpha R^2 + slack >= 1, where R^2 is "
        "the largest kernel value less the smallest.",
        assumptions=[
            _SOLVED,
            _FIXED,
            "Every refit has a free support vector, which fails on tiny sets at small C.",
        ],
        source="Joachims",
    ),
    "radius_margin_bound": Basis(
        kind="theorem",
        statement="Leave-one-out mistakes are at most 4 R^2 |w|^2, summed over class pairs, where R is the "
        "radius of the smallest ball around a pair's rows in feature space.",
        assumptions=[_SOLVED, _FIXED, "The margin is hard: no multiplier reaches C."],
    ),
    "span_estimate": Basis(
        kind="estimate",
        statement="Leave-one-out mistakes are about the rows with alpha S^2 >= y f(x), where S is a row's "
        "distance from the span of the other free support vectors.",
        assumptions=[_FIXED, "Leaving a row out does not change which others are free support vectors."],
    ),
}


def run(bound: Generalization, context: Context) -> Output:
    trained = context.model(bound.model, "bound.model")
    assert trained.record is not None
    training = _training_rows(trained, context)
    with context.timed("bound"):
        found = leave_one_out(trained.model, training, context.run)
    named = zip(_BASIS, (found.support_vectors, found.xi_alpha, found.radius_margin, found.span), strict=True)
    counts = {name: count for name, count in named if count is not None}
    rates = {name: min(count / trained.rows, 1.0) for name, count in counts.items()}

    tightest = min(rate for name, rate in rates.items() if _BASIS[name].kind == "theorem")
    output = Output(
        summary=f"The leave-one-out error is at most {tightest:.2%}",
        metrics=rates | {"rows": trained.rows},
        basis={name: _BASIS[name] for name in rates},
        warnings=list(_doubts(trained)),
        notes=[
            "Each figure is a share of the training rows. It bounds or estimates the leave-one-out error, "
            "and is not a confidence bound for this fitted model.",
            *_omissions(found, trained, has_rows=training is not None),
        ],
    )
    if found.radius is not None:
        output.metrics["radius"] = found.radius
    if "span_estimate" in rates:
        output.summary += f" and about {rates['span_estimate']:.2%}"
    rows = [[name, _BASIS[name].kind, counts[name], rate] for name, rate in rates.items()]
    scores = trained.record.metrics
    if "tested" in scores:
        tested, mistakes = int(scores["tested"]), int(scores["tested"] - scores["correct"])
        output.metrics["test_error"] = rates["test_error"] = mistakes / tested
        output.intervals["test_error"] = share_interval(mistakes, tested)
        output.summary += f"; the test error is {mistakes / tested:.2%}"
        rows.append(["test_error", "measured", mistakes, mistakes / tested])
    output.summary += "."
    output.tables["bounds"] = Table(
        title="Mistakes", columns=["name", "basis", "mistakes", "rate"], rows=rows
    )
    output.figures["bounds"] = Bars(
        title="Leave-one-out bounds and the test error",
        value_label="error rate",
        labels=[name.replace("_", " ") for name in rates],
        values=list(rates.values()),
    )
    return output


def _training_rows(trained: Trained, context: Context) -> tuple[Tensor, Array] | None:
    """The model's inputs and labels in training, unless its data set is no longer here."""
    assert trained.record is not None
    try:
        record = context.lookup.dataset(Data(name=trained.record.data.id))
    except InvalidInput:
        return None
    x = context.arrays(record).x[trained.extras["index"].cpu().numpy()]
    seed = (trained.record.trained_by or {}).get("seed", 0)
    rows, vectors = training_inputs(trained, x, seed, context.run.device), trained.model.vectors
    if not torch.allclose(rows[trained.model.support], vectors, atol=1e-4 * float(vectors.abs().max())):
        return None
    return rows, np.asarray(trained.extras["labels"].cpu())


def _doubts(trained: Trained) -> Iterator[str]:
    assert trained.record is not None
    if not trained.record.metrics.get("converged", 1):
        yield "This SVM's solver did not converge, so none of the theorems is sure to hold."
    if subjects := trained.record.data.groups:
        yield (
            f"When one row is left out, other rows with the same {subjects!r} remain in training, so these "
            "figures say nothing about new subjects. Trust `test_error`."
        )


def _omissions(found: LeaveOneOut, trained: Trained, *, has_rows: bool) -> list[str]:
    notes = []
    if not found.is_convex:
        return ["This kernel need not be positive definite, so only the support vectors are counted."]
    if not has_rows:
        notes.append("The xi-alpha and radius-margin bounds need the training rows. Add that data set again.")
    elif found.radius_margin is None:
        notes.append(
            "The radius-margin bound is left out: it needs a hard margin, and this C leaves a soft one."
        )
    elif found.radius_margin >= trained.rows:
        notes.append("The radius-margin bound exceeds the number of rows, so it says nothing here.")
    if found.span is None:
        notes.append(
            f"The span estimate is left out: a class pair has over {MOST_FREE:,} free support vectors."
        )
    return notes
