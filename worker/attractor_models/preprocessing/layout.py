"""Which rows are images, which way up they are, and what background and full ink are."""

import math
from collections.abc import Callable

import numpy as np

from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord, Shape
from attractor_models.accel.threads import slices
from attractor_models.preprocessing import colours
from attractor_models.preprocessing.columns import find_column
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.run import Array

LARGEST = 1e30  # Models compute in float32.
_STORED_AS = {"float16": "float32", "float128": "float64"}
_BLOCK = 2**20
_SAMPLED = 2000


def flatten(
    block: Examples, log: Log, check_size: Callable[[int, int, int, str], None] | None = None
) -> None:
    """Make `x` two-dimensional, native and finite, and take the image size from its axes."""
    x, like = block.x, log.like
    if x.dtype.kind not in "biuf":
        raise InvalidInput(f"{block.name!r} holds values of type {x.dtype}. Give real numbers or booleans.")
    if not x.size or not x.ndim:
        raise InvalidInput(
            f"{block.name!r} has the shape {x.shape}, and so no rows. Give one row for each example."
        )
    if _is_one_example(block, log):
        x = x[None]
    elif x.ndim == 1 and not like:
        log.note(
            f"{block.name!r} has one axis, so each value is a row. A single pattern needs the shape (1, n)."
        )
    if check_size:
        check_size(len(x), x.size // len(x), x.itemsize, block.name)
    as_images = log.options.shape != "none" and not (like and not like.shape)
    if not as_images and not like and _has_axes_of_pictures(block):
        block.pixels = block.shape or x.shape[1:]
    if x.ndim == 4 and as_images:
        x = _channels_last(x, block, log)
    if x.ndim in (3, 4) and as_images:
        block.shape = x.shape[1:]
    block.dtype = block.dtype or x.dtype.name
    block.x = np.ascontiguousarray(x, _STORED_AS.get(x.dtype.name, x.dtype.name)).reshape(len(x), -1)
    _check_finite(block)


def usual_scale(x: Array, *, images: bool) -> tuple[float, float] | None:
    """The two values of two-valued rows. For other images, the common range that holds them."""
    low, high = value_range(x)
    if low < high and is_two_valued(x, low, high):
        return low, high
    if not images:
        return None
    if low >= -1 and high <= 1:
        return (-1, 1) if low < 0 else (0, 1)
    return (0, 255) if low >= 0 and 127 < high <= 255 else (min(low, 0), max(high, 0))


def value_range(x: Array) -> tuple[float, float]:
    """Gaps aside."""
    ends = (np.fmin.reduce(x, None), np.fmax.reduce(x, None)) if x.dtype.kind == "f" else (x.min(), x.max())
    low, high = (0.0 if np.isnan(end) else float(end) for end in ends)
    return low, high


def is_two_valued(x: Array, low: float, high: float) -> bool:
    parts = (x[rows] for rows in slices(len(x), max(1, _BLOCK // 16 // x.shape[1])))
    return not any(((part > low) & (part < high)).any() for part in parts)


def border_ink(block: Examples, scale: tuple[float, float]) -> Array:
    """For a sample of the images, the mean share of full ink at the edge."""
    shares = (borders(block).astype(np.float64) - scale[0]) / (scale[1] - scale[0])
    known = ~np.isnan(shares)
    means: Array = np.where(known, shares, 0).sum(1) / np.maximum(known.sum(1), 1)
    return means


def transpose(block: Examples) -> None:
    """The shape is of the images as they were stored, and is swapped with them."""
    if not block.shape:
        raise InvalidInput(
            f"The rows of {block.name!r} are not images. Give their `shape` too.", field="transpose"
        )
    block.x = turned(block.x, block.shape)
    block.unknown = None if block.unknown is None else turned(block.unknown, block.shape)
    block.shape, block.transposed = turned_shape(block.shape), True


def turned_shape(shape: Shape) -> Shape:
    return shape[1], shape[0], *shape[2:]


def turned(x: Array, shape: Shape) -> Array:
    return np.ascontiguousarray(x.reshape(-1, *shape).swapaxes(1, 2)).reshape(len(x), -1)


def inverted(x: Array, scale: tuple[float, float]) -> Array:
    if x.dtype.kind == "b":
        return ~x
    if x.dtype.kind in "iu" and all(end % 1 == 0 and abs(end) < 2**53 for end in scale):
        with np.errstate(over="ignore"):  # Wrapping arithmetic lands on the right value.
            return np.asarray(np.array(int(sum(scale))).astype(x.dtype) - x)
    return sum(scale) - x


def multiply(block: Examples, log: Log) -> None:
    if not log.options.multiply:
        return
    columns = block.columns or (log.like and log.like.columns) or []
    names = [column.name for column in columns] or [str(at) for at in range(block.x.shape[1])]
    factors = np.ones(len(names))
    for name, factor in log.options.multiply.items():
        if name == "*":
            factors[:] = factor
            log.note(f"Every column was multiplied by {factor:g}.")
        else:
            factors[names.index(find_column(name, names, block.name, "multiply"))] = factor
            log.note(f"The column {name!r} was multiplied by {factor:g}.")
    factors[[at for at, column in enumerate(columns) if column.categories]] = 1
    block.x, block.dtype = block.x * factors, "float64"
    _check_finite(block)


def _is_one_example(block: Examples, log: Log) -> bool:
    """Whether `x` lacks the axis of rows. Only a known width or image size can tell."""
    shape, like = block.x.shape, log.like
    size = like.shape if like else log.options.size
    if len(shape) == 1:
        return bool(like and like.features > 1)
    if block.columns or block.pictures or block.labels is not None:
        return False
    if not size:  # Nobody has pictures that are three pixels wide.
        return (
            not like
            and len(shape) == 3
            and shape[2] == 3
            and min(shape[:2]) > 4
            and block.x.dtype == np.uint8
        )
    is_in_colour = len(shape) == 3 and (shape[2] <= 4 < min(size[:2]) or (*shape[1:], shape[0]) == size)
    return is_in_colour or (shape == size[:2] and shape[1] != math.prod(size))


def fold(block: Examples, shape: Shape, log: Log) -> None:
    """Takes flat rows for pictures of this shape."""
    block.shape = shape
    if len(shape) == 3 and colours.is_planar(block.x, shape, expected=bool(log.like and log.like.planar)):
        block.x, block.planar = colours.interleaved(block.x, shape), True
        log.note(f"Each row of {block.name!r} was taken to hold one whole colour channel after another.")
    if len(shape) == 3 and not log.like and log.options.colour is False:
        with_channels(block, 1, log)


def with_channels(block: Examples, channels: int, log: Log) -> None:
    """Makes colour pictures grey, or gives grey ones three equal channels."""
    assert block.shape
    if math.prod(block.shape[2:]) == channels:
        return
    count, size = len(block.x), block.shape[:2]
    if channels == 1:
        log.note(f"Converted {counted(count, 'colour image')} to grey.")
        block.x, block.shape = colours.grey(block.x.reshape(count, -1, 3)), size
    else:
        block.x, block.shape = block.x.repeat(3, 1), (*size, 3)


def _channels_last(x: Array, block: Examples, log: Log) -> Array:
    """Four axes, with the channels first or last, to (n, height, width) or (n, height, width, 3)."""
    axis = next((axis for sizes in ((1, 3), (4,)) for axis in (3, 1) if x.shape[axis] in sizes), 3)
    shape, x = x.shape, np.moveaxis(x, axis, 3)
    if x.shape[3] == 4 and np.ptp(x[..., 3]) == 0:  # An alpha channel that hides nothing.
        x = x[..., :3]
    if x.shape[3] not in (1, 3):
        message = f"{block.name!r} has the shape {shape}, and images have 1 or 3 channels."
        raise InvalidInput(f"{message} Set this to `none` to read it as plain rows.", field="shape")
    block.planar = axis == 1 and x.shape[3] == 3
    if x.shape[3] == 1:
        return x[..., 0]
    wanted = log.like.channels > 1 if log.like else log.options.colour
    if wanted or (wanted is None and colours.has_colour(x)):
        return x
    log.note(f"Converted {counted(len(x), 'image')} of three channels to grey.")
    return colours.grey(x)


def _has_axes_of_pictures(block: Examples) -> bool:
    """Other arrays of three axes, such as sensors over time, may well need each column scaled."""
    x = block.x
    has_channels = x.ndim == 4 and bool({x.shape[1], x.shape[3]} & {1, 3, 4})
    return block.pictures or has_channels or (x.ndim == 3 and x.dtype == np.uint8)


def borders(block: Examples) -> Array:
    size = block.shape or block.pixels
    assert size
    images = block.x[:: -(-len(block.x) // _SAMPLED)].reshape(-1, *size)
    return border(images).reshape(len(images), -1)


def border(images: Array) -> Array:
    """(n, height, width, ...) to (n, pixels, ...): the outermost pixels of each."""
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], 1)


def dark_to_light(record: DatasetRecord) -> tuple[float, float]:
    """The values of black and of white."""
    assert record.scale
    return (0, record.white or 255) if record.source == "image" else (min(record.scale), max(record.scale))


def is_on_dark(record: DatasetRecord) -> bool:
    """Whether the edges of a set's images are dark."""
    return bool(record.scale and (record.scale[0] < record.scale[1]) == (record.border < 0.5))


def _check_finite(block: Examples) -> None:
    if block.x.dtype.kind == "f" and max(map(abs, value_range(block.x))) > LARGEST:
        row, column = np.unravel_index((np.abs(block.x) > LARGEST).argmax(), block.x.shape)
        name = block.columns[column].name if block.columns else int(column)
        raise InvalidInput(
            f"{block.place(int(row)).capitalize()} of {block.name!r} has {block.x[row, column]:g} in the "
            f"column {name!r}. Values must be within ±{LARGEST:g}. Correct it, or leave the cell empty to "
            "make it a gap."
        )
