"""Bounds on L, the number of rows that an SVM would get wrong if each were left out of its training.

A row whose class wins against every other class also wins the vote. So with more than two classes, L is at
most the number of rows that the bound of some pair counts as a possible mistake.
"""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.threads import slices
from attractor_models.classifiers.svm import SVM
from attractor_models.classifiers.svm.dual import Dual, square_norm
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.classifiers.svm.solver import Solver
from attractor_models.run import Run

# If a pair has more free support vectors, the span bound is skipped, since it inverts their kernel matrix.
MOST_FREE = 6000


@dataclass(frozen=True)
class LeaveOneOut:
    """Counts of rows. A count is None where its conditions fail."""

    support_vectors: int
    xi_alpha: int | None = None
    radius_margin: float | None = None
    span: int | None = None
    # The largest radius, over the pairs, of the smallest ball around a pair's rows.
    radius: float | None = None
    is_convex: bool = True


def leave_one_out(svm: SVM, training: tuple[Tensor, Indices] | None, run: Run) -> LeaveOneOut:
    """`training` is the rows and their class numbers, which the bounds that involve a radius need."""
    count, support = len(svm.support), svm.gram(svm.vectors.cpu())
    if not support.kernel.is_inner_product:
        return LeaveOneOut(count, is_convex=False)
    pairs = list(combinations(range(len(svm.classes)), 2))
    if training:
        gram, labels = svm.gram(training[0].cpu()), training[1]
        least = _least_values(gram, labels, run.part("range", 0, 0.4))
    by_xi_alpha, by_span = np.zeros((2, count), np.bool_)
    radius_margin, widest, hard, has_span = 0.0, 0.0, training is not None, True
    for turn, (a, b) in enumerate(pairs):
        stage = run.part("pair", 0.4 + 0.6 * turn / len(pairs), 0.4 + 0.6 * (turn + 1) / len(pairs))
        stage.progress(0, f"Pair {turn + 1} of {len(pairs)}")
        ids = np.flatnonzero(np.isin(svm.labels, (a, b)))
        ids = ids[svm.alpha[ids, a + b - svm.labels[ids]] > 0]
        own = svm.labels[ids]
        alpha, signs = svm.alpha[ids, a + b - own], np.where(own == a, 1.0, -1.0)
        free, pair, fields = alpha < svm.limits[ids], support.take(ids).precise(), np.zeros(len(ids))
        pair.add_rows(pair.points, alpha * signs, fields)
        margins, w_squared = signs * (fields + svm.bias[a, b]), float((alpha * signs * fields).sum())

        has_span &= bool(free.sum() <= MOST_FREE)
        if has_span:
            by_span[ids] |= alpha * square_spans(pair, free) >= margins
        if not training:
            continue
        rows = gram.take(np.flatnonzero(np.isin(labels, (a, b))))
        spread = rows.largest - min(least[a, a], least[a, b], least[b, b])
        slack = np.maximum(1 - margins, 0)
        # The proof needs a free support vector. Without one, every support vector counts as a possible
        # mistake.
        by_xi_alpha[ids] |= (2 * alpha * spread + slack >= 1) | ~free.any()
        hard &= bool(free.all())
        if hard:
            square = square_radius(rows, stage)
            radius_margin, widest = radius_margin + 4 * square * w_squared, max(widest, square)
            least_cost = svm.costs[[a, b]].min() * (1 if svm.row_weights is None else svm.row_weights.min())
            # The bound is for a hard margin, so no multiplier may reach C when a row is left out.
            hard = bool(4 * square * least_cost >= 1)
    return LeaveOneOut(
        support_vectors=count,
        xi_alpha=int(by_xi_alpha.sum()) if training else None,
        radius_margin=radius_margin if hard else None,
        span=int(by_span.sum()) if has_span else None,
        radius=widest**0.5 if hard else None,
    )


def square_radius(gram: Gram, run: Run) -> float:
    """An upper bound on R^2 of the smallest ball around the rows in feature space.

    The ball's centre is the mix of rows that maximises sum(b_i K_ii) - b.K.b, with b >= 0 and sum(b) = 1. The
    result is the squared distance from the centre found to the farthest row, so it errs only on the safe
    side.
    """
    half, size = gram.diagonal.numpy() / 2, len(gram)
    dual = Dual(half, np.zeros(size), np.ones(size), np.eye(1, size)[0], half.copy())
    gram.add_rows(gram.points.take(np.zeros(1, np.int64)), -np.ones(1), dual.gradient)
    tol = 1e-5 * float(np.ptp(dual.gradient)) + 1e-300
    Solver(gram, tol=tol, cache_bytes=2**28, on_round=lambda _: run.progress(0)).solve(dual, 1_000_000)
    return max(2 * float(dual.gradient.max()) + square_norm(dual), 0.0)


def square_spans(gram: Gram, free: Array) -> Floats:
    """S_p^2: the squared distance from each row to the affine hull of the other free support vectors.

    With M the kernel matrix of those, bordered by ones, it is 1 / inverse(M)_pp for a free row, and
    K_pp - v.inverse(M).v for any other, where v is its bordered column.
    """
    spans, hull = np.full(len(gram), np.inf), gram.take(np.flatnonzero(free))
    if not len(hull):
        return spans
    scale = gram.largest or 1.0
    matrix = torch.nn.functional.pad(hull.block().div_(scale), (0, 1, 0, 1), value=1.0)
    matrix.diagonal().add_(1e-10)  # repeated rows would make it singular
    matrix[-1, -1] = 0
    inverse = torch.linalg.inv(matrix)
    if len(hull) > 1:
        spans[free] = scale / inverse.diagonal()[:-1].numpy()
    others = np.flatnonzero(~free)
    for part in slices(len(others), 1024):
        rows = gram.take(others[part])
        columns = torch.nn.functional.pad(rows.block(None, hull.points).div_(scale), (0, 1), value=1.0)
        spans[others[part]] = (rows.diagonal - scale * (columns @ inverse * columns).sum(1)).numpy()
    return spans


def _least_values(gram: Gram, labels: Indices, run: Run) -> Floats:
    """At [a, b], with a <= b: the smallest kernel value between rows of those classes."""
    classes = int(labels.max()) + 1
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    least = np.full((classes, classes), np.inf)
    couples = list(combinations_with_replacement(range(classes), 2))
    for turn, (a, b) in enumerate(couples):
        targets = gram.points.take(members[b])
        for part in slices(len(members[a]), max(32, 2**22 // len(targets))):
            run.progress((turn + part.start / len(members[a])) / len(couples), "Measuring the kernel's range")
            least[a, b] = min(
                least[a, b], float(gram.block(gram.points.take(members[a][part]), targets).min())
            )
    return least
