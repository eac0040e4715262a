"""A cheap lower bound on Euclidean distances, from a short sketch of each row.

A row's sketch is its leading components and the length of what they leave out, clipped and counted in whole
steps. Only the rounding can move two rows apart, so |q - x| >= step (|sketch(q) - sketch(x)| - both errors).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from attractor_models.accel.products import int8_is_fast, product, whole_product
from attractor_models.accel.threads import parallel_map
from attractor_models.run import Cues
from attractor_models.search.rows import GROUP, blocks, check_squares, even_sample, squares

COMPONENTS = 127  # in int8; half as many in float32, where each costs three times as much
_DEVIATIONS = 4  # of a component, that fit without clipping
_ROUNDING = 3e-3  # of a row's length: the root of what float32 does to its square


class Sketch:
    """Of the `columns` of (P, N) patterns. Its whole numbers are int8 where that is fast, or else float32."""

    fewest = 32  # cues in a product, or it waits on memory for the keys

    def __init__(self, rows: Tensor, columns: slice | Tensor) -> None:
        sample = even_sample(rows)[:, columns]
        self.columns, self.mean, self.int8 = columns, sample.mean(0), int8_is_fast(rows.device)
        count = COMPONENTS if self.int8 else COMPONENTS // 2
        deviation = float(squares(sample - self.mean).median() / count) ** 0.5
        self.step = _DEVIATIONS * deviation / 127 or 1.0
        sample = (sample - self.mean) / self.step
        self.basis = _leading_directions(sample, count)
        self.middle = self._components(sample).mean(0)

        keys, lengths, errors = zip(
            *parallel_map(lambda part: self._of(rows[part]), blocks(rows)), strict=True
        )
        spare = -len(rows) % GROUP  # whole groups, filled up with patterns that never pass
        self.keys = torch.cat([*keys, keys[0].new_zeros(spare, count + 1)])
        halves = torch.cat([*lengths, lengths[0].new_full((spare,), 2**30)]) // 2
        self.halves, self.error = halves.int() if self.int8 else halves, torch.cat(errors).max()

    def compare(self, cues: Cues) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The sketches' (c, P) nearness u . v - |v|^2 / 2, and its least value within (c,) distances."""
        sketches, lengths, errors = self._of(cues.values)
        nearness = (whole_product if self.int8 else product)(sketches, self.keys).sub_(self.halves)

        def least_within(distances: Tensor) -> Tensor:
            apart = distances / self.step + errors + self.error
            return ((lengths - apart.square()) / 2 - 1).clamp_(min=-(2**28)).to(nearness.dtype)

        return nearness, least_within

    def _of(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The sketches, their squared lengths and their errors."""
        components = self._components((rows[:, self.columns] - self.mean).div_(self.step))
        lengths = squares(components)
        check_squares(float(lengths.max()) * max(self.step, 1) ** 2)
        clipped = components.sub_(self.middle).clamp_(-127, 127)
        whole = clipped.round()
        errors = squares(clipped.sub_(whole)).sqrt_() + _ROUNDING * lengths.sqrt_()
        return whole.to(torch.int8) if self.int8 else whole, whole.square().sum(1), errors

    def _components(self, centred: Tensor) -> Tensor:
        inside = product(centred, self.basis)
        return torch.cat([inside, (squares(centred) - squares(inside)).relu_().sqrt_()[:, None]], 1)


def _leading_directions(sample: Tensor, count: int) -> Tensor:
    """Orthonormal rows, by subspace iteration. Any would give true bounds, and good ones give tight ones.

    A random rotation then spreads the variance evenly among them, so that one step suits all.
    """
    basis = sample[:count].T
    for _ in range(2):
        basis = torch.linalg.qr((sample.T @ (sample @ basis)).double()).Q.float()
    rotation = torch.randn(count, count, generator=torch.Generator().manual_seed(0)).double()
    return (torch.linalg.qr(rotation).Q.to(basis) @ basis.T).contiguous()  # type: ignore[no-any-return]
