from dataclasses import replace

import numpy as np

from attractor.records.figure import Bars
from attractor_api.figures.colours import INK
from attractor_api.figures.sheet import MARGIN, WIDTH, Sheet, fit, nothing, widest
from attractor_api.figures.ticks import numbers, scale

_ROW, _BAR, _MOST = 24.0, 15.0, 100
_FILL = "#5ba3d0"  # Light enough for an interval to show across it.


def draw(figure: Bars) -> Sheet:
    """Bars lie on their side, so that long names stay level. They always start from zero."""
    count = min(len(figure.labels), len(figure.values), _MOST)
    if not count:
        return nothing(figure.title)
    values = figure.values[:count]
    low, high = ((ends or [])[:count] for ends in (figure.low, figure.high))
    labels, amounts = [fit(label, 170, lines=2) for label in figure.labels[:count]], numbers(values)
    if len(max(amounts, key=len)) > 9:
        amounts = [numbers([value], 5)[0] for value in values]
    left, height = MARGIN + widest(labels) + 8, count * _ROW
    width = WIDTH - left - widest(amounts) - 10 - MARGIN
    across = scale([0, *values, *low, *high], most=5)
    if min(values + low) >= 0:
        across = replace(across, low=0)

    part = f" (the first {count} of {len(figure.values):,})" if count == _MOST < len(figure.values) else ""
    sheet = Sheet(figure.title + part, height + 34)
    sheet.name_axes(left, height + 27, width, height, figure.value_label, "")
    sheet.axis_across(left, width, height, across)
    middles = (np.arange(count) + 0.5) * _ROW
    zero, *ends = left + width * across.share([0, *values])
    for middle, end, label, amount in zip(middles, ends, labels, amounts, strict=True):
        sheet.block(zero, middle - _BAR / 2, end - zero, _BAR, _FILL)
        sheet.write(left - 6, middle, label, ha="right")
        sheet.write(WIDTH - MARGIN, middle, amount, ha="right")
    if len(low) == len(high) == count:
        starts, stops = left + width * across.share([low, high])
        sheet.strokes(starts, middles, stops, middles, color=INK, linewidth=1.2)
    return sheet
