"""Rosenblatt's perceptron: the plane that an SVM improves on."""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_worker.models.duels import number_classes, votes
from attractor_worker.models.protocols import Coding, Gallery, Report
from attractor_worker.models.run import Run, State


@dataclass(kw_only=True)
class Perceptron:
    """For each pair of classes, w += y x on every mistake, until there is none.

    Where that never happens the last plane is arbitrary, so the mean of all planes is kept.
    """

    epochs: int = 100

    coding: ClassVar[Coding] = "real"

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.classes, numbers = number_classes(labels)
        pairs = list(combinations(range(len(self.classes)), 2))
        values, shuffler = rows.cpu().numpy(), np.random.default_rng(run.seed)
        planes, self._margins, self._mistakes = [], [], 0
        for turn, (a, b) in enumerate(pairs):
            ids = np.flatnonzero((numbers == a) | (numbers == b))
            x, y = values[ids], np.where(numbers[ids] == a, 1.0, -1.0)
            # Centred, with a constant input as large as a typical row, the bias learns as fast as the rest.
            centre = x.mean(0)
            x -= centre
            constant = float(np.sqrt(np.einsum("ij,ij->", x, x, dtype=np.float64) / len(x))) or 1.0
            x = np.column_stack([x, np.full(len(x), constant, np.float32)])
            plane, total = np.zeros((2, x.shape[1]))
            for epoch in range(self.epochs):
                run.progress((turn + epoch / self.epochs) / len(pairs), f"Pair {turn + 1} of {len(pairs)}")
                mistakes = _epoch(x, y, shuffler.permutation(len(x)), plane, total)
                self._mistakes += mistakes
                if not mistakes:
                    break
            else:
                plane = total / (self.epochs * len(x))
            normal = plane[:-1]
            self._margins.append(
                float((y * np.einsum("ij,j->i", x, plane)).min() / (np.linalg.norm(normal) or 1))
            )
            planes.append(np.append(normal, plane[-1] * constant - normal @ centre))
        self.planes = torch.from_numpy(np.stack(planes)).to(rows.device)

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        count, planes = len(self.classes), self.planes.to(rows.device)
        first, second = torch.triu_indices(count, count, 1)
        winners = []
        for part in rows.split(max(1, 2**20 // max(count**2, rows.shape[1]))):
            decisions = planes.new_zeros(len(part), count, count)
            decisions[:, first, second] = part.double() @ planes[:, :-1].T + planes[:, -1]
            winners.append(votes(decisions - decisions.mT).argmax(1))
        return self.classes.to(rows.device)[torch.cat(winners)]

    def state(self) -> State:
        return {"planes": self.planes, "classes": self.classes}

    def load(self, state: State) -> None:
        self.planes, self.classes = state["planes"], state["classes"]

    def report(self) -> Report:
        failed = sum(margin <= 0 for margin in self._margins)
        note = (
            f"{failed} of {len(self._margins)} class pairs were not separated in {self.epochs} epochs, so "
            "the margin is not positive. Raise epochs, or use an SVM, which needs no separating plane."
        )
        return Report(
            metrics={"margin": min(self._margins), "updates": self._mistakes, "converged": int(not failed)},
            notes=[note] if failed else [],
            galleries={
                "planes": Gallery("The normal of each pair", self.planes[:50, :-1].float(), signed=True)
            },
        )


@numba.njit(nogil=True, cache=True, fastmath=True)
def _epoch(
    x: NDArray[np.float32],
    y: NDArray[np.float64],
    order: NDArray[np.int64],
    plane: NDArray[np.float64],
    total: NDArray[np.float64],
) -> int:
    """One pass. `total` gains the plane as it stands after each row. Returns the mistakes."""
    mistakes = 0
    total += len(order) * plane
    for seen, i in enumerate(order):
        row, field = x[i], 0.0
        for j in range(len(plane)):
            field += plane[j] * row[j]
        if y[i] * field <= 0:
            mistakes += 1
            sign, lasting = y[i], y[i] * (len(order) - seen)
            for j in range(len(plane)):
                plane[j] += sign * row[j]
                total[j] += lasting * row[j]
    return mistakes
