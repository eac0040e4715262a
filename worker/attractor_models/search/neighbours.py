"""Exact nearest neighbours. A cheap sketch bounds every distance from below, and few rows survive it.

Rows of a few columns go to a k-d tree instead, and a few queries are measured against every row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import int8_is_fast, product, whole_product
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.run import Run

Array = NDArray[Any]

_TREE_COLUMNS, _TREE_FROM = 6, 1 << 22  # columns, and pairs of rows, where a k-d tree is faster
_FEW = 8  # queries, for which measuring every row costs less than sketching it
_COMPONENTS = 95
_QUERIES, _ROWS = 256, 512  # a tile of products that stays in a core's cache
_SMALL = 1 << 31  # multiplications, below which choosing a sketch costs more than it saves


class Sketch(NamedTuple):
    """|x - z| >= unit (|u - v| - error(x) - error(z)), where u and v are the `values` of x and z."""

    values: Tensor
    squares: Array  # |v|^2, less what rounding may add to a squared distance
    errors: Array
    unit: float


Sketcher = Callable[[Tensor], Sketch]


def nearest(rows: Tensor, labels: Tensor, queries: Tensor, k: int, run: Run) -> tuple[Tensor, Tensor]:
    """(Q, k) squared distances in float64, rising, and the labels at them. Equally near rows go by label."""
    if len(queries) <= _FEW:
        return _by_measuring(rows, labels, queries, k)
    if rows.shape[1] > _TREE_COLUMNS or len(rows) * len(queries) < _TREE_FROM or 8 * k > len(rows):
        return _by_sketch(rows, labels, queries, k, run)
    return _by_tree(rows, labels, queries, k, run)


def _by_measuring(rows: Tensor, labels: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    x, y, z = (tensor.contiguous().cpu().numpy() for tensor in (rows, labels, queries))
    distances, found = np.full((len(z), k), np.inf), np.zeros((len(z), k), np.int64)
    _measure(np.tile(np.arange(len(x)), (len(z), 1)), z, x, y, distances, found)
    return torch.from_numpy(distances), torch.from_numpy(found)


def _by_tree(rows: Tensor, labels: Tensor, queries: Tensor, k: int, run: Run) -> tuple[Tensor, Tensor]:
    x, y, z = (tensor.contiguous().cpu().numpy() for tensor in (rows, labels, queries))
    tree = KDTree(x, leafsize=32, balanced_tree=False, compact_nodes=False)
    distances, found = np.full((len(z), k), np.inf), np.zeros((len(z), k), np.int64)
    tied = np.zeros(len(z), np.bool_)
    for q in slices(len(z), 2**17 // k + 1):
        run.progress(q.start / len(z) / 2, "Finding neighbours")
        lengths, ids = tree.query(z[q], k + 1, workers=torch.get_num_threads())
        _measure(ids, z[q], x, y, distances[q], found[q])
        tied[q] = lengths[:, k] <= lengths[:, k - 1] * (1 + 1e-9)
    if tied.any():  # the tree may have chosen among equally near rows by their order
        again = queries[torch.from_numpy(tied).to(queries.device)]
        distances[tied], found[tied] = _by_sketch(rows, labels, again, k, run.part("ties", 0.5, 1))
    return torch.from_numpy(distances), torch.from_numpy(found)


def _by_sketch(rows: Tensor, labels: Tensor, queries: Tensor, k: int, run: Run) -> tuple[Tensor, Tensor]:
    sketcher = _choose_sketcher(rows, len(queries))
    stored, asked = _sketch_all(sketcher, rows), _sketch_all(sketcher, queries)
    multiply = whole_product if stored.values.dtype == torch.int8 else product
    x, y, z = (tensor.contiguous().cpu().numpy() for tensor in (rows, labels, queries))
    distances, found = np.full((len(z), k), np.inf), np.zeros((len(z), k), np.int64)

    def search(q: slice) -> None:
        for r in slices(len(x), _ROWS if rows.is_cpu else 128 * _ROWS):
            products = multiply(asked.values[q], stored.values[r]).cpu().numpy()
            bounds = asked.squares[q], asked.errors[q], stored.squares[r], stored.errors[r], stored.unit
            _scan(products, *bounds, z[q], x[r], y[r], distances[q], found[q])

    blocks = slices(len(z), _QUERIES)
    for batch in slices(len(blocks), torch.get_num_threads() * max(1, 2**19 // len(x))):
        run.progress(batch.start / len(blocks), "Finding neighbours")
        parallel_map(search, blocks[batch])
    return torch.from_numpy(distances), torch.from_numpy(found)


def _choose_sketcher(rows: Tensor, queries: int) -> Sketcher:
    width = rows.shape[1]
    small = width < 32 or queries < 64 or rows.numel() * queries < _SMALL
    sample = rows[:: max(1, len(rows) // (16 if small else 2048))]
    centre = sample.mean(0)
    plain = _plain(centre, float((sample - centre).abs().max()) or 1.0)
    if small:
        return plain
    if width > 3 * _COMPONENTS and len(sample) > _COMPONENTS:
        _, singular, basis = torch.svd_lowrank(sample - centre, _COMPONENTS, niter=1)
        if singular.square().sum() > 0.8 * (sample - centre).square().sum() > 0:
            return _projected(centre, basis.T.contiguous(), float(singular[0]))
    if int8_is_fast(rows.device):
        low, high = sample.aminmax(dim=0)
        rounded = _rounded(low, float((high - low).max()) / 255 or 1.0)
        few = rounded(sample)
        gaps = torch.cdist(sample[:32], sample).topk(2, largest=False).values[:, -1]
        if few.errors.mean() * few.unit < 0.02 * gaps.median():
            return rounded
    return plain


def _plain(centre: Tensor, unit: float) -> Sketcher:
    return lambda rows: _of_floats((rows - centre).div_(unit), 1e-6, unit)


def _projected(centre: Tensor, basis: Tensor, unit: float) -> Sketcher:
    """The leading components, and the length of what they leave out."""

    def sketch(rows: Tensor) -> Sketch:
        centred = (rows - centre).div_(unit)
        inside = product(centred, basis)
        outside = (_squares(centred) - _squares(inside)).relu_().sqrt_()
        return _of_floats(torch.cat([inside, outside[:, None]], 1), 3e-3, unit)  # the root of a rounding

    return sketch


def _rounded(low: Tensor, step: float) -> Sketcher:
    """The nearest of 256 levels, and the distance to it."""

    def sketch(rows: Tensor) -> Sketch:
        levels = (rows - low).div_(step).sub_(128)
        codes = levels.round().clamp_(-128, 127)
        squares, errors = _squares(codes), torch.linalg.vector_norm(levels.sub_(codes), dim=1)
        errors = errors * 1.0001 + 1e-4 * rows.shape[1] ** 0.5
        return Sketch(codes.to(torch.int8), (squares * (1 - 1e-4)).numpy(), errors.numpy(), step)

    return sketch


def _of_floats(values: Tensor, error: float, unit: float) -> Sketch:
    squares = _squares(values).cpu().numpy()
    return Sketch(
        values, squares * np.float32(1 - 1.2e-7 * (values.shape[1] + 8)), error * np.sqrt(squares), unit
    )


def _squares(rows: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return lengths.square_()


def _sketch_all(sketcher: Sketcher, rows: Tensor) -> Sketch:
    size = max(256, 2**18 // rows.shape[1] // 256 * 256)
    if len(rows) <= size:
        return sketcher(rows)
    groups = parallel_map(lambda share: [*map(sketcher, rows[share].split(size))], shares(len(rows), size))
    values, squares, errors, units = zip(*(part for group in groups for part in group), strict=True)
    return Sketch(torch.cat(values), np.concatenate(squares), np.concatenate(errors), units[0])


@loop(fastmath={"reassoc", "contract", "nsz"})
def _scan(
    products: Array,
    own_squares: Array,
    own_errors: Array,
    squares: Array,
    errors: Array,
    unit: float,
    queries: Array,
    rows: Array,
    labels: Array,
    distances: Array,
    found: Array,
) -> None:
    """Enter into each query's list those rows that their lower bound cannot rule out."""
    passed = np.zeros(len(rows) + -len(rows) % 8, np.bool_)
    eights = passed.view(np.uint64)  # few rows pass, so they are looked for eight at a time
    for q in range(len(queries)):
        dots, own, best = products[q], own_squares[q], distances[q]
        reach = _reach(best[-1], unit, own_errors[q])
        for j in range(len(rows)):
            passed[j] = _may_be_near(own + squares[j], dots[j], reach + errors[j])
        for eight in range(len(eights)):
            if not eights[eight]:
                continue
            for j in range(8 * eight, 8 * eight + 8):
                if passed[j] and _may_be_near(own + squares[j], dots[j], reach + errors[j]):
                    _enter(_distance(queries[q], rows[j]), labels[j], best, found[q])
                    reach = _reach(best[-1], unit, own_errors[q])


