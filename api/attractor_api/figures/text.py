"""Labels and numbers, made short enough for their place. Widths are in points."""

import os.path
import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

TITLE, TEXT, SMALL = 11.5, 9.5, 9.0
_NOT_PRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@lru_cache(maxsize=4096)
def _width(line: str, size: float) -> float:
    return float(text_to_path.get_text_width_height_descent(line, FontProperties(size=size), False)[0])


def widest(texts: Iterable[str], size: float = SMALL) -> float:
    return max((_width(line, size) for text in texts for line in text.splitlines()), default=0.0)


def depth(text: str, size: float = SMALL) -> float:
    return len(text.splitlines()) * size * 1.35


def fit(text: str, width: float, size: float = SMALL, lines: int = 1) -> str:
    """Text broken into at most so many lines of that width, with an ellipsis for what is left over."""
    text = _NOT_PRINTABLE.sub(" ", text[:400])
    if (whole := _width(text, size)) <= width:
        return text
    for letters in range(int(len(text) * width / whole) + 1, 1, -1):
        broken = textwrap.wrap(text, letters)
        if len(broken) > lines:
            broken[lines - 1 :] = [" ".join(broken[lines - 1 :])[: letters - 1] + "…"]
        if widest(broken, size) <= width:
            return "\n".join(broken)
    return "…"


def fit_apart(texts: Sequence[str], width: float, size: float = SMALL, lines: int = 1) -> list[str]:
    """As `fit`, but texts that differ still do: those that would be cut alike lose their common start."""
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        alike.setdefault(fit(text, width, size, lines), []).append(text)
    fitted = {group[0]: short for short, group in alike.items()}
    for group in alike.values():
        if len(group) == 1:
            continue
        common = os.path.commonprefix(group)  # noqa: RUF071 - these are not paths
        start = len(re.sub(r"[^\W_]{1,6}$", "", common))  # A short word stays whole.
        ends = [fit(f"…{text[start:]}", width, size, lines) for text in group]
        if len(set(ends)) < len(ends):
            ends = [
                fit(f"({at}) {text[len(common) :]}", width, size, lines) for at, text in enumerate(group, 1)
            ]
        fitted |= dict(zip(group, ends, strict=True))
    return [fitted[text] for text in texts]


def numbers(values: Sequence[float], digits: int = 3) -> list[str]:
    """The values with as few digits as tell them apart, and at least so many."""
    while digits < 15 and len({_number(value, digits) for value in values}) < len(set(values)):
        digits += 1
    return [_number(value + 0.0, digits) for value in values]


def _number(value: float, digits: int) -> str:
    if 10**digits <= abs(value) + 0.5 < 1e7:
        text = f"{value:,.0f}"
    else:
        text = f"{value:,.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return text.replace("-", "\N{MINUS SIGN}")
