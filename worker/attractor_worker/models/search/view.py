"""Scores of real-valued cues against all patterns, and cheap upper bounds on them."""

from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from attractor_worker.models.products import product
from attractor_worker.models.protocols import ModelError

# q . x, -|q - x|^2 / 2 and -|q - x|_1. The first two rank patterns of equal length alike.
Similarity = Literal["dot", "euclidean", "manhattan"]

VALUES = 1 << 19  # worked on at a time, to stay in the cache
COMPONENTS = 61
GROUP = 64  # patterns that pass or fail the screen together, at first
_ROUNDING = 1e-5  # of a float32 product, as a share of the squared lengths


class View:
    """The patterns through one mask, centred so that their products lose little to rounding.

    With u = q - mean and v = x - mean, q . x and -|q - x|^2 / 2 are both u . v + of_cue(u) + of_pattern(v).
    """

    def __init__(self, rows: Tensor, known: Tensor | None, similarity: Similarity) -> None:
        self.rows, self.similarity = rows, similarity
        self.columns = columns_of(known)
        self.sample = self._known(rows[:: max(1, len(rows) // 1024)])
        self.mean, self.width = self.sample.mean(0), self.sample.shape[1]
        self.spread = float(_lengths(self.sample - self.mean).mean())
        self._longest = 0.0  # the largest squared length that has gone into a product

    def scores(self, cues: Tensor, known: Tensor | None) -> Tensor:
        """(c, P), over the columns of this view or, in the view of all columns, over each cue's `known`."""
        if not self.width:
            return cues.new_zeros(len(cues), len(self.rows))
        if self.similarity == "dot":  # an unknown value is 0 already
            return product(self._known(cues).contiguous(), self._plain)
        keys, bias = self._keys
        u = self._known(cues) - self.mean
        if known is not None:
            u = u * known
        if self.similarity == "manhattan":
            scores = torch.cdist(u, keys, p=1).neg_()
            return scores if known is None else scores.add_(product((~known).float(), keys.abs()))
        if known is None:
            return product(u, keys, bias)
        return product(u, keys).add_(product(known.float(), self._squares), alpha=-0.5)

    def upper_bounds(self, cues: Tensor) -> Tensor:
        """(c, P) from a few leading components. What they leave of u . v is at most the lengths left."""
        basis, keys = self._sketches
        u = self._known(cues) - self.mean
        own = self._own(u) + (self.mean.square().sum() if self.similarity == "dot" else 0)
        ones = torch.ones_like(own)
        return product(torch.cat([_sketch(u, basis), torch.stack([ones, own], 1)], 1), keys)

    def slack(self, cues: Tensor) -> Tensor:
        """(c,): more than rounding can have taken from the scores or bounds just given."""
        lengths = (self._known(cues) - self.mean).square().sum(1) + self._longest
        lengths += self.mean.square().sum() if self.similarity == "dot" else 0
        check_squares(float(lengths.max()))
        return _ROUNDING * lengths

    def _known(self, rows: Tensor) -> Tensor:
        return rows[:, self.columns]

    def _own(self, centred: Tensor) -> Tensor:
        return centred @ self.mean if self.similarity == "dot" else _lengths(centred) / -2

    @cached_property
    def _keys(self) -> tuple[Tensor, Tensor]:
        keys = self._known(self.rows) - self.mean
        lengths = _lengths(keys)
        self._longest = float(lengths.max())
        return keys, lengths / -2

    @cached_property
    def _plain(self) -> Tensor:
        rows = self._known(self.rows).contiguous()
        self._longest = max(self._longest, float(_lengths(rows).max()))
        return rows

    @cached_property
    def _squares(self) -> Tensor:
        return self._keys[0].square()

    @cached_property
    def _sketches(self) -> tuple[Tensor, Tensor]:
        # Subspace iteration. Any orthonormal basis gives true bounds, and a good one gives tight ones.
        sample = self.sample - self.mean
        basis = sample[:COMPONENTS].T
        for _ in range(2):
            basis = torch.linalg.qr((sample.T @ (sample @ basis)).double()).Q.float()
        basis = basis.T.contiguous()
        keys = self.rows.new_zeros(len(self.rows) + -len(self.rows) % GROUP, len(basis) + 3)
        keys[len(self.rows) :, -2] = -1e30  # whole groups, filled up with patterns that never pass
        size = max(1, VALUES // self.rows.shape[1])
        for part, out in zip(self.rows.split(size), keys[: len(self.rows)].split(size), strict=True):
            v = self._known(part) - self.mean
            out[:, :-2], out[:, -2], out[:, -1] = _sketch(v, basis), self._own(v), 1
        self._longest = float(_lengths(keys[:, :-2]).max())
        return basis, keys


def check_squares(largest: float) -> None:
    if not largest < 1e37:
        raise ModelError(
            "The values are so large that their squares overflow. Leave `data.scale` at `auto`, and check "
            "that the cues are in the units of the stored patterns."
        )


def columns_of(mask: Tensor | None) -> slice | Tensor:
    """The places set in an (N,) mask: a slice, which copies nothing, where they are all together."""
    if mask is None:
        return slice(None)
    places = mask.nonzero()[:, 0]
    together = len(places) and places[-1] - places[0] == len(places) - 1
    return slice(int(places[0]), int(places[-1]) + 1) if together else places


def _sketch(centred: Tensor, basis: Tensor) -> Tensor:
    """The coordinates in `basis`, then no less than the length of what they leave out."""
    inside = product(centred, basis)
    left = _lengths(centred) * (1 + _ROUNDING) - _lengths(inside)
    return torch.cat([inside, left.relu().sqrt()[:, None]], 1)


def _lengths(rows: Tensor) -> Tensor:
    """Squared, in one pass."""
    lengths: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return lengths.square_()
