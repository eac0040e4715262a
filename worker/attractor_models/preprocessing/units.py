"""Warns of new rows in other units than the training rows, which would silently get wrong answers."""

import math

import numpy as np

from attractor.display.words import counted, some
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.layout import value_range
from attractor_models.run import Array

_SAMPLED = 1000
_NAMED = 3  # Columns that get a warning of their own.
_OUTSIDE = 0.5  # Of the training range's width.
_FEW = 40  # Rows. The range of fewer says less about where new values fall, so its margin grows.
_SHRUNK = 50


def check_units(block: Examples, coder: Coder, log: Log, training_rows: int) -> None:
    record = coder.record
    if record.scale:
        (low, high), (least, most) = value_range(block.x), sorted(record.scale)
        margin = max(most - least, (record.white or 255) * block.pictures)
        if low < least - margin or high > most + margin:
            log.warn(
                f"The values run from {low:g} to {high:g}, and the model's from {least:g} to {most:g}. "
                "Give their own range in `scale`, or a factor in `multiply`."
            )
        return
    numbers = coder.category < 0
    x = block.x[:: -(-len(block.x) // _SAMPLED), coder.source[numbers]].astype(np.float64)
    count = (~np.isnan(x)).sum(0)
    typical = np.sort(x, 0)[np.maximum(count - 1, 0) // 2, np.arange(len(count))]  # The median, gaps aside.
    mean, start, span = coder.fill[numbers], coder.low[numbers], coder.span[numbers]
    margins = _OUTSIDE * max(1, _FEW / max(training_rows, 1)) * span
    outside = (typical < start - margins) | (typical > start + span + margins)
    # Kilograms for grams may lie just below the range, or inside one that starts at zero.
    largest = np.fmax.reduce(np.abs(x))
    shrunk = (largest > 0) & (largest * _SHRUNK < np.abs(mean)) & ((count >= 5) | (2 * largest < start))
    suspects = np.flatnonzero(outside | shrunk)
    names = [record.columns[at].name if record.columns else str(at) for at in coder.source[numbers][suspects]]
    for at, name in zip(suspects[:_NAMED], names, strict=False):
        factor = _factor(mean[at], typical[at])
        log.warn(
            f"The column {name!r} is about {typical[at]:.4g} here, and was {start[at]:.4g} to "
            f"{start[at] + span[at]:.4g} in training, so the answers are not to be trusted. If it is in "
            f"other units, set `multiply`, as in {name}={factor}."
        )
    if names[_NAMED:]:
        log.warn(f"The columns {some(names[_NAMED:])} are also far from their training values.")


def _factor(mean: float, typical: float) -> str:
    """The power of ten that would mend it, if one would."""
    power = math.log10(mean / typical) if mean * typical > 0 else 0
    return f"{10.0 ** round(power):g}" if round(power) and abs(power - round(power)) < 0.25 else "FACTOR"


def note_gaps(x: Array, coder: Coder, log: Log) -> None:
    """Says how the coder will fill the gaps in rows to predict or encode."""
    if x.dtype.kind != "f" or not (gaps := int(np.isnan(x).sum())):
        return
    if coder.record.scale and not coder.fill.any():
        log.warn(f"{counted(gaps, 'gap')} had to be set to 0, since the model has no means. Train it again.")
    else:
        log.note(f"Imputed {counted(gaps, 'gap')} with the means of the model's training rows.")