@loop()
def _measure(ids: Array, queries: Array, rows: Array, labels: Array, distances: Array, found: Array) -> None:
    for q in range(len(queries)):
        for j in ids[q]:
            _enter(_distance(queries[q], rows[j]), labels[j], distances[q], found[q])


@numba.njit(inline="always")
def _reach(square: float, unit: float, error: float) -> np.float32:
    """How far from a query's sketch a row may lie and still be within this squared distance."""
    return np.float32(np.sqrt(square) / unit * 1.000001 + error)


@numba.njit(inline="always")
def _may_be_near(squares: float, dot: float, reach: float) -> bool:
    """Also true where float32 has overflowed, so that such rows are measured."""
    return not squares - np.float32(2) * np.float32(dot) > reach * reach


@loop(fastmath=True)
def _distance(query: Array, row: Array) -> float:
    total = 0.0
    for j in range(len(query)):
        total += (np.float64(query[j]) - np.float64(row[j])) ** 2
    return total


@numba.njit(inline="always")
def _enter(distance: float, label: int, distances: Array, labels: Array) -> None:
    place = len(distances)
    while place and (distance, label) < (distances[place - 1], labels[place - 1]):
        if place < len(distances):
            distances[place], labels[place] = distances[place - 1], labels[place - 1]
        place -= 1
    if place < len(distances):
        distances[place], labels[place] = distance, label
