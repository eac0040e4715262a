"""Prediction: the decision values of all D pairs of classes from one set of kernel values, then a vote."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, slices
from attractor_models.classifiers.one_vs_one import number_pairs, poll
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.loops import Array, Floats, Indices

# Takes (D, Q) decision values, and returns tensors that have one row for each query.
Reading = Callable[[Tensor], tuple[Tensor, ...]]


class Voters:
    """M machines over K classes, whose support vectors are the S rows `ids` of a Gram.

    `labels` is (S,), `alpha` is (M, S, K) and `bias` is (M, K, K), laid out as in `Solutions`. Queries are
    given as indices of other rows of the same Gram.
    """

    def __init__(self, gram: Gram, ids: Indices, labels: Indices, alpha: Floats, bias: Floats) -> None:
        order, self.classes = labels.argsort(kind="stable"), alpha.shape[2]
        self.gram, self.ids, self.labels, self.alpha = gram, ids[order], labels[order], alpha[:, order]
        self.bias, self._support, each = bias, gram.points.take(self.ids), np.arange(self.classes)
        self._starts = self.labels.searchsorted(np.arange(self.classes + 1)).tolist()
        self._pairs = self._to_device(number_pairs(self.classes))
        self._biases = self._to_device(bias[:, each[:, None] < each].T)
        # (S, K, M): each support vector's alpha y against every class, which is zero against its own.
        self._weights = self._to_device(
            (self.alpha * np.sign(each - self.labels[:, None])).transpose(1, 2, 0)
        )
        # Looping over the non-zero weights is a quarter as fast as a matrix product, but it skips the zeros
        # and need not convert the kernel values to float64.
        looped, multiplied = 4 * np.count_nonzero(alpha), alpha.size + tuning.SVM_CONVERSION_TERMS * len(ids)
        self._is_looped = gram.rows.is_cpu and looped < multiplied
        self._normals = None
        # Under the linear kernel, each pair's support vectors sum to one weight vector. That saves time if
        # there are no more pairs than support vectors.
        if gram.kernel.type == "linear" and self._biases.numel() <= len(ids):
            self._normals = self._biases.new_zeros(*self._biases.shape, gram.rows.shape[1])
            self._add(self._normals, lambda tile: gram.kernel.weight * gram.plain(self.ids[tile]))

    def _decide(self, queries: Indices, precisely: bool = False) -> Tensor:
        """(D, M, Q) decision values. With `precisely`, the kernel is evaluated in float64."""
        gram, total = self.gram, self._biases.unsqueeze(2).repeat(1, 1, len(queries))
        if self._normals is not None:
            total += self._normals @ gram.plain(queries).T
        elif precisely:
            points = gram.take(queries).precise().points
            self._add(total, lambda tile: gram.take(self.ids[tile]).precise().block(targets=points))
        else:
            points = gram.points.take(queries)
            self._add(total, lambda tile: gram.block(self._support.run(tile), points))
        return total

    def preference(self, queries: Indices, chosen: Indices, rejected: Indices) -> Floats:
        """(Q,): the first machine's f(x) for each query's own pair of classes, positive for `chosen`."""

        def pick(part: slice) -> Floats:
            pairs = number_pairs(self.classes)[chosen[part], rejected[part]]
            return self._decide(queries[part])[:, 0].gather(0, self._to_device(pairs[None]))[0].cpu().numpy()

        values: Floats = np.concatenate(parallel_map(pick, self._parts(queries))) * np.sign(rejected - chosen)
        return values

    def decisions(self, queries: Indices) -> Tensor:
        """(D, M, Q): f(x) = sum(alpha y K(x_i, x)) + b of every pair."""
        return torch.cat(
            parallel_map(lambda part: self._decide(queries[part]).cpu(), self._parts(queries)), 2
        )

    def winners(self, queries: Indices) -> Indices:
        """(M, Q): the class with most votes, the lowest on a tie."""
        return self.read(queries, lambda _: ())[0]

    def read(self, queries: Indices, reading: Reading) -> tuple[Indices, list[Tensor]]:
        """The `winners`, and the results of `reading` on the first machine's decision values.

        The queries are taken in batches. A vote that rounding could overturn is counted again in float64, so
        that a row's label does not depend on the other rows in the call.
        """
        gram, noise = self.gram, 0.0
        if not gram.is_precise and self._normals is None:
            noise = 8 * max(gram.noise(alpha.max(1)) for alpha in self.alpha)
            # Duplicate support vectors have the same error, so their errors do not average out.
            noise += gram.errors[1] * float(self.alpha.sum(1).max())

        def count(queries: Indices, precisely: bool) -> list[Tensor]:
            def count_part(part: slice) -> tuple[Tensor, ...]:
                decisions = self._decide(queries[part], precisely)
                polled = poll(decisions.flatten(1), self.classes, 0.0 if precisely else noise)
                return *(each.reshape(decisions.shape[1:]).T for each in polled), *reading(decisions[:, 0])

            parts = parallel_map(count_part, self._parts(queries))
            return [torch.cat(each).cpu() for each in zip(*parts, strict=True)]

        found = count(queries, False)
        if noise and (close := found[1].any(1)).any():
            for rough, exact in zip(found, count(queries[close.numpy()], True), strict=True):
                rough[close] = exact
        return found[0].numpy().T, found[2:]

    def _parts(self, queries: Indices) -> list[slice]:
        decisions, most = (
            (tuning.SVM_DECISIONS, 8) if self.gram.rows.is_cpu else (tuning.DEVICE_VALUES // 4, 128)
        )
        return slices(len(queries), 64 * min(max(decisions // self._biases.numel() // 64, 1), most))

    def _add(self, total: Tensor, values_of: Callable[[slice], Tensor]) -> None:
        """Add each pair's sum of alpha y values, over its support vectors, to the (D, M, N) `total`.

        `values_of` gives N values for each support vector in a slice of them.
        """
        for tile in slices(len(self.ids), tuning.SVM_VOTING_TILE * (1 if total.is_cpu else 4)):
            values = values_of(tile)
            if self._is_looped:
                weights = self._weights[tile].numpy()
                _add_each(values.numpy(), weights, self.labels[tile], self._pairs.numpy(), total.numpy())
                continue
            for own in range(self.labels[tile.start], self.labels[tile.stop - 1] + 1):
                first, last = max(self._starts[own], tile.start), min(self._starts[own + 1], tile.stop)
                rows = values[first - tile.start : last - tile.start].double()
                sums = self._weights[first:last].flatten(1).T @ rows
                total.index_add_(0, self._pairs[own], sums.view(self.classes, *total.shape[1:]))

    def _to_device(self, array: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.gram.rows.device)


@loop(fastmath=True)
def _add_each(values: Array, weights: Floats, labels: Indices, pairs: Indices, total: Floats) -> None:
    """`Voters._add` for one tile, as a loop that skips the multipliers that are zero."""
    for i, own in enumerate(labels):
        for rival in range(len(pairs)):
            for m in range(total.shape[1]):
                weight, pair = weights[i, rival, m], pairs[own, rival]
                if weight != 0:
                    for j in range(total.shape[2]):
                        total[pair, m, j] += weight * values[i, j]
