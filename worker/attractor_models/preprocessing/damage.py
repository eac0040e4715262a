"""Turns patterns into cues, in any coding."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from attractor.records.dataset import Shape
from attractor.specs.damage import DamageSpec, Downscale, Erase, Flip, Mask, Noise
from attractor_models.accel.loop_cache import loop
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Corrupt, Cues


def corrupter(damage: DamageSpec, coder: Coder, device: torch.device) -> Corrupt:
    """The function that draws this damage on (C, width) patterns in the coder's coding.

    Networks call it inside a `replayed` step, so all that it needs goes to the device first.
    """
    off, on = coder.levels(device)
    shape, channels = coder.record.shape, coder.record.channels
    columns = coder.record.features // channels  # Or pixels.
    source = torch.tensor(coder.source // channels, device=device) if coder.width != columns else slice(None)
    masked = _side(shape and shape[:2], columns, damage).to(device) if isinstance(damage, Mask) else None

    def hide(patterns: Tensor, hidden: Tensor, fill: float | None) -> Cues:
        # All the inputs that stand for one column of categories, or for one pixel, are hidden together.
        known = ~hidden[:, source]
        if fill is not None:
            if coder.coding in ("spin", "bit"):
                return Cues(patterns.where(known, on if fill >= 0.5 else off))
            return Cues(patterns.masked_fill(~known, fill))
        return Cues(patterns * known.float(), known.expand(patterns.shape))

    def to_levels(patterns: Tensor) -> Tensor:
        return (patterns - off).div_(on - off)

    def from_levels(levels: Tensor, clip: bool = True) -> Cues:
        if coder.coding in ("spin", "bit"):
            levels = (levels >= 0.5).float()  # A block that is half ink keeps its stroke.
        elif clip and (coder.record.has_pixels or coder.coding == "unit"):
            levels = levels.clamp_(0, 1)
        return Cues(torch.addcmul(off, levels, on - off))

    def corrupt(patterns: Tensor, generator: torch.Generator) -> Cues:
        match damage:
            case Mask(fill=fill):
                assert masked is not None
                return hide(patterns, masked, fill)
            case Erase(fraction=fraction, fill=fill):
                counts = torch.full((len(patterns),), _share(fraction, columns), device=device)
                return hide(patterns, random_places(counts, columns, generator), fill)
            case Flip(fraction=fraction):
                counts = torch.full(
                    (len(patterns),), _share(fraction, coder.width // channels), device=device
                )
                return Cues(flip(patterns, counts, off + on, generator, channels))
            case Noise(sigma=sigma, clip=clip):
                noise = torch.randn(patterns.shape, generator=generator, device=device)
                return from_levels(to_levels(patterns).add_(noise, alpha=sigma), clip)
            case Downscale(factor=factor):
                assert shape
                return from_levels(_block_means(to_levels(patterns), shape, factor))
        return Cues(patterns)

    return corrupt


def flip(
    patterns: Tensor, counts: Tensor, ends: Tensor | float, generator: torch.Generator, channels: int = 1
) -> Tensor:
    """Invert so many random values, or pixels, of each row. `ends` is background plus full ink."""
    places = random_places(counts.to(patterns.device), patterns.shape[1] // channels, generator)
    places = places[..., None].expand(-1, -1, channels).flatten(1)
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


def _side(shape: Shape | None, columns: int, mask: Mask) -> Tensor:
    hidden = torch.zeros(shape or (columns,), dtype=torch.bool)
    lines = hidden.T if shape and mask.side in ("left", "right") else hidden
    count = _share(mask.fraction, len(lines))
    lines[slice(count) if mask.side in ("top", "left") else slice(len(lines) - count, None)] = True
    return hidden.view(1, -1)


def _block_means(levels: Tensor, shape: Shape, factor: int) -> Tensor:
    height, width = shape[:2]
    images = levels.view(len(levels), height, width, -1).movedim(3, 1)
    means = F.avg_pool2d(images, (min(factor, height), min(factor, width)), ceil_mode=True).movedim(1, 3)
    return means.repeat_interleave(factor, 1).repeat_interleave(factor, 2)[:, :height, :width].flatten(1)
