"""Equal rows: finding them, and keeping copies from flattering a choice that is made on held-out rows."""

import math

import torch
from torch import Tensor

from attractor_worker.models.rbm import independent
from attractor_worker.models.rbm.units import BINARY, Units
from attractor_worker.models.run import Run
from attractor_worker.models.training import MOST_VALIDATION_ROWS

_BLOCK_VALUES = 1 << 18
_ENOUGH_HELD_OUT = 20  # rows, which a small set spares as long as they are at most a fifth of it
_FEW_PATTERNS = 32  # a set with no more distinct rows than this repeats them by nature
_BY_CHANCE = 0.01  # the expected number of equals from which a row's repeats count as chance


def keys(rows: Tensor) -> Tensor:
    """(B, N) float32 -> (B,) int64. Equal rows have equal keys, and other rows next to never do."""
    factors = torch.randint(1 << 62, rows.shape[1:], generator=torch.Generator().manual_seed(0))
    factors = factors.to(rows.device) * 2 + 1
    parts = rows.split(max(_BLOCK_VALUES // rows.shape[1], 1))
    # Adding zero turns -0.0 into 0.0. The sums wrap around, so their order does not matter.
    return torch.cat([((part + 0.0).view(torch.int32) * factors).sum(1) for part in parts])


def first_equals(rows: Tensor) -> Tensor:
    """For each row, the position of the first row that equals it."""
    groups, places = keys(rows).unique(return_inverse=True)[1], torch.arange(len(rows), device=rows.device)
    return places.scatter_reduce(0, groups, places, "amin", include_self=False)[groups]


def distinct_places(rows: Tensor) -> Tensor:
    return first_equals(rows).unique()


def distinct(rows: Tensor) -> Tensor:
    return rows[distinct_places(rows)]


def split_for_validation(rows: Tensor, units: Units, share: float, run: Run) -> tuple[Tensor, Tensor]:
    """Positions of training and of validation rows, drawn at random, with copies of a row on one side.

    Equal rows are not copies where chance explains them, as among a few binary columns. Keeping those
    together would ask the machine about states that it was never shown, and punish it for being right.
    """
    count, groups = len(rows), first_equals(rows)
    places = torch.arange(count, device=rows.device)
    if len(groups.unique()) <= _FEW_PATTERNS:
        groups = places
    elif units is BINARY:
        is_likely = independent.log_likelihoods(units, rows, rows) > math.log(_BY_CHANCE / count)
        groups = places.where(is_likely, groups)
    wanted = min(max(int(share * count), min(_ENOUGH_HELD_OUT, count // 5)), MOST_VALIDATION_ROWS)
    ranks = torch.randperm(count, generator=run.part("validation").generator(), device=run.device)[groups]
    is_held = ranks < ranks.sort().values[wanted]
    return places[~is_held], places[is_held]
