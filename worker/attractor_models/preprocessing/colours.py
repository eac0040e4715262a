"""The channels and levels of pictures. Channels come last, as red, green and blue."""

import numpy as np

from attractor.records.dataset import Shape
from attractor_models.accel.threads import slices
from attractor_models.run import Array

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TINT = 4  # Of 255. Lossy formats leave a grey picture's channels this far apart.
_WHITES = (255, 4095, 65535)  # Of 8, 12 and 16 bits.
_BLOCK = 2**18  # Pixels.
_SAMPLED = 50


def has_colour(pixels: Array) -> bool:
    flat, tint = pixels.reshape(-1, 3), _TINT * (pixels.dtype == np.uint8)
    for part in slices(len(flat), _BLOCK):
        red, green, blue = np.ascontiguousarray(flat[part].T, np.uint8 if tint else np.float32)
        if (np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue) > tint).any():
            return True
    return False


def grey(pixels: Array) -> Array:
    flat = pixels.reshape(-1, 3)
    levels = np.concatenate([flat[part] @ _LUMA for part in slices(len(flat), _BLOCK)]).reshape(
        pixels.shape[:-1]
    )
    return levels if pixels.dtype.kind == "f" or pixels.itemsize > 2 else levels.round().astype(pixels.dtype)


def white_of(brightest: float) -> float:
    """The level of white in pictures of over 8 bits, whose files do not say how many of the bits are used."""
    if brightest < 2:  # Shares of white, which arithmetic may have taken a little past 1.
        return 1
    return next((white for white in _WHITES if brightest <= white), brightest)


def interleaved(x: Array, shape: Shape) -> Array:
    """Rows that hold one whole channel after another, to rows that hold one pixel after another."""
    return np.ascontiguousarray(x.reshape(len(x), shape[2], -1).swapaxes(1, 2)).reshape(len(x), -1)


def planar(x: Array, shape: Shape) -> Array:
    """The inverse of `interleaved`."""
    return np.ascontiguousarray(x.reshape(len(x), -1, shape[2]).swapaxes(1, 2)).reshape(len(x), -1)


def is_planar(x: Array, shape: Shape, *, expected: bool) -> bool:
    """Whether flat rows hold one whole channel after another. Pictures are smoother in their true order."""
    sample = np.nan_to_num(x[:: -(-len(x) // _SAMPLED)].astype(np.float64))

    def roughness(rows: Array) -> float:
        images = rows.reshape(-1, *shape)
        return float(sum(np.square(np.diff(images, axis=axis)).sum() for axis in (1, 2)))

    as_given, reordered = roughness(sample), roughness(interleaved(sample, shape))
    return reordered <= as_given / 0.9 if expected else reordered < 0.9 * as_given
