"""What a coder measures on its training rows: the inputs that the columns give, and their moments."""

import numpy as np

from attractor.records.dataset import DatasetRecord
from attractor_models.accel.loop_cache import loop
from attractor_models.run import Array

BLOCK = 2**18  # So many values are converted at a time, so that they stay in the cache.
FAR = 2**10  # float32 starts to blur a column that lies this many of its own spreads from zero.
_SAMPLED = 2000


def far_centres(x: Array, source: Array, large: Array) -> Array:
    """The median of each `large` input that lies too far from zero for float32, and 0 for the others.

    The spread is that of the middle 80% of the values, so that a few stray zeros change nothing.
    """
    centres = np.zeros(len(source))
    if len(large):
        values = np.sort(x[:: -(-len(x) // _SAMPLED), source[large]].astype(np.float64), 0)  # Gaps come last.
        last = np.maximum((~np.isnan(values)).sum(0) - 1, 0)
        low, middle, high = np.take_along_axis(values, np.outer([0.1, 0.5, 0.9], last).round().astype(int), 0)
        # A constant is exact in float32 unless it is huge.
        centres[large] = np.where(np.abs(middle) > np.where(high > low, FAR * (high - low), 2**23), middle, 0)
    return centres


def inputs_of(record: DatasetRecord, x: Array) -> tuple[Array, Array]:
    """One input for each number, and one for each category that the training rows have."""
    if not any(column.categories for column in record.columns or ()):
        return np.arange(record.features), np.full(record.features, -1)
    inputs = []
    for position, column in enumerate(record.columns or ()):
        if column.categories:
            seen = np.unique(x[:, position])
            inputs += [(position, int(code)) for code in seen[seen >= 0]] or [(position, 0)]
        else:
            inputs.append((position, -1))
    source, category = np.array(inputs).T
    return source.copy(), category.copy()


def expand(x: Array, source: Array, category: Array) -> Array:
    """A category that training did not have sets none of its column's inputs."""
    if not has_categories(category):
        return x
    values = x[:, source].astype(np.float64)
    return np.where((category < 0) | np.isnan(values), values, values == category)


def moments(x: Array, source: Array, category: Array) -> tuple[Array, Array, Array, Array]:
    """Each input's mean, deviation, least and greatest value, skipping gaps."""
    sums, step = np.zeros((6, len(source))), max(1, BLOCK // len(source))
    for start in range(0, len(x), step):
        _add_rows(as_floats(expand(x[start : start + step], source, category)), sums)
    return _from_sums(sums, max(len(x), 1))


def as_floats(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)


# On a few hundred rows, each call of NumPy costs as much as the work itself. These loops replace dozens.


@loop()
def has_categories(category: Array) -> bool:
    """With `max`, loading this loop would import SciPy, and delay a process's first job."""
    found = False
    for code in category:
        found |= code >= 0
    return found


@loop()
def full_scales(low: Array, high: Array, category: Array) -> tuple[Array, Array]:
    """Each input's span, and whether it may be far from zero. A category's `low` becomes 0."""
    span, is_far = np.ones(len(low)), np.zeros(len(low), np.bool_)
    for j in range(len(low)):
        if category[j] >= 0:
            low[j] = 0
        else:
            if high[j] != low[j]:
                span[j] = high[j] - low[j]
            is_far[j] = max(abs(low[j]), abs(high[j])) > min(255.0, FAR * abs(span[j]))
    return span, is_far


@loop()
def byte_sums(x: Array) -> Array:
    """Each column's sum. Narrow partial sums make it several times quicker than `moments`."""
    totals = np.zeros(x.shape[1])
    for start in range(0, len(x), 256):
        sums = np.zeros(x.shape[1], np.uint16)
        for i in range(start, min(start + 256, len(x))):
            for j in range(len(sums)):
                sums[j] += x[i, j]
        totals += sums
    return totals


@loop()
def _add_rows(values: Array, sums: Array) -> None:
    """Adds to each column's count, and to its sum and sum of squares about a `centre`. Widens its range."""
    count, total, squares, centre, low, high = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for j in range(len(count)):
        if not count[j]:
            low[j], high[j] = np.inf, -np.inf
    for i in range(len(values)):
        for j in range(len(low)):
            value, least, most = values[i, j], low[j], high[j]
            low[j], high[j] = value if value < least else least, value if value > most else most
    for j in range(len(count)):
        if not count[j]:
            centre[j] = low[j]  # Sums about a real value do not cancel.
    for i in range(len(values)):
        for j in range(len(centre)):
            step = values[i, j] - centre[j]
            known, step = (0.0, 0.0) if np.isnan(step) else (1.0, step)
            count[j] += known
            total[j] += step
            squares[j] += step * step


@loop()
def _from_sums(sums: Array, rows: int) -> tuple[Array, Array, Array, Array]:
    """A gap counts as a value at the mean. A column of gaps alone is a column of zeros."""
    found = np.zeros((4, sums.shape[1]))
    for j in range(sums.shape[1]):
        found[1, j] = 1
        count = sums[0, j]
        if count:
            shift = sums[1, j] / count
            found[0, j], found[2, j], found[3, j] = sums[3, j] + shift, sums[4, j], sums[5, j]
            variance = sums[2, j] / rows - shift**2 * count / rows
            if variance > 0:
                found[1, j] = np.sqrt(variance)
    return found[0], found[1], found[2], found[3]
