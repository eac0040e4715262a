"""From trainings to batches of dual problems on the device, and from those back to solutions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.classifiers.svm.at_once.duals import Duals, Settings
from attractor_models.classifiers.svm.at_once.kernel_table import KernelTable
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.loops import Array, Indices
from attractor_models.classifiers.svm.solutions import Solutions
from attractor_models.classifiers.svm.training import Training


class Pending(NamedTuple):
    """The problems of one training that are still to be solved. A problem is one pair at one value of C."""

    training: Training
    found: Solutions
    gram: Gram  # of the labelled rows alone
    places: Indices  # (problems, 3): the m, a and b of each in `found`

    @classmethod
    def all_of(cls, training: Training, found: Solutions) -> Self:
        places = np.argwhere(np.triu(np.ones(found.bias.shape, np.bool_), 1))
        return cls(training, found, training.gram.take(np.arange(len(training.labels))), places)

    def in_float64(self) -> Self:
        return self._replace(gram=self.gram.precise())


class Problems:
    """The problems of a group of trainings, in one list. Each has the rows of class a, then those of b."""

    def __init__(self, group: Sequence[Pending], table: KernelTable) -> None:
        self._group, self._device = group, table.device
        self._owners = np.repeat(np.arange(len(group)), [len(each.places) for each in group])
        self._places = np.concatenate([each.places for each in group])
        by_class = [each.training.labels.argsort(kind="stable") for each in group]
        self._ids = self._to_device(np.concatenate(by_class))
        weights = (each.training.weights[ids] for each, ids in zip(group, by_class, strict=True))
        self._weights = self._to_device(np.concatenate(list(weights)))
        starts = (first + ids * len(ids) for first, ids in zip(table.firsts, by_class, strict=True))
        self._starts = self._to_device(np.concatenate(list(starts)))
        offsets = np.cumsum([0, *map(len, by_class)])
        self._firsts, self._counts, self._costs, *self._settings = map(
            np.concatenate, zip(*map(_describe, group, offsets), strict=True)
        )
        self.sizes: Indices = self._counts.sum(1)

    def at_zero(self, batch: Indices) -> tuple[Duals, Settings]:
        firsts, counts, costs = (
            self._to_device(each[batch]) for each in (self._firsts, self._counts, self._costs)
        )
        k = torch.arange(int(self.sizes[batch].max()), device=self._device)
        is_first, is_real = k < counts[:, :1], k < counts.sum(1, keepdim=True)
        places = torch.where(is_first, firsts[:, :1] + k, firsts[:, 1:] + (k - counts[:, :1]) * is_real)
        target = (2 * is_first - 1).double() * is_real
        bounds = target * (costs[:, None] * self._weights[places])
        low, high = bounds.clamp(max=0), bounds.clamp(min=0)
        rows = self._ids[places], self._starts[places]
        duals = Duals(*rows, target, low, high, torch.zeros_like(target), target.clone())
        return duals, Settings(*(self._to_device(each[batch]) for each in self._settings))

    def record(self, batch: Indices, duals: Duals, settings: Settings, steps: Tensor) -> Array:
        """Store a solved batch in its solutions. Mark the problems whose rounding error exceeds `tol`."""
        top, bottom = duals.extremes()
        gap, is_rough = (top - bottom).clamp_(min=0), duals.noise(settings) > settings.tol
        failed = is_rough | ~(gap < settings.tol)
        figures = duals.bias(), duals.objective(), duals.square_norm(), gap, steps, failed, is_rough
        *solved, rough = torch.stack([each.double() for each in figures]).cpu().numpy()
        support = duals.beta.nonzero().unbind(1)
        problem, rows, beta = (
            each.cpu().numpy() for each in (support[0], duals.ids[support], duals.beta[support])
        )
        for owner in np.unique(self._owners[batch]):
            found, is_own = self._group[owner].found, self._owners[batch] == owner
            for array, values in zip(found[1:-1], solved, strict=True):
                array[tuple(self._places[batch[is_own]].T)] = values[is_own]
            entered = is_own[problem] & ~rough.astype(np.bool_)[problem]
            m, a, b = self._places[batch[problem[entered]]].T
            found.alpha[m, rows[entered], np.where(beta[entered] > 0, b, a)] = np.abs(beta[entered])
        return np.asarray(rough > 0)

    def among(self, chosen: Array) -> list[Pending]:
        """The chosen problems of each training."""
        return [
            each._replace(places=self._places[chosen & (self._owners == owner)])
            for owner, each in enumerate(self._group)
        ]

    def _to_device(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _describe(pending: Pending, offset: int) -> list[Array]:
    """For each problem: the first row and the size of its two classes, its C, and then its `Settings`."""
    training, m, classes = pending.training, pending.places[:, 0], pending.places[:, 1:]
    counts = np.bincount(training.labels)
    firsts, sizes = offset + counts.cumsum() - counts, counts[classes].sum(1)
    costs = np.array(training.costs, np.float64)[m]
    limits = np.minimum(tuning.SVM_BATCHED_PATIENCE * sizes, training.max_iter or 2**62)
    rungs = np.array([len(training.rungs(cost)) - 1 for cost in training.costs])[m]
    tol, *errors = (np.full(len(m), each, np.float64) for each in (training.tol, *pending.gram.errors))
    return [firsts[classes], counts[classes], costs, tol, limits, rungs, *errors]
