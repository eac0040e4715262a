"""Whether a new set's rows are images, and what its background and full ink are."""

import math

import numpy as np

from attractor.errors import InvalidInput
from attractor_models.preprocessing.layout import borders, fold, usual_scale, value_range
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.columns import is_square_image, stems
from attractor_worker.data.readers.base import Block, Reader

# The correlation between neighbouring pixels is 0.5 in 8x8 digits, and about 0 in embeddings.
_LEAST_CORRELATION = 0.2


def choose_shape(block: Block, reader: Reader) -> None:
    features, size = block.x.shape[1], reader.options.size
    if reader.options.shape == "none":
        block.shape = None
    elif size:
        size = (*size[:2], 3) if features == 3 * size[0] * size[1] else size
        if math.prod(size) != features or block.has_categories:
            message = (
                f"The rows of {block.name!r} have {features:,} values, and {reader.options.shape} needs "
                f"{math.prod(size):,} numbers."
            )
            raise InvalidInput(message, field="shape")
        if block.shape != size:
            fold(block, size, reader)
    elif not block.shape and _looks_like_pixels(block):
        side = math.isqrt(features)
        block.shape = (side, side)
        reader.note(
            f"Rows of {features:,} values were taken for {side}x{side} images. Set `shape` to another size, "
            "or to `none` if they are not images."
        )


def choose_scale(block: Block, reader: Reader) -> None:
    if reader.options.scale:
        block.scale = reader.options.scale
    elif block.pictures:
        dark, light = float(block.x.min()), float(block.x.max())
        dark, light = (dark, light) if dark < light else (0, block.white)
        # Photographs have no background, so for colour most of the edge must be light.
        share = 0.2 if len(block.shape or block.pixels or ()) == 3 else 0.5
        on_light = np.quantile(borders(block), share) > (dark + light) / 2
        block.scale = (light, dark) if on_light else (dark, light)
    elif not block.has_categories:
        block.scale = usual_scale(block.x, images=bool(block.shape or block.pixels))
    if block.scale and not reader.options.scale:
        reader.note(
            f"Background is {block.scale[0]:g} and full ink is {block.scale[1]:g}. Set `scale` if that is "
            "wrong."
        )


def _looks_like_pixels(block: Block) -> bool:
    x, names = block.x, [column.name for column in block.columns or ()]
    if not is_square_image(x.shape[1]) or block.has_categories or len(stems(names)) > 1:
        return False
    if x.dtype == np.uint8:
        return True
    low, high = value_range(x)
    sample = x[:: -(-len(x) // 200)].astype(np.float64)
    if not (sample % 1 > 0).any():
        return (low >= -1 and high <= 1) or (low >= 0 and high <= 255)
    return low >= -1 and high <= 1 and not _are_embeddings(np.nan_to_num(sample))


def _are_embeddings(rows: Array) -> bool:
    """Embeddings are signed or normalised. Pictures may be too, but their neighbouring pixels correlate."""
    norms = (np.linalg.norm(rows, order, axis=1) for order in (1, 2))
    if rows.min() >= 0 and not any(np.median(np.abs(norm - 1)) < 0.01 for norm in norms):
        return False
    side = math.isqrt(rows.shape[1])
    images = (rows - rows.mean(1, keepdims=True)).reshape(-1, side, side)
    alike = (images[:, 1:] * images[:, :-1]).mean() + (images[:, :, 1:] * images[:, :, :-1]).mean()
    return bool(alike / 2 < _LEAST_CORRELATION * images.var())
