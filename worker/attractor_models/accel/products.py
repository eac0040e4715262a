"""Matrix products by the fastest route that the device offers. Both compute `a @ b.T`: rows against rows.

oneDNN compiles a kernel for each new shape, so a loop does best to repeat a few shapes.
"""

import torch
from torch import Tensor

from attractor_models.accel import short_sums, tuning, wide_sums

_CPU = torch.cpu.get_capabilities()
_ONEDNN = torch.backends.mkldnn.is_available() and bool(_CPU.get("avx2"))
# Without VNNI, torch multiplies int8 in a plain loop that is far slower than float32.
_INT8 = _ONEDNN and bool(_CPU.get("avx512_vnni"))
_BFLOAT16 = _ONEDNN and bool(_CPU.get("avx512_bf16") or _CPU.get("amx_bf16"))

_EXACT_COLUMNS = 1024  # 128 * 128 * 1024 = 2^24, up to which float32 holds every whole number


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """(M, K), (N, K) and (N,) -> `a @ b.T + bias`, in the precision of the inputs.

    The BLAS behind `torch.mm` leaves half of an AMD processor idle, so large float32 products go to oneDNN.
    Batches, and inputs that need gradients, take the plain route.
    """
    if b.ndim == 3:
        return a @ b.mT if bias is None else torch.baddbmm(bias, a, b.mT)
    if (
        _ONEDNN
        and a.is_cpu
        and a.dtype == torch.float32
        and a.numel() * b.shape[0] >= tuning.ONEDNN_FROM
        and not any(part is not None and part.requires_grad for part in (a, b, bias))
    ):
        # oneDNN falls back to a reference loop on weights that are dense in neither order.
        weights = _row_major(b.T).T if b.T.is_contiguous() and not b.is_contiguous() else _row_major(b)
        offsets = None if bias is None else _row_major(bias[None])[0]
        result: Tensor = torch.ops.mkldnn._linear_pointwise(_row_major(a), weights, offsets, "none", [], "")
        return result
    return torch.nn.functional.linear(a, b, bias)


def whole_product(a: Tensor, b: Tensor) -> Tensor:
    """(M, K) and (N, K) int8 -> `a @ b.T` as int32, exactly, for K up to 131,071. Both may be batches."""
    if a.ndim == 2 and int8_is_fast(a.device):
        if not a.is_cpu:
            return torch._int_mm(_padded(a), _padded(b).T)[: len(a), : len(b)].contiguous()
        if a.shape[1] > 1:  # a single column has ambiguous strides
            return torch._int_mm(_row_major(a), _row_major(b).T)
    if a.ndim == 2 and a.is_cpu and short_sums.AVAILABLE:
        return wide_sums.products(a, b)
    total = torch.zeros(*a.shape[:-1], b.shape[-2], dtype=torch.int32, device=a.device)
    for left, right in zip(a.split(_EXACT_COLUMNS, -1), b.split(_EXACT_COLUMNS, -1), strict=True):
        total += product(left.float(), right.float()).int()
    return total


def int8_is_fast(device: torch.device) -> bool:
    """Whether the device multiplies int8 in hardware. Where it does not, it is still exact."""
    if device.type == "cuda":  # Earlier cards have no tensor cores for it that cuBLAS always uses.
        return bool(torch.cuda.get_device_properties(device).major >= 8)
    return _INT8


def whole_beats_float(device: torch.device) -> bool:
    """Whether `whole_product` beats float32 on large blocks, by int8 instructions or by `wide_sums`."""
    return int8_is_fast(device) or (device.type == "cpu" and short_sums.AVAILABLE)


def bfloat16_is_fast(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and _BFLOAT16


def _padded(matrix: Tensor) -> Tensor:
    """The matrix padded with zeros to the sizes, and the alignment, that cuBLAS needs for int8."""
    rows, columns = -len(matrix) % 32 if len(matrix) else 32, -matrix.shape[1] % 16 if matrix.shape[1] else 16
    if rows or columns or matrix.storage_offset() % 16:
        return torch.nn.functional.pad(matrix, (0, columns, 0, rows)).contiguous()
    return _row_major(matrix)


def _row_major(matrix: Tensor) -> Tensor:
    """The matrix with the strides (columns, 1), copied only if its values lie in another order.

    `contiguous` leaves any stride on an axis of length one, such as the 0 of NumPy's `x[None]`. oneDNN takes
    that stride for the length of a row, and `torch._int_mm` then returns uninitialised memory.
    """
    return matrix.contiguous().as_strided(matrix.shape, (matrix.shape[1], 1))
