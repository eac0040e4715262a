"""The covariance of some rows, taken on their shorter side, and its leading eigenvectors."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg.lapack import dsyevx
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import product, whole_product
from attractor_models.accel.quantize import Quantized, lossless_codes
from attractor_models.accel.threads import parallel_map, slices
from attractor_models.run import Run


class Covariance(NamedTuple):
    """The matrix is not divided by the number of rows."""

    matrix: Tensor  # X'X of the centred rows, or X X' where there are fewer rows than columns; float64
    mean: Tensor
    is_exact: bool  # to float64, rather than float32


def covariance(rows: Tensor, run: Run, *, precise: bool) -> Covariance:
    count, width = rows.shape
    is_small = count * width * min(count, width) < tuning.PCA_FLOAT32_FROM
    if is_small and rows.is_cpu and count >= width:
        run.progress(0, "Summing products")
        values = rows.numpy().astype(np.float64)
        values -= (centre := np.ones(count) @ values / count)
        # NumPy sees that this product is symmetric, and computes half of it.
        return Covariance(torch.from_numpy(values.T @ values), torch.from_numpy(centre), True)
    precise |= is_small
    dtype = torch.float64 if precise else torch.float32
    if count < width:
        mean = rows.mean(0, dtype=torch.float64)
        matrix = mean.new_zeros(count, count)
        for part in slices(width, tuning.BLOCK_ROWS):
            run.progress(part.start / width, "Summing products")
            centred = (rows[:, part] - mean[part]).to(dtype)
            matrix += product(centred, centred)
        return Covariance(matrix, mean, precise)

    coded = None if precise else lossless_codes(rows)
    guess = rows[:: max(1, count // 1024)].mean(0, dtype=dtype)
    matrix, sums = _moments(coded or rows, guess, run)
    matrix.addr_(sums, sums, alpha=-1 / count)
    if coded:
        return Covariance(matrix.mul_(coded.step**2), coded.centre + coded.step * sums / count, True)
    return Covariance(matrix, guess + sums / count, precise)


def _moments(rows: Tensor | Quantized, guess: Tensor, run: Run) -> tuple[Tensor, Tensor]:
    """V'V and the column sums of V, in float64. V is the int8 codes, or the rows less `guess`."""
    values = rows.codes if isinstance(rows, Quantized) else rows
    count, width = values.shape
    threads = torch.get_num_threads() if width <= 2048 and values.numel() >= tuning.VALUES_A_THREAD else 1
    totals = guess.new_zeros(threads, width + 1, width + 1, dtype=torch.float64)

    def add(job: tuple[Tensor, Tensor]) -> None:
        total, chunk = job
        for part in chunk.split(tuning.BLOCK_ROWS):
            columns = part.new_ones(
                width + 1, len(part), dtype=guess.dtype if part.is_floating_point() else None
            )
            columns[:width].copy_((part - guess if part.is_floating_point() else part).T)
            multiply = product if part.is_floating_point() else whole_product
            for band in slices(width + 1, tuning.PCA_BAND):
                total[band, band.start :] += multiply(columns[band], columns[band.start :])

    for batch in slices(count, 16 * tuning.BLOCK_ROWS * threads):
        run.progress(batch.start / count, "Summing products")
        parallel_map(add, list(zip(totals, values[batch].tensor_split(threads), strict=True)))
    whole = reduce(Tensor.add_, totals)
    for band in slices(width + 1, tuning.PCA_BAND):
        whole[band.stop :, band] = whole[band, band.stop :].T
    return whole[:width, :width], whole[:width, width].clone()


def leading_eigenvectors(matrix: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(count,) eigenvalues, falling, and their (N, count) vectors."""
    width = count + tuning.PCA_SPARE_VECTORS
    if len(matrix) > 3 * tuning.PCA_LANCZOS_DEPTH * width:
        start = torch.randn(len(matrix), width, generator=torch.Generator().manual_seed(0)).to(matrix)
        vectors = torch.linalg.qr(start).Q
        rounds = (
            len(matrix) // (tuning.PCA_LANCZOS_DEPTH * width) // 2 + 2
        )  # until a full decomposition would be cheaper
        for _ in range(rounds):
            values, vectors, residuals = _lanczos(matrix, vectors)
            if residuals[:count].max() <= min(1e-8 * values[0], 1e-5 * values[count - 1]):
                return values[:count], vectors[:, :count]
    if matrix.is_cpu and 4 * count <= len(matrix):  # torch cannot leave out the vectors that are not wanted
        some, columns, found, _, failed = dsyevx(
            matrix.numpy(), range="I", il=len(matrix) - count + 1, iu=len(matrix)
        )
        if found == count and not failed:
            return torch.from_numpy(some[:count]).flip(0), torch.from_numpy(columns).flip(1)
    values, vectors = torch.linalg.eigh(matrix)
    return values[-count:].flip(0), vectors[:, -count:].flip(1)


def _lanczos(matrix: Tensor, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The best eigenpairs within the span of V, A V, A^2 V and so on, and each one's |A v - value v|."""
    basis, images = start, [matrix @ start]
    for _ in range(tuning.PCA_LANCZOS_DEPTH - 1):
        block = images[-1]
        for _ in range(2):  # once is not enough where little is left of the block
            block = torch.linalg.qr(block - basis @ (basis.T @ block)).Q
        basis = torch.cat([basis, block], 1)
        images.append(matrix @ block)
    image = torch.cat(images, 1)
    values, mixes = torch.linalg.eigh(basis.T @ image)
    values, mixes = values[-start.shape[1] :].flip(0), mixes[:, -start.shape[1] :].flip(1)
    vectors = basis @ mixes
    return values, vectors, (image @ mixes - vectors * values).norm(dim=0)
