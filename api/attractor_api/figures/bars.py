from matplotlib.figure import Figure

from attractor.records.figure import Bars
from attractor_api.figures.colours import INK
from attractor_api.figures.style import drawable, first_of, nothing, number_axis, page
from attractor_api.figures.text import TEXT, fit, fit_apart, numbers

_ROW, _MOST = 24.0, 100
_FILL = "#5ba3d0"  # Light enough for an interval to show across it.


def draw(figure: Bars, width: float) -> Figure:
    """Bars lie on their side, so that long names stay level. They always start from zero."""
    count = min(len(figure.labels), len(figure.values), _MOST)
    if not count:
        return nothing(figure.title, width)
    values, rows = figure.values[:count], range(count)
    low, high = ((ends or [])[:count] for ends in (figure.low, figure.high))
    amounts = numbers(values)
    if len(max(amounts, key=len)) > 9:
        amounts = [numbers([value], 5)[0] for value in values]

    drawn = page(figure.title + first_of(count, len(figure.values), "bars"), count * _ROW + 34, width)
    axes = drawn.subplots()
    axes.barh(rows, drawable(values), height=0.62, color=_FILL)
    if len(low) == len(high) == count:
        axes.hlines(rows, drawable(low), drawable(high), color=INK, linewidth=1.2)
    axes.set(xlabel=fit(figure.value_label, 0.45 * width, TEXT), ylim=(count - 0.5, -0.5))
    axes.grid(axis="x")
    number_axis(axes.xaxis, [*values, *low, *high], most=int(width // 85))
    axes.set_yticks(rows, fit_apart(figure.labels[:count], 0.39 * width, lines=2))
    right = axes.secondary_yaxis("right")
    right.set_ticks(rows, amounts)
    right.set_frame_on(False)
    for side in axes, right:
        side.tick_params("y", length=0, pad=7, labelcolor=INK)
    return drawn
