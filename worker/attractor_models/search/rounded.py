"""A lower bound on Euclidean distances over each cue's own mask, in one int8 product.

With values rounded to codes a and b, the distance on the mask k is k.a^2 - 2 (k a).b + k.b^2. The squares
b^2 are rounded down to fit a byte too, and lie beside the codes.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from attractor_models.accel.products import whole_product
from attractor_models.accel.threads import parallel_map
from attractor_models.run import Cues
from attractor_models.search.rows import GROUP, NEVER, blocks, check_squares, squares

WIDEST = 1 << 15  # columns, up to which no nearness falls to NEVER


class Rounded:
    fewest = 128  # cues in a product, or it waits on memory for the keys

    def __init__(self, rows: Tensor) -> None:
        self.count, self.low = len(rows), rows.amin(0)
        span = float((rows.amax(0) - self.low).max())
        check_squares(span**2 * rows.shape[1])
        self.step = span / 255 or 1.0
        self.keys = torch.zeros(len(rows) + -len(rows) % GROUP, 2 * rows.shape[1], dtype=torch.int8)

        def code(part: slice) -> float:
            codes, errors = self._of(Cues(rows[part]))
            self.keys[part] = torch.cat([codes, codes.square().div_(-128).ceil_()], 1)
            return float(errors.max())

        self.error = max(parallel_map(code, blocks(rows)))

    def compare(self, cues: Cues) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The codes' (c, P) nearness (k a) . b - k . b^2 / 2, and its least value within (c,) distances."""
        known = torch.ones_like(cues.values) if cues.known is None else cues.known
        codes, errors = self._of(cues)
        nearness = whole_product(torch.cat([codes, 64.0 * known], 1).to(torch.int8), self.keys)
        nearness[:, self.count :] = NEVER
        lengths = codes.double().square_().sum(1)

        def least_within(distances: Tensor) -> Tensor:
            apart = distances.double() / self.step * 1.0001 + errors + self.error
            return ((lengths - apart.square()) / 2 - 1).clamp_(min=NEVER + 1).int()

        return nearness, least_within

    def _of(self, rows: Cues) -> tuple[Tensor, Tensor]:
        """The codes, and the length of what rounding changed. Clipping only brings a cue nearer."""
        levels = (rows.values - self.low).div_(self.step).sub_(128).clamp_(-128, 127)
        if rows.known is not None:
            levels *= rows.known
        codes = levels.round()
        return codes, squares(levels.sub_(codes)).sqrt_() + 1e-4 * levels.shape[1] ** 0.5
