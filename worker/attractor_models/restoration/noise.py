"""Whether a cue differs from a pattern as noise would make it, or as another example of the same kind does.

Noise falls evenly, and each value is hit by itself. A lookalike differs only where the patterns vary, which
in a drawing is near the ink, and it differs in patches. All rows here are (C, N), and `known` is 1 or 0.
"""

import torch
from torch import Tensor

_QUIET = 0.3  # Of the mean deviation. A value is quiet if it varies less than this among the patterns.
_UNEVEN = 3  # The other values must differ so many times more than the quiet ones. Clipped noise reaches 2.
_FAIR_SHARE = 0.1  # With fewer quiet values than this, even heavy noise often misses them all.
_PATCHY = 0.15  # The correlation of neighbouring differences. That of lookalikes is mostly above 0.3.
# Standard errors, which chance passes about once in 200 and once in 700 times.
_SURELY_UNEVEN, _SURELY_PATCHY = 2.6, 3.0


def quiet_values(deviations: Tensor) -> Tensor:
    return deviations < _QUIET * deviations.mean()


def falls_evenly(differences: Tensor, known: Tensor, quiet: Tensor) -> Tensor:
    """False where the quiet values are spared more than chance explains."""
    # Roots keep a few large differences from hiding many small ones.
    sizes, spared = differences.abs().sqrt_(), known * quiet
    count, few = known.sum(1), spared.sum(1)
    mean, low = sizes.sum(1) / count, (sizes * spared).sum(1) / few
    high = (mean * count - low * few) / (count - few)
    error = ((sizes.square().sum(1) / count - mean.square()) * (1 / few - 1 / count)).sqrt()
    return ~((high > _UNEVEN * low) & (mean - low > _SURELY_UNEVEN * error))


def misses_the_quiet_values(differences: Tensor, known: Tensor, quiet: Tensor) -> Tensor:
    """True where no quiet value differs, although a fair share of the known values are quiet."""
    seen = known * quiet
    return (seen.sum(1) >= _FAIR_SHARE * known.sum(1)) & ~(differences * seen).any(1)


def is_white(residuals: Tensor, known: Tensor, shape: tuple[int, ...]) -> Tensor:
    """False where a picture's residual goes with those of the pixels beside and below it."""
    grid = residuals.view(len(residuals), shape[0], shape[1], -1)
    together = sum(
        (a * b).sum((1, 2, 3)) for a, b in [(grid[:, 1:], grid[:, :-1]), (grid[:, :, 1:], grid[:, :, :-1])]
    )
    pairs = 2 * known.sum(1) / grid.shape[3]
    limit = (_SURELY_PATCHY * torch.rsqrt(pairs)).clamp_(min=_PATCHY)
    return together <= limit * 2 * residuals.square().sum(1)
