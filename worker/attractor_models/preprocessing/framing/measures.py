"""Where the ink of a picture lies, and how strong and how wide it is."""

from typing import NamedTuple

import numpy as np

from attractor_models.accel.loop_cache import loop
from attractor_models.run import Array

FAINT = 0.3  # Ink below this share of the strongest is a fringe, and does not count for its box.


class Measures(NamedTuple):
    """Each field has one value for each picture. Positions are in pixels from the top left corner.

    ground: the lower quartile of the ink along the border.
    speckle: the mean difference between neighbouring pixels along the border.
    contrast: the strongest ink.
    """

    ground: Array
    speckle: Array
    grain: Array  # Like `speckle`, but capped, so that a few strokes across the border add little.
    contrast: Array
    top: Array
    bottom: Array
    left: Array
    right: Array
    mass_down: Array
    mass_across: Array
    stroke_width: Array

    def size(self, frame: tuple[int, ...]) -> Array:
        return np.asarray(
            np.maximum((self.bottom - self.top) / frame[0], (self.right - self.left) / frame[1])
        )

    @property
    def boxes(self) -> Array:
        """(n, 4): top, bottom, left and right."""
        return np.stack([self.top, self.bottom, self.left, self.right], 1)

    def margins(self, reach: tuple[float, ...], frame: tuple[int, ...]) -> Array:
        """(n, 4): how far each side of the box lies inside `reach`, as a share of the frame."""
        return np.asarray((self.boxes / np.repeat(frame, 2) - reach) * [1, -1, 1, -1])

    @property
    def longer_side(self) -> Array:
        return np.asarray(np.maximum(self.bottom - self.top, self.right - self.left).clip(1))

    @property
    def stroke(self) -> Array:
        return self.stroke_width / self.longer_side

    def centre(self, by_mass: bool) -> tuple[Array, Array]:
        if by_mass:
            return self.mass_down, self.mass_across
        return (self.top + self.bottom) / 2, (self.left + self.right) / 2


def ink_of(levels: Array, paper: list[float]) -> Array:
    """(n, height, width, channels) levels to (n, height, width) distances from the paper's colour."""
    ink = np.abs(levels[..., 0] - np.float32(paper[0]))
    for channel in range(1, len(paper)):
        np.maximum(ink, np.abs(levels[..., channel] - np.float32(paper[channel])), out=ink)
    return np.asarray(np.fmax(ink, 0, out=ink))  # This turns the NaN of an unknown pixel into 0.


def measure(ink: Array, faint: float = FAINT) -> Measures:
    """ink: (n, height, width), with 0 for none."""
    ink = np.require(ink, np.float32, ["C", "W"])
    edge = np.concatenate([ink[:, 0], ink[:, :, -1], ink[:, -1, ::-1], ink[:, ::-1, 0]], 1)
    ground, steps = np.sort(edge)[:, edge.shape[1] // 4], np.abs(np.diff(edge))
    contrast = ink.reshape(len(ink), -1).max(1)
    grain = np.minimum(steps, 0.2 * contrast[:, None]).mean(1)
    return Measures(ground, steps.mean(1), grain, contrast, *_outlines(ink, contrast, faint).T)


@loop(error_model="numpy")
def _outlines(ink: Array, contrast: Array, faint: float) -> Array:
    """Each picture's box, centre of mass and stroke width.

    A long stroke's width is twice its area over its perimeter. Counting the steps between neighbours
    overstates a perimeter by 4 / pi, on average over all directions.
    """
    count, height, width = ink.shape
    found = np.zeros((count, 7))
    for n in range(count):
        top, bottom, left, right = height, 0, width, 0
        mass, down, across = 1e-12, 0.0, 0.0
        area, steps, half = 0, 0, contrast[n] / 2
        for y in range(height):
            for x in range(width):
                value = ink[n, y, x]
                if value > faint * contrast[n]:
                    top, bottom, left, right = min(top, y), y + 1, min(left, x), max(right, x + 1)
                    mass += value
                    down += value * (y + 0.5)
                    across += value * (x + 0.5)
                    if value > half:  # A stroke ends as often as it starts, so only starts are counted.
                        area += 1
                        steps += y == 0 or ink[n, y - 1, x] <= half
                        steps += x == 0 or ink[n, y, x - 1] <= half
        found[n, 0], found[n, 1], found[n, 2], found[n, 3] = min(top, bottom), bottom, min(left, right), right
        found[n, 4], found[n, 5], found[n, 6] = down / mass, across / mass, 4 / np.pi * area / max(steps, 1)
    return found
