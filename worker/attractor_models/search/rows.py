"""Ways through a large matrix of rows."""

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.threads import slices
from attractor_models.protocols import ModelError


def blocks(rows: Tensor, count: int = 0) -> list[slice]:
    """Slices of the rows, or of `count` like them, that suit their device. There is always one."""
    values = tuning.CACHED_VALUES if rows.is_cpu else tuning.DEVICE_VALUES // 4
    return slices(max(1, count or len(rows)), max(1, values // rows.shape[1]))


def even_sample(rows: Tensor) -> Tensor:
    """A thousand or two of the rows, one from each stretch of equal length.

    The place within a stretch moves on by the golden ratio. A fixed place would miss whole groups of rows
    that take turns, such as two classes that alternate.
    """
    if (stride := len(rows) // 1024) < 2:
        return rows
    stretch = torch.arange(len(rows) // stride, device=rows.device)
    return rows.index_select(0, stretch * stride + (stretch * 0.618034 % 1 * stride).long())


def columns_of(mask: Tensor | None) -> slice | Tensor:
    """The places set in an (N,) mask: a slice, which copies nothing, where they are all together."""
    if mask is None:
        return slice(None)
    places = mask.nonzero()[:, 0]
    together = len(places) and places[-1] - places[0] == len(places) - 1
    return slice(int(places[0]), int(places[-1]) + 1) if together else places


def squares(rows: Tensor) -> Tensor:
    """Each row's squared length, in one pass."""
    lengths: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return lengths.square_()


def check_squares(largest: float) -> None:
    if not largest < 1e37:
        raise ModelError(
            "The values are so large that their squares overflow. Leave `data.scale` at `auto`, and check "
            "that the cues are in the units of the stored patterns."
        )
