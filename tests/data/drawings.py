"""A 28 by 28 digit, light on dark, as people would draw or photograph it. `draw` is a random generator."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage


def enlarged(digit, side):
    return np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) / 255


def somewhere(ink, size, draw):
    frame, (top, left) = np.zeros(size), (draw.integers(0, whole - len(ink) + 1) for whole in size)
    frame[top : top + len(ink), left : left + len(ink)] = ink
    return frame


def as_image(levels):
    return Image.fromarray(np.uint8(255 * np.clip(levels, 0, 1) + 0.5))


def off_centre(digit, draw):
    lines, columns = (np.flatnonzero(digit.any(axis)) for axis in (1, 0))
    moves = [np.clip(draw.choice([-4, 4]), -ends[0], 27 - ends[-1]) for ends in (lines, columns)]
    return Image.fromarray(np.roll(digit, moves, (0, 1)))


def inverted(digit, _):
    return Image.fromarray(255 - digit)


def cropped(digit, draw):
    image = as_image(enlarged(digit, int(draw.integers(28, 120))))
    return Image.eval(image.crop(image.point(lambda level: level > 60).getbbox()), lambda level: 255 - level)


def in_a_frame(digit, draw):
    return as_image(1 - somewhere(enlarged(digit, int(draw.integers(28, 480))), (480, 640), draw))


def on_paper(ink, draw):
    """Grey paper under uneven light, with a shadow across one corner, and a camera's noise."""
    down, across = np.mgrid[-1 : 1 : ink.shape[0] * 1j, -1 : 1 : ink.shape[1] * 1j]
    slope, cut = draw.uniform(-0.15, 0.15, 2), draw.uniform(-1, 1, 2)
    light = 0.72 + slope[0] * down + slope[1] * across - 0.06 * (down**2 + across**2)
    light *= 1 - 0.25 / (1 + np.exp(-15 * (cut[0] * down + cut[1] * across - 0.5)))
    return as_image(light * (1 - draw.uniform(0.5, 0.85) * ink) + draw.normal(0, 0.025, ink.shape))


def shaded(digit, draw):
    return on_paper(somewhere(enlarged(digit, int(draw.integers(50, 240))), (240, 320), draw), draw)


def _ridges(digit, side):
    """The middle of each stroke: its pixels that are no shallower than their neighbours on two sides."""
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(enlarged(digit, side) > 0.4), side / 100)
    steps = (0, 1), (1, 0), (1, 1), (1, -1)
    rises = [
        np.minimum(*(depth - np.roll(depth, sign * np.array(step), (0, 1)) for sign in (1, -1)))
        for step in steps
    ]
    return (depth > side / 60) & (np.max(rises, 0) > 0.01)


def thin_pen(digit, draw):
    line = ndimage.binary_dilation(_ridges(digit, int(draw.integers(150, 240))))
    return as_image(1 - somewhere(line, (240, 320), draw))


def blue_pen_photo(digit, draw):
    line = ndimage.gaussian_filter(1.0 * ndimage.binary_dilation(_ridges(digit, 200), iterations=2), 0.7)
    ink = somewhere(line, (240, 320), draw)
    colours = np.asarray(on_paper(ink, draw))[..., None] / 255 * (1, 0.97, 0.9) + ink[..., None] * (0, 0, 0.3)
    as_image(colours).save(content := io.BytesIO(), "JPEG", quality=70)
    return Image.open(content)


def on_squared_paper(digit, draw):
    ink = somewhere(enlarged(digit, int(draw.integers(70, 150))), (180, 240), draw)
    down, across = np.indices(ink.shape) + draw.uniform(0, 24, (2, 1, 1))
    slope = draw.uniform(-0.1, 0.1)
    rules = ((down + slope * across) % 24 < 1.5) | ((across - slope * down) % 24 < 1.5)
    return as_image(0.9 - np.maximum(0.7 * ink, 0.3 * rules) + draw.normal(0, 0.01, ink.shape))


def on_a_table(digit, draw):
    ink = np.pad(somewhere(enlarged(digit, int(draw.integers(50, 100))), (100, 140), draw), 10)
    sheet = as_image(0.9 - 0.7 * ink).convert("LA").rotate(draw.uniform(-5, 5), expand=True)
    table = as_image(draw.uniform(0.1, 0.5) + draw.normal(0, 0.02, (180, 1)) + np.zeros(240))
    table.paste(sheet, (int(draw.integers(70)), int(draw.integers(45))), sheet)
    return table


STYLES = {
    "off centre by a seventh": off_centre,
    "dark on light": inverted,
    "cropped to the ink": cropped,
    "any size and place in 640 by 480": in_a_frame,
    "on shaded paper with noise": shaded,
    "in a thin pen": thin_pen,
    "a JPEG of a blue pen on shaded paper": blue_pen_photo,
    "on squared paper": on_squared_paper,
    "on a sheet that lies on a table": on_a_table,
}
