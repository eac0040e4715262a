from attractor.records.figure import Bars
from attractor_api.figures.colours import INK
from attractor_api.figures.sheet import MARGIN, WIDTH, Sheet, fit, nothing, widest
from attractor_api.figures.ticks import numbers, scale

_ROW, _MOST = 24.0, 100
_FILL = "#5ba3d0"  # Light enough for an interval to show across it.


def draw(figure: Bars) -> Sheet:
    """Bars lie on their side, so that long names stay level. They always start from zero."""
    count = min(len(figure.labels), len(figure.values), _MOST)
    if not count:
        return nothing(figure.title)
    values, rows = figure.values[:count], range(count)
    low, high = ((ends or [])[:count] for ends in (figure.low, figure.high))
    labels, amounts = [fit(label, 170, lines=2) for label in figure.labels[:count]], numbers(values)
    if len(max(amounts, key=len)) > 9:
        amounts = [numbers([value], 5)[0] for value in values]
    left, height = MARGIN + widest(labels) + 8, count * _ROW
    width = WIDTH - left - widest(amounts) - 10 - MARGIN
    across = scale([0, *values, *low, *high], most=5)

    part = f" (the first {count} of {len(figure.values):,})" if count == _MOST < len(figure.values) else ""
    sheet = Sheet(figure.title + part, height + 34)
    sheet.name_axes(left, height + 27, width, height, figure.value_label, "")
    axes = sheet.axes(left, 0, width, height)
    axes.set_xticks(across.ticks, across.labels)
    axes.set(xlim=(across.low if min(values + low) < 0 else 0, across.high), ylim=(count - 0.5, -0.5))
    axes.set_yticks([])
    axes.grid(axis="x")
    axes.barh(rows, values, height=0.62, color=_FILL)
    if len(low) == len(high) == count:
        axes.hlines(rows, low, high, color=INK, linewidth=1.2)
    for row in rows:
        sheet.write(left - 6, (row + 0.5) * _ROW, labels[row], ha="right")
        sheet.write(WIDTH - MARGIN, (row + 0.5) * _ROW, amounts[row], ha="right")
    return sheet
