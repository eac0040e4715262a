import itertools
import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from attractor.records.figure import HeatMap
from attractor_api.figures.colours import INK, SIGNED, UNSIGNED
from attractor_api.figures.style import WIDTH, drawable, nothing, number_axis, page
from attractor_api.figures.text import SMALL, TEXT, fit, numbers, widest

_LARGEST_CELL, _TALLEST, _LINE = 46.0, 300.0, 12.0
_BESIDE = 120.0  # For the margins, the name of the rows and the colour bar.
_MOST_WRITTEN = 400
_ABSENT = "#d9d4c7"


def draw(figure: HeatMap) -> Figure:
    values = np.array(list(itertools.zip_longest(*figure.values)), dtype=float).T  # None becomes NaN.
    if np.isnan(values).all():
        return nothing(figure.title)
    count_down, count_across = values.shape
    rows = _names(figure.rows, count_down, int(_TALLEST / _LINE))
    cell_width = min(_LARGEST_CELL, (WIDTH - _BESIDE - widest(rows.values())) / count_across)
    cell_height = min(max(cell_width, _LINE), _TALLEST / count_down)
    width, height = cell_width * count_across, cell_height * count_down
    columns = _names(figure.columns, count_across, int(width / _LINE))
    upright = widest(columns.values()) > width / len(columns) - 3
    below, key_height = 22 + (widest(columns.values()) if upright else _LINE), max(height, 90)

    used = _BESIDE + widest(rows.values()) + width
    drawn = page(figure.title, max(height + below, key_height), used=used)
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


def _names(given: list[str], count: int, room: int) -> dict[int, str]:
    """Evenly spread names, as many as there is room for. Lines without a name are numbered."""
    chosen = range(0, count, math.ceil(count / max(room, 1)))
    return {line: fit(given[line], 90) if line < len(given) else str(line) for line in chosen}
