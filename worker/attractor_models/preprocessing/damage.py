"""Turns patterns into cues, in any coding."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from attractor.specs.damage import DamageSpec, Downscale, Erase, Flip, Mask, Noise
from attractor_models.accel.loop_cache import loop
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Corrupt, Cues


def corrupter(damage: DamageSpec, coder: Coder, device: torch.device) -> Corrupt:
    """The function that draws this damage on (C, width) patterns in the coder's coding.

    Networks call it inside a `replayed` step, so all that it needs goes to the device first.
    """
    off, on = coder.levels(device)
    shape, columns = coder.record.shape, coder.record.features
    source = torch.tensor(coder.source, device=device) if coder.width != columns else slice(None)
    masked = _side(shape, columns, damage).to(device) if isinstance(damage, Mask) else None

    def hide(patterns: Tensor, hidden: Tensor) -> Cues:
        # All the inputs that stand for one column of categories are hidden together.
        known = ~hidden[:, source]
        return Cues(patterns * known.float(), known.expand(patterns.shape))

    def to_levels(patterns: Tensor) -> Tensor:
        return (patterns - off).div_(on - off)

    def from_levels(levels: Tensor) -> Cues:
        if coder.coding in ("spin", "bit"):
            levels = (levels >= 0.5).float()  # A block that is half ink keeps its stroke.
        elif coder.record.has_pixels or coder.coding == "unit":
            levels = levels.clamp_(0, 1)
        return Cues(torch.addcmul(off, levels, on - off))

    def corrupt(patterns: Tensor, generator: torch.Generator) -> Cues:
        match damage:
            case Mask():
                assert masked is not None
                return hide(patterns, masked)
            case Erase(fraction=fraction):
                counts = torch.full((len(patterns),), _share(fraction, columns), device=device)
                return hide(patterns, random_places(counts, columns, generator))
            case Flip(fraction=fraction):
                counts = torch.full((len(patterns),), _share(fraction, coder.width), device=device)
                return Cues(flip(patterns, counts, off + on, generator))
            case Noise(sigma=sigma):
                noise = torch.randn(patterns.shape, generator=generator, device=device)
                return from_levels(to_levels(patterns).add_(noise, alpha=sigma))
            case Downscale(factor=factor):
                assert shape
                return from_levels(_block_means(to_levels(patterns), shape, factor))
        return Cues(patterns)

    return corrupt


def flip(patterns: Tensor, counts: Tensor, ends: Tensor | float, generator: torch.Generator) -> Tensor:
    """Invert so many random values of each row. `ends` is background plus full ink."""
    places = random_places(counts.to(patterns.device), patterns.shape[1], generator)
    inverted = ends - patterns
    return torch.lerp(patterns, inverted, places.view(torch.uint8).float(), out=inverted)


def random_places(counts: Tensor, width: int, generator: torch.Generator) -> Tensor:
    """(rows, width) bool, with exactly `counts` places set in each row."""
    if not counts.is_cpu:
        keys = torch.rand(len(counts), width, generator=generator, device=counts.device)
        return keys.argsort(1) < counts[:, None]
    draws = torch.rand(len(counts), int(counts.max()), generator=generator)
    return torch.from_numpy(_floyd(draws.numpy(), counts.numpy(), width))


@loop()
def _floyd(draws: NDArray[np.float32], counts: NDArray[np.int64], width: int) -> NDArray[np.bool_]:
    """Floyd's sampling without replacement: one draw for each place, where sorting would need one a value."""
    places = np.zeros((len(counts), width), np.bool_)
    for row in range(len(counts)):
        for k in range(counts[row]):
            last = width - counts[row] + k
            place = int(np.float64(draws[row, k]) * (last + 1))
            places[row, last if places[row, place] else place] = True
    return places


def _share(fraction: float, count: int) -> int:
    return int(fraction * count + 0.5)


def _side(shape: tuple[int, int] | None, columns: int, mask: Mask) -> Tensor:
    hidden = torch.zeros(shape or (columns,), dtype=torch.bool)
    lines = hidden.T if shape and mask.side in ("left", "right") else hidden
    count = _share(mask.fraction, len(lines))
    lines[slice(count) if mask.side in ("top", "left") else slice(len(lines) - count, None)] = True
    return hidden.view(1, -1)


def _block_means(levels: Tensor, shape: tuple[int, int], factor: int) -> Tensor:
    height, width = shape
    means = F.avg_pool2d(
        levels.view(-1, 1, *shape), (min(factor, height), min(factor, width)), ceil_mode=True
    )
    return means.repeat_interleave(factor, 2).repeat_interleave(factor, 3)[..., :height, :width].flatten(1)
