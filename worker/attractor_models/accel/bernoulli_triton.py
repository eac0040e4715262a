"""Half of a Gibbs step in Triton: the product, the sigmoid and the draw, without storing the fields."""

# Triton reads a kernel's annotations itself, so they cannot be Python's types.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch import Tensor

from attractor_models.accel.twins import launch

TILE = {"tile_rows": 16, "tile_units": 32, "tile_depth": 64}
_ARRAYS = "states weights biases seed coins"


def in_triton(states: Tensor, weights: Tensor, bias: Tensor, generator: torch.Generator) -> Tensor:
    """(B, K), (K, N) and (N,) in float32 -> 1 with probability sigmoid(states @ weights + bias), else 0."""
    (count, depth), units, transposed = states.shape, len(bias), not weights.is_contiguous()
    # The seed stays on the device, so that each replay of a CUDA graph draws a new one.
    seed = torch.randint(2**62, (1,), generator=generator, device=states.device)
    coins = states.new_empty(count, units)
    grid = triton.cdiv(count, TILE["tile_rows"]), triton.cdiv(units, TILE["tile_units"])
    arrays = states.contiguous(), (weights.T if transposed else weights).contiguous(), bias.contiguous()
    launch(_draw, grid, *arrays, seed, coins, count, depth, units, transposed=transposed, **TILE)
    return coins


@triton.jit(do_not_specialize=["count", "depth", "units"], do_not_specialize_on_alignment=_ARRAYS.split())
def _draw(
    states,
    weights,
    biases,
    seed,
    coins,
    count,
    depth,
    units,
    transposed: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_units: tl.constexpr,
    tile_depth: tl.constexpr,
):
    row = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]
    unit = tl.program_id(1) * tile_units + tl.arange(0, tile_units)[None, :]
    fields = tl.zeros((tile_rows, tile_units), tl.float32)
    for first in range(0, depth, tile_depth):
        k = first + tl.arange(0, tile_depth)
        left = tl.load(states + row * depth + k[None, :], (row < count) & (k[None, :] < depth), 0)
        places = unit * depth + k[:, None] if transposed else k[:, None] * units + unit
        right = tl.load(weights + places, (unit < units) & (k[:, None] < depth), 0)
        fields = tl.dot(left, right, fields, input_precision="tf32x3")  # about as exact as float32
    chances = tl.sigmoid(fields + tl.load(biases + unit, unit < units, 0))
    is_on = tl.rand(tl.load(seed), row * units + unit) < chances
    tl.store(coins + row * units + unit, is_on.to(tl.float32), (row < count) & (unit < units))
