"""Products of int8 codes for x86 processors with AVX2 but no VNNI, about four times as fast as float32.

One instruction (vpmaddubsw) multiplies 32 pairs of bytes into 16 sums of 16 bits. Widening those sums would
halve the speed, so they are accumulated in 16 bits over a block of 128 columns. Each block has two lanes, and
a lane holds the dot product of 64 columns of two rows. That fits 16 bits because `encode` limits the norm of
those 64 columns to 181, and 181^2 < 2^15.

The instruction needs one side unsigned, so LARGEST is added to the cues' codes. Each lane starts at minus the
amount that this adds to it. Sums may wrap around on the way, and still end on the right value.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.simd import intrinsic, repeated

AVAILABLE = bool(torch.cpu.get_capabilities().get("avx2")) and not numba.config.CPU_NAME  # type: ignore[attr-defined]
LARGEST = 90  # The largest code. Two products of 2 * 90 and 90 still fit the instruction's 16-bit sum.
RADIUS = 177.0  # The largest norm of a lane before rounding, which can add up to sqrt(64) / 2.
COLUMNS, PATTERNS = 128, 16  # The size of a packed block.

_CUES = 4  # Cues that are multiplied with a block at once. Their sums take 8 of the 16 registers.
_SUMS = [(cue, half) for cue in range(_CUES) for half in range(2)]
_STEPS = COLUMNS // 4
_BLOCK_BYTES = (1 + _STEPS) * 4 * PATTERNS
# Groups of PATTERNS that stay in the second-level cache while all the cues are multiplied with them.
_GROUPS = 16

Array = NDArray[Any]


def lane_lengths(rows: Tensor) -> Tensor:
    """(P, N) -> (P, blocks, 2): the norm of each lane. The columns alternate between lanes in pairs."""
    return _padded(rows).view(len(rows), -1, _STEPS, 2, 2).square().sum(2).sum(3).sqrt_()


def encode(rows: Tensor, centre: Tensor, step: float) -> tuple[Tensor, Tensor]:
    """The int8 codes, padded to whole blocks, and the norm of each row's rounding error, in steps.

    Before rounding, the values are clipped, and a lane whose norm exceeds RADIUS is scaled down to it.
    Neither operation increases the distance between any two rows.
    """
    codes, errors = (
        np.zeros((len(rows), -(-rows.shape[1] // COLUMNS) * COLUMNS), np.int8),
        np.empty(len(rows)),
    )
    _encode(rows.contiguous().numpy(), centre.numpy(), np.float32(1 / step), codes, errors)
    return torch.from_numpy(codes), torch.from_numpy(errors)


def packed(codes: Tensor) -> tuple[Tensor, Tensor]:
    """The codes in the layout that `products` reads, and each row's squared norm.

    A block holds the starting values of its lanes, and then its patterns' codes, four columns at a time.
    """
    shape = -(-len(codes) // PATTERNS), codes.shape[1] // COLUMNS, 1 + _STEPS, PATTERNS
    keys, squares = np.zeros(shape, np.uint32), np.empty(len(codes), np.int32)
    _pack(codes.numpy(), codes.numpy().view(np.uint32), keys, squares)
    return torch.from_numpy(keys.view(np.int8)).flatten(1), torch.from_numpy(squares)


def _padded(rows: Tensor) -> Tensor:
    return torch.nn.functional.pad(rows, (0, -rows.shape[1] % COLUMNS)).contiguous()


def products(cues: Tensor, keys: Tensor, starts: Tensor) -> Tensor:
    """`cues @ codes.T + starts` in int32, where `keys` are the packed codes. All codes are from `encode`."""
    count, patterns = len(cues), len(starts)
    raised = torch.nn.functional.pad(cues, (0, 0, 0, -count % _CUES)).view(torch.uint8) + LARGEST
    starts = torch.nn.functional.pad(starts, (0, -patterns % PATTERNS))
    found = starts.new_empty(len(raised), len(starts))
    # The loop reads by raw address, so a wrong shape would read outside the array.
    assert keys.shape == (len(starts) // PATTERNS, cues.shape[1] // COLUMNS * _BLOCK_BYTES)
    _multiply(raised.numpy(), keys.contiguous().numpy(), starts.numpy(), found.numpy())
    return found[:count, :patterns]


@loop(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _encode(rows: Array, centre: Array, rate: Any, codes: Array, errors: Array) -> None:
    levels, most = np.zeros(codes.shape[1], np.float32), np.float32(LARGEST)
    second = ((np.arange(COLUMNS) >> 1) & 1).astype(np.float32)  # 1 in the columns of the second lane
    for i in range(len(rows)):
        for j in range(len(centre)):
            levels[j] = min(max((rows[i, j] - centre[j]) * rate, -most), most)
        error = np.float32(0)
        for first in range(0, len(levels), COLUMNS):
            block, out = levels[first : first + COLUMNS], codes[i, first : first + COLUMNS]
            both = other = np.float32(0)
            for j in range(COLUMNS):
                both, other = both + block[j] * block[j], other + block[j] * block[j] * second[j]
            low = np.float32(RADIUS / max(RADIUS, np.sqrt(abs(both - other))))
            rise = np.float32(RADIUS / max(RADIUS, np.sqrt(other))) - low
            for j in range(COLUMNS):
                level = block[j] * (low + rise * second[j])
                code = np.rint(level)
                out[j], error = np.int32(code), error + (level - code) * (level - code)
        errors[i] = np.sqrt(error)


@loop()
def _pack(codes: Array, fours: Array, keys: Array, squares: Array) -> None:
    second = ((np.arange(COLUMNS) >> 1) & 1).astype(np.int32)
    for i in range(len(codes)):
        square = np.int32(0)
        for block in range(keys.shape[1]):
            own, both, other = codes[i, block * COLUMNS : (block + 1) * COLUMNS], np.int32(0), np.int32(0)
            for j in range(COLUMNS):
                code = np.int32(own[j])
                both, other = np.int32(both + code), np.int32(other + code * second[j])
                square = np.int32(square + code * code)
            out = keys[i // PATTERNS, block]
            out[0, i % PATTERNS] = (LARGEST * (other - both) & 0xFFFF) | (-LARGEST * other & 0xFFFF) << 16
            for step in range(_STEPS):
                out[1 + step, i % PATTERNS] = fours[i, block * _STEPS + step]
        squares[i] = square


@intrinsic
def _add_block(
    _: Any, cues: Any, width: Any, block: Any, before: Any, stride: Any, out: Any, length: Any
) -> Any:
    """out = before + products, for 4 cues and one block. The arguments are addresses and strides in bytes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        cues, width, block, before, stride, out, length = values
        octets, shorts, ints = (ir.VectorType(ir.IntType(bits), 256 // bits) for bits in (8, 16, 32))

        def at(kind: Any, address: Any, offset: int, row: int = 0, row_bytes: Any = width) -> Any:
            offset = builder.add(builder.mul(row_bytes, row_bytes.type(row)), address.type(offset))
            return builder.inttoptr(builder.add(address, offset), kind.as_pointer())

        def pairwise(name: str, result: Any, a: Any, b: Any) -> Any:
            kind = ir.FunctionType(result, [a.type, b.type])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b])

        starts = [builder.load(at(shorts, block, 32 * half), align=1) for half in range(2)]
        sums = {(cue, half): cgutils.alloca_once_value(builder, starts[half]) for cue, half in _SUMS}
        with cgutils.for_range(builder, block.type(_STEPS)) as step:
            own = builder.add(block, builder.mul(step.index, block.type(64)))
            columns = builder.add(cues, builder.mul(step.index, block.type(4)))
            for (cue, half), total in sums.items():
                four = builder.load(at(ints.element, columns, 0, cue), align=1)
                every = builder.bitcast(repeated(builder, four, 8), octets)
                codes = builder.load(at(octets, own, 64 + 32 * half), align=1)
                terms = pairwise("llvm.x86.avx2.pmadd.ub.sw", shorts, every, codes)
                builder.store(builder.add(builder.load(total), terms), total)
        for (cue, half), total in sums.items():
            wide = pairwise("llvm.x86.avx2.pmadd.wd", ints, builder.load(total), shorts([1] * 16))
            wide = builder.add(wide, builder.load(at(ints, before, 32 * half, cue, stride), align=4))
            builder.store(wide, at(ints, out, 32 * half, cue, length), align=4)

    return numba.void(*[numba.int64] * 7), emit


@loop()
def _multiply(cues: Array, keys: Array, starts: Array, out: Array) -> None:
    width, length = cues.shape[1], 4 * out.shape[1]
    for first in range(0, len(keys), _GROUPS):
        for cue in range(0, len(cues), _CUES):
            for group in range(first, min(first + _GROUPS, len(keys))):
                target = np.int64(out.ctypes.data) + cue * length + 4 * PATTERNS * group
                before, stride = np.int64(starts.ctypes.data) + 4 * PATTERNS * group, 0
                for block in range(width // COLUMNS):
                    columns = np.int64(cues.ctypes.data) + cue * width + block * COLUMNS
                    codes = np.int64(keys.ctypes.data) + group * keys.shape[1] + block * _BLOCK_BYTES
                    _add_block(columns, width, codes, before, stride, target, length)
                    before, stride = target, length
