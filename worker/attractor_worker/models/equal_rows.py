"""Finds equal rows, and tells copies from the repeats that chance explains."""

import math

import torch
from torch import Tensor

_BLOCK_VALUES = 1 << 18
_SAMPLE_ROWS = 500  # from which the frequencies of a column's values are taken
_FEW_PATTERNS = 32  # a set with no more distinct rows than this repeats them by nature
_BY_CHANCE = 0.01  # the expected number of equals from which a row's repeats count as chance


def keys(rows: Tensor) -> Tensor:
    """(B, N) -> (B,) int64. Rows that are equal in float32 have equal keys, and others next to never do."""
    factors = torch.randint(1 << 62, rows.shape[1:], generator=torch.Generator().manual_seed(0))
    factors = factors.to(rows.device) * 2 + 1
    parts = rows.split(max(_BLOCK_VALUES // rows.shape[1], 1))
    # Adding zero turns -0.0 into 0.0. The sums wrap around, so their order does not matter.
    return torch.cat([((part.float() + 0.0).view(torch.int32) * factors).sum(1) for part in parts])


def first_equals(rows: Tensor) -> Tensor:
    """For each row, the position of the first row that equals it."""
    groups, places = keys(rows).unique(return_inverse=True)[1], torch.arange(len(rows), device=rows.device)
    return places.scatter_reduce(0, groups, places, "amin", include_self=False)[groups]


def distinct_places(rows: Tensor) -> Tensor:
    places: Tensor = first_equals(rows).unique()
    return places


def distinct(rows: Tensor) -> Tensor:
    return rows[distinct_places(rows)]


def originals(rows: Tensor) -> Tensor:
    """For each row, the position of the row that it is a copy of, or else its own.

    Equal rows are not copies if independent columns would give such repeats too, as a few categories do. A
    split that kept those together would test a model on combinations that it was never shown.
    """
    first, places = first_equals(rows), torch.arange(len(rows), device=rows.device)
    repeated = first[first != places].unique()
    if not len(repeated) or len(first.unique()) <= _FEW_PATTERNS:
        return places
    sample = places[:: math.ceil(len(rows) / _SAMPLE_ROWS)]
    known, values = rows[sample].T.contiguous().sort().values, rows[repeated].T.contiguous()
    matches = torch.searchsorted(known, values, right=True) - torch.searchsorted(known, values)
    others = (
        matches - first[sample].bincount(minlength=len(rows))[repeated]
    )  # A row is no evidence for itself.
    is_chance = (others / len(sample)).log().sum(0) > math.log(_BY_CHANCE / len(rows))
    return places.where(torch.isin(first, repeated[is_chance]), first)
