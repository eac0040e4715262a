"""Test rows and new rows, brought to the size, orientation and coding of the training rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor_models.preprocessing import colours, layout
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.run import Array

Scale = tuple[float, float]
_CODINGS: tuple[Scale, ...] = ((0, 1), (-1, 1), (0, 255))
_POLARITIES = ("dark on light", "light on dark")


@dataclass(frozen=True)
class Conversion:
    """What was done to the user's rows, so that patterns can be answered in the user's own way."""

    like: DatasetRecord
    dtype: str
    own_scale: Scale | None = None
    inverted: bool | Array = False  # For all rows, or for each.
    transposed: bool = False
    planar: bool = False

    def undo(self, x: Array) -> Array:
        like = self.like
        if np.any(self.inverted) and like.scale:
            x = np.where(np.reshape(self.inverted, (-1, 1)), layout.inverted(x, like.scale), x)
        if self.own_scale and like.scale:
            x = _rescaled(x, layout.dark_to_light(like), self.own_scale)
        if self.transposed and like.shape:
            x = layout.turned(x, like.shape)
        if self.planar and like.channels > 1:
            x = colours.planar(x, like.shape or ())
        return _in_type(x, self.dtype)


def conform(block: Examples, log: Log, *, upright: bool = False) -> Conversion:
    """`upright` rows come from a data set, which was turned when it was added."""
    like, options = log.like, log.options
    assert like
    turn = options.transpose
    if turn is None:
        turn = like.transposed and not (block.pictures or upright)
    turn = turn and not (block.pictures and like.transposed and like.source != "image")
    _fit_size(block, like, bool(turn), log)
    layout.multiply(block, log)
    own = None if options.multiply else own_scale(block, like, log)
    if own:
        block.x = _rescaled(block.x, own, layout.dark_to_light(like))
        if not block.pictures:
            low, high = layout.dark_to_light(like)
            log.note(
                f"The values of {block.name!r}, from {own[0]:g} to {own[1]:g}, were mapped to the {low:g} "
                f"to {high:g} of {like.name!r}. Set `scale` if they have another range."
            )
    if options.invert:
        if not like.scale:
            raise InvalidInput(f"The rows of {like.name!r} have no dark and light to swap.", field="invert")
        block.x = layout.inverted(block.x, like.scale)
    if not like.framing or options.frame is False:  # Otherwise `reframe` checks what it could not mend.
        check_polarity(block, log)
    return Conversion(like, block.dtype or block.x.dtype.name, own, options.invert, bool(turn), block.planar)


def _rescaled(x: Array, source: Scale, target: Scale) -> Array:
    shares = (x.astype(np.float32) - source[0]) / (source[1] - source[0])
    values: Array = shares * (target[1] - target[0]) + target[0]
    return values


def _fit_size(block: Examples, like: DatasetRecord, turn: bool, log: Log) -> None:
    if like.shape and not block.shape and block.x.shape[1] in (like.features, like.features // like.channels):
        shape = like.shape if block.x.shape[1] == like.features else like.shape[:2]
        layout.fold(block, layout.turned_shape(shape) if turn else shape, log)
    if like.shape and not block.shape and math.prod(log.options.size or (0,)) == block.x.shape[1]:
        layout.fold(block, log.options.size or (), log)  # Flat rows of another size, which `shape` gives.
    if like.shape and block.shape:
        layout.with_channels(block, like.channels, log)
    given, given_shape = block.x, block.shape
    if turn:
        layout.transpose(block)
        if log.options.transpose is None:
            log.note(
                f"The images were transposed, as those of {like.name!r} were. Set `transpose` to false to "
                "prevent that."
            )
    if like.shape and given_shape and block.shape and block.shape != like.shape:
        log.note(
            f"Images of {block.shape[0]}x{block.shape[1]} were scaled to {like.shape[0]}x{like.shape[1]}."
        )
        block.scale = block.scale or layout.usual_scale(block.x, images=True)
        block.originals = partial(_original, given.reshape(-1, *given_shape), sorted(block.scale or (0, 1)))
        images = torch.tensor(block.x.astype(np.float32)).view(len(block.x), *block.shape[:2], -1)
        images = F.interpolate(images.movedim(3, 1), like.shape[:2], mode="bilinear", antialias=True)
        block.x, block.shape = images.movedim(1, 3).flatten(1).numpy(), like.shape
    if block.x.shape[1] != like.features:
        images_of = f" ({like.picture_size})" if like.shape else ""
        raise InvalidInput(
            f"The rows of {block.name!r} have {block.x.shape[1]:,} values, and those of {like.name!r} have "
            f"{like.features:,}{images_of}. Give rows of that width. To leave columns out, set `label` or "
            "`drop`."
        )


def _original(images: Array, scale: list[float], row: int) -> tuple[Array, Array | None]:
    levels = _rescaled(images[row], (scale[0], scale[1]), (0, 1))
    return np.nan_to_num(levels), np.isnan(np.atleast_3d(levels)).any(2)


def own_scale(block: Examples, like: DatasetRecord, log: Log) -> Scale | None:
    """The rows' own values for dark and light, if these clearly differ from the model's."""
    if not like.scale:
        return None
    wanted = layout.dark_to_light(like)
    own = (0, block.white) if block.pictures else log.options.scale or block.scale
    if own:
        return None if sorted(own) == list(wanted) else (min(own), max(own))
    low, high = layout.value_range(block.x)
    inside = wanted[0] <= low and high <= wanted[1]
    if (low, high) in _CODINGS and (low, high) != wanted and layout.is_two_valued(block.x, low, high):
        return low, high
    if like.has_pixels and low >= 0 and 0 < high <= 1 and wanted[1] >= 8:
        return 0, 1
    if like.has_pixels and not inside and low >= 0 and 127 < high <= 255 and wanted[1] <= 64:
        return 0, 255
    return None


def check_polarity(block: Examples, log: Log, drawn: Array | None = None) -> None:
    """Warns if the `drawn` rows, or by default all rows, have dark and light the wrong way round."""
    like = log.like
    if drawn is not None and not drawn.all():
        block = replace(block, x=block.x[drawn])
    if not (like and like.shape and like.scale and len(block.x)) or abs(like.border - 0.5) < 0.2:
        return
    ink = layout.border_ink(block, like.scale)
    opposite = float((np.abs(ink - like.border) > 0.6).mean())
    if opposite:
        theirs, ours = _POLARITIES if layout.is_on_dark(like) else _POLARITIES[::-1]
        # A few images of any set have ink all round their edge.
        report = log.warn if opposite > 0.2 else log.note
        report(
            f"The polarity looks wrong: {math.ceil(100 * opposite)}% of the images of {block.name!r} "
            f"are {theirs}, and those of {like.name!r} are {ours}. "
            f"{'Leave out' if log.options.invert else 'Set'} `invert`."
        )


def _in_type(x: Array, dtype: str) -> Array:
    """Converts to that number type, unless the conversion would lose something."""
    if np.dtype(dtype).kind == "f":
        return x.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        whole = (x.round() if x.dtype.kind == "f" else x).astype(dtype)
    return whole if np.abs(np.subtract(whole, x, dtype=np.float32)).max() < 1e-3 else x
