"""Which rows are images, which way up they are, and what background and full ink are."""

import math

import numpy as np

from attractor.errors import InvalidInput
from attractor.plan.imports import check_size
from attractor_models.accel.threads import slices
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.columns import find_column, is_square_image, stems
from attractor_worker.data.readers.base import Block, Reader, counted
from attractor_worker.data.readers.picture import border

_LARGEST = 1e30  # Models compute in float32.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STORED_AS = {"float16": "float32", "float128": "float64"}
_BLOCK = 2**20
_SAMPLED = 2000


def flatten(block: Block, reader: Reader) -> None:
    """Make `x` two-dimensional, native and finite, and take the image size from its axes."""
    x, like = block.x, reader.like
    if x.dtype.kind not in "biuf":
        raise InvalidInput(f"{block.name!r} holds values of type {x.dtype}. Give real numbers or booleans.")
    if not x.size or not x.ndim:
        raise InvalidInput(
            f"{block.name!r} has the shape {x.shape}, and so no rows. Give one row for each example."
        )
    if _is_one_example(block, reader):
        x = x[None]
    elif x.ndim == 1 and not like:
        reader.note(
            f"{block.name!r} has one axis, so each value is a row. A single pattern needs the shape (1, n)."
        )
    check_size(len(x), x.size // len(x), x.itemsize, block.name)
    as_images = reader.options.shape != "none" and not (like and not like.shape)
    if not as_images and not like and _has_axes_of_pictures(block):
        block.pixels = block.shape or x.shape[1:]
    if x.ndim == 4 and as_images:
        x = _grey(x, block.name, reader)
    if x.ndim == 3 and as_images:
        block.shape = (x.shape[1], x.shape[2])
    block.dtype = block.dtype or x.dtype.name
    block.x = np.ascontiguousarray(x, _STORED_AS.get(x.dtype.name, x.dtype.name)).reshape(len(x), -1)
    _check_finite(block)


def choose_shape(block: Block, reader: Reader) -> None:
    features, size = block.x.shape[1], reader.options.size
    if reader.options.shape == "none":
        block.shape = None
    elif size:
        if math.prod(size) != features or block.has_categories:
            message = (
                f"The rows of {block.name!r} have {features:,} values, and {size[0]}x{size[1]} needs "
                f"{math.prod(size):,} numbers."
            )
            raise InvalidInput(message, field="shape")
        block.shape = size
    elif not block.shape and _looks_like_pixels(block):
        side = math.isqrt(features)
        block.shape = (side, side)
        reader.note(
            f"Rows of {features:,} values were taken for {side}x{side} images. "
            "`shape` sets another size, or `none`."
        )


def choose_scale(block: Block, reader: Reader) -> None:
    if reader.options.scale:
        block.scale = reader.options.scale
    elif block.pictures:
        dark, light = float(block.x.min()), float(block.x.max())
        dark, light = (dark, light) if dark < light else (0, 255)
        on_light = np.median(_borders(block)) > (dark + light) / 2
        block.scale = (light, dark) if on_light else (dark, light)
    elif not block.has_categories:
        block.scale = usual_scale(block.x, images=bool(block.shape or block.pixels))
    if block.scale and not reader.options.scale:
        reader.note(
            f"Background is {block.scale[0]:g} and full ink is {block.scale[1]:g}. `scale` changes that."
        )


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


def border_ink(block: Block, scale: tuple[float, float]) -> Array:
    """For a sample of the images, the mean share of full ink at the edge."""
    shares = (_borders(block).astype(np.float64) - scale[0]) / (scale[1] - scale[0])
    known = ~np.isnan(shares)
    means: Array = np.where(known, shares, 0).sum(1) / np.maximum(known.sum(1), 1)
    return means


def transpose(block: Block) -> None:
    """The shape is of the images as they were stored, and is swapped with them."""
    if not block.shape:
        raise InvalidInput(
            f"The rows of {block.name!r} are not images. Give their `shape` too.", field="transpose"
        )
    block.x = turned(block.x, block.shape)
    block.unknown = None if block.unknown is None else turned(block.unknown, block.shape)
    block.shape, block.transposed = block.shape[::-1], True


def turned(x: Array, shape: tuple[int, int]) -> Array:
    return np.ascontiguousarray(x.reshape(-1, *shape).swapaxes(1, 2)).reshape(len(x), -1)


def inverted(x: Array, scale: tuple[float, float]) -> Array:
    if x.dtype.kind == "b":
        return ~x
    if x.dtype.kind in "iu" and all(end % 1 == 0 and abs(end) < 2**53 for end in scale):
        with np.errstate(over="ignore"):  # Wrapping arithmetic lands on the right value.
            return np.asarray(np.array(int(sum(scale))).astype(x.dtype) - x)
    return sum(scale) - x


def multiply(block: Block, reader: Reader) -> None:
    if not reader.options.multiply:
        return
    columns = block.columns or (reader.like and reader.like.columns) or []
    names = [column.name for column in columns] or [str(at) for at in range(block.x.shape[1])]
    factors = np.ones(len(names))
    for name, factor in reader.options.multiply.items():
        if name == "*":
            factors[:] = factor
            reader.note(f"Every column was multiplied by {factor:g}.")
        else:
            factors[names.index(find_column(name, names, block.name, "multiply"))] = factor
            reader.note(f"The column {name!r} was multiplied by {factor:g}.")
    factors[[at for at, column in enumerate(columns) if column.categories]] = 1
    block.x, block.dtype = block.x * factors, "float64"
    _check_finite(block)


def _is_one_example(block: Block, reader: Reader) -> bool:
    """Whether `x` lacks the axis of rows. Only a known width or image size can tell."""
    shape, like = block.x.shape, reader.like
    size = like.shape if like else reader.options.size
    if len(shape) == 1:
        return bool(like and like.features > 1)
    if not size or block.columns or block.pictures or block.labels is not None:
        return False
    is_in_colour = len(shape) == 3 and shape[2] <= 4 < min(size)
    return is_in_colour or (shape == size and shape[1] != math.prod(size))


def _grey(x: Array, name: str, reader: Reader) -> Array:
    """(n, height, width, channels) or (n, channels, height, width) to (n, height, width)."""
    axis = next((axis for axis in (3, 1) if x.shape[axis] in (1, 3)), None)
    if axis is None:
        message = (
            f"{name!r} has the shape {x.shape}, and images have 1 or 3 channels. `none` makes it plain rows."
        )
        raise InvalidInput(message, field="shape")
    x = np.moveaxis(x, axis, 3)
    if x.shape[3] == 1:
        return x[..., 0]
    reader.note(
        f"{counted(len(x), 'image')} in colour: made grey. `shape` set to `none` keeps every channel."
    )
    grey = np.concatenate([part @ _LUMA for part in np.array_split(x, -(-x.size // _BLOCK))])
    return grey if x.dtype.kind == "f" or x.itemsize > 2 else grey.round().astype(x.dtype)


def _has_axes_of_pictures(block: Block) -> bool:
    """Other arrays of three axes, such as sensors over time, may well need each column scaled."""
    x = block.x
    has_channels = x.ndim == 4 and bool({x.shape[1], x.shape[3]} & {1, 3, 4})
    return block.pictures or has_channels or (x.ndim == 3 and x.dtype == np.uint8)


def _looks_like_pixels(block: Block) -> bool:
    x, names = block.x, [column.name for column in block.columns or ()]
    if not is_square_image(x.shape[1]) or block.has_categories or len(stems(names)) > 1:
        return False
    if x.dtype == np.uint8:
        return True
    low, high = value_range(x)
    sample = x[:: -(-len(x) // 200)].astype(np.float64)
    return (low >= -1 and high <= 1) or (low >= 0 and high <= 255 and not (sample % 1 > 0).any())


def _borders(block: Block) -> Array:
    size = block.shape or block.pixels
    assert size
    return border(block.x[:: -(-len(block.x) // _SAMPLED)].reshape(-1, *size))


def _check_finite(block: Block) -> None:
    if block.x.dtype.kind == "f" and max(map(abs, value_range(block.x))) > _LARGEST:
        row, column = np.unravel_index((np.abs(block.x) > _LARGEST).argmax(), block.x.shape)
        name = block.columns[column].name if block.columns else int(column)
        raise InvalidInput(
            f"{block.place(int(row)).capitalize()} of {block.name!r} has {block.x[row, column]:g} in the "
            f"column {name!r}. Values must be within ±{_LARGEST:g}. Mend it, or leave the cell empty to make "
            "it a gap."
        )
