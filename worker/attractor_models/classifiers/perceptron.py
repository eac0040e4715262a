"""Rosenblatt's perceptron: the plane that an SVM improves on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import slices
from attractor_models.classifiers.answering import Answering, by_label
from attractor_models.classifiers.one_vs_one import number_classes, number_pairs, poll, scores_of_votes
from attractor_models.protocols import Answers, Coding, Gallery, Report
from attractor_models.run import Run, State

Array = NDArray[Any]


@dataclass(kw_only=True)
class Perceptron(Answering):
    """For each pair of classes, w += y x on every mistake (times the row's weight), until there is none.

    Where that never happens the last plane is arbitrary, so the mean of all planes is used. Each row's
    update needs the last, so training always runs on the CPU.
    """

    epochs: int = 100

    coding: ClassVar[Coding] = "real"

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.classes, numbers = number_classes(labels)
        x, shuffler = rows.contiguous().cpu().numpy(), np.random.default_rng(run.seed)
        pairs, moments = number_pairs(len(self.classes)), _class_moments(x, numbers, len(self.classes))
        planes, total = np.zeros((2, pairs.max() + 1, x.shape[1] + 1))
        weights = np.ones(len(x)) if run.weights is None else run.weights.cpu().numpy()
        live, self._mistakes = np.ones(len(planes), np.bool_), 0
        parts = slices(len(x), max(1, tuning.PERCEPTRON_TERMS_A_REPORT // (len(pairs) * x.shape[1])))
        for epoch in range(self.epochs):
            order, mistakes = shuffler.permutation(len(x)), np.zeros(len(planes), np.int64)
            for part in parts:
                seen = epoch * len(x) + part.start
                run.progress(seen / (self.epochs * len(x)), f"Epoch {epoch + 1}")
                to_come = self.epochs * len(x) - seen
                _learn(
                    x, numbers, weights, order[part], pairs, moments, live, planes, total, to_come, mistakes
                )
            live, self._mistakes = mistakes > 0, self._mistakes + int(mistakes.sum())
            if not live.any():
                break
        planes[live] = total[live] / (self.epochs * len(x))
        lengths = np.linalg.norm(planes[:, :-1], axis=1)
        self._margins = _least_fields(x, numbers, pairs, planes) / np.where(lengths > 0, lengths, 1)
        self.planes = torch.from_numpy(planes).to(rows.device)

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        winners = [poll(each, len(self.classes), 0.0)[0] for each in self._decisions(rows, run)]
        return self.classes.to(rows.device)[torch.cat(winners)]

    def answer(self, rows: Tensor, run: Run) -> Answers:
        count, classes = len(self.classes), self.classes.cpu()
        on_host = (each.cpu() for each in self._decisions(rows, run))
        parts = [(poll(each, count, 0.0)[0], scores_of_votes(each, count)) for each in on_host]
        winners, scores = (torch.cat(each) for each in zip(*parts, strict=True))
        return Answers(classes[winners].to(rows.device), by_label(scores, classes, -torch.inf))

    def _decisions(self, rows: Tensor, run: Run) -> Iterator[Tensor]:
        """(D, some rows) at a time: w.x + b of every pair of classes, positive for its first."""
        planes = self.planes.to(rows.device)
        values = tuning.CACHED_VALUES if rows.is_cpu else tuning.DEVICE_VALUES // 4
        for part in slices(len(rows), max(32, values // max(planes.shape))):
            run.progress(part.start / len(rows), "Predicting")
            yield torch.addmm(planes[:, -1:], planes[:, :-1], rows[part].double().T)

    def state(self) -> State:
        return {"planes": self.planes, "classes": self.classes}

    def load(self, state: State) -> None:
        self.planes, self.classes = state["planes"], state["classes"]

    def report(self) -> Report:
        margin, failed = float(self._margins.min()), int((self._margins <= 0).sum())
        note = (
            f"{failed} of {len(self._margins)} class pairs were not separated in {self.epochs} epochs, so "
            "the margin is not positive. Raise epochs, or use an SVM, which needs no separating plane."
        )
        return Report(
            metrics={"margin": margin, "updates": self._mistakes, "converged": int(not failed)},
            notes=[note] if failed else [],
            galleries={
                "planes": Gallery("The normal of each pair", self.planes[:50, :-1].float(), signed=True)
            },
        )


@loop(fastmath=True, error_model="numpy")
def _learn(
    x: Array,
    labels: Array,
    weights: Array,
    order: Array,
    pairs: Array,
    moments: tuple[Array, Array, Array],
    live: Array,
    planes: Array,
    total: Array,
    to_come: int,
    mistakes: Array,
) -> None:
    """Show each row to the live planes of its class. `total` gains each change once for every row to come.

    A pair sees its rows from their centre, with a constant input as large as a typical row, so that its bias
    learns as fast as the rest.
    """
    counts, means, deviances = moments
    for seen, i in enumerate(order):
        a = labels[i]
        for b in range(len(pairs)):
            y, pair = 1.0 if a < b else -1.0, pairs[a, b]
            if a == b or not live[pair] or y * _field(planes, pair, x, i) > 0:
                continue
            mistakes[pair] += 1
            y *= weights[i]
            count, lasting, apart, shift = counts[a] + counts[b], to_come - seen, 0.0, 0.0
            share = counts[b] / count
            for j in range(x.shape[1]):
                gap = means[b, j] - means[a, j]
                centre = means[a, j] + share * gap
                step = y * (x[i, j] - centre)
                planes[pair, j] += step
                total[pair, j] += lasting * step
                apart, shift = apart + gap**2, shift + step * centre
            # The constant input, squared: the mean of |x - centre|^2 over the pair.
            square = (deviances[a] + deviances[b]) / count + share * (1 - share) * apart or 1.0
            planes[pair, -1] += y * square - shift
            total[pair, -1] += lasting * (y * square - shift)


@loop(fastmath=True, error_model="numpy")
def _class_moments(x: Array, labels: Array, classes: int) -> tuple[Array, Array, Array]:
    """Of each class: its rows, their mean, and the sum of their squared distances from it (Welford)."""
    counts, means, deviances = np.zeros(classes), np.zeros((classes, x.shape[1])), np.zeros(classes)
    for i, a in enumerate(labels):
        counts[a] += 1
        row, mean, share, square = x[i], means[a], 1 / counts[a], 0.0
        for j in range(len(row)):
            square += (row[j] - mean[j]) ** 2
            mean[j] += share * (row[j] - mean[j])
        deviances[a] += (1 - share) * square
    return counts, means, deviances


@loop(fastmath={"reassoc", "contract"})
def _least_fields(x: Array, labels: Array, pairs: Array, planes: Array) -> Array:
    """Of each plane: the least y (w.x + b) among the rows of its pair."""
    least = np.full(len(planes), np.inf)
    for i, a in enumerate(labels):
        for b, pair in enumerate(pairs[a]):
            if a != b:
                least[pair] = min(least[pair], (1 if a < b else -1) * _field(planes, pair, x, i))
    return least


@numba.njit(inline="always")
def _field(planes: Array, pair: int, x: Array, i: int) -> float:
    """w.x + b. Taking the two rows as arrays would cost more than their product."""
    field: float = planes[pair, -1]
    for j in range(x.shape[1]):
        field += planes[pair, j] * x[i, j]
    return field
