import itertools
import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from attractor.records.figure import HeatMap
from attractor_api.figures.colours import INK, SIGNED, UNSIGNED
from attractor_api.figures.style import drawable, nothing, number_axis, page
from attractor_api.figures.text import SMALL, TEXT, fit, fit_apart, numbers, widest

_LARGEST_CELL, _TALLEST, _LINE = 46.0, 372.0, 12.0
_BESIDE = 112.0  # For the margins, the name of the rows and the colour bar.
_MOST_WRITTEN = 400
_ABSENT = "#d9d4c7"


def draw(figure: HeatMap, whole: float) -> Figure:
    values = np.array(list(itertools.zip_longest(*figure.values)), dtype=float).T  # None becomes NaN.
    if np.isnan(values).all():
        return nothing(figure.title, whole)
    count_down, count_across = values.shape
    rows = _names(figure.rows, count_down, int(_TALLEST / _LINE), whole / 4.5)
    cell_width = min(_LARGEST_CELL, (whole - _BESIDE - widest(rows.values())) / count_across)
    cell_height = min(max(cell_width, _LINE), _TALLEST / count_down)
    width, height = cell_width * count_across, cell_height * count_down
    columns = _names(figure.columns, count_across, int(width / _LINE), 90)
    upright = widest(columns.values()) > width / len(columns) - 3
    below, key_height = 22 + (widest(columns.values()) if upright else _LINE), max(height, 90)

    used = _BESIDE + widest(rows.values()) + width
    is_thinned = len(rows) < len(figure.rows) or len(columns) < len(figure.columns)
    title = figure.title + " (there is room for only some of the names)" * is_thinned
    drawn = page(title, max(height + below, key_height), whole, used)
    axes, beside = drawn.subplots(1, 2, width_ratios=[width, 9])
    colours = matplotlib.colormaps[SIGNED if figure.signed else UNSIGNED].with_extremes(bad=_ABSENT)
    scale = matplotlib.colors.CenteredNorm() if figure.signed else None
    image = axes.imshow(drawable(values), colours, scale, interpolation="none", aspect="auto")
    axes.set(xlabel=fit(figure.x_label, max(width, 200), TEXT), ylabel=fit(figure.y_label, key_height, TEXT))
    axes.set(frame_on=False, box_aspect=height / width if height < key_height else None, anchor="N")
    axes.set_yticks(list(rows), rows.values())
    axes.set_xticks(list(columns), columns.values(), rotation=90 * upright)
    axes.tick_params(length=0, pad=5, labelcolor=INK)

    drawn.colorbar(image, beside, label=fit(figure.value_label, key_height, TEXT))
    beside.set_frame_on(False)
    number_axis(beside.yaxis, values[~np.isnan(values)], most=5)

    cells = np.argwhere(~np.isnan(values)).tolist() if values.size <= _MOST_WRITTEN else []
    amounts = [numbers([values[row, column]])[0] for row, column in cells]
    size = min(SMALL, SMALL * (cell_width - 3) / max(widest(amounts), 1), cell_height - 2)
    dark = image.to_rgba(drawable(values))[..., :3] @ (0.3, 0.59, 0.11) < 0.5
    for (row, column), amount in zip(cells, amounts, strict=True) if size >= 6 else ():
        colour = "white" if dark[row, column] else INK
        axes.text(column, row, amount, size=size, ha="center", va="center", color=colour, in_layout=False)
    return drawn


def _names(given: list[str], count: int, room: int, width: float) -> dict[int, str]:
    """Evenly spread names, as many as there is room for. Lines without a name are numbered."""
    chosen = range(0, count, math.ceil(count / max(room, 1)))
    names = [given[line] if line < len(given) else str(line) for line in chosen]
    return dict(zip(chosen, fit_apart(names, width), strict=True))
