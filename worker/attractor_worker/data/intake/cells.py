"""Converts the text of a table's cells to numbers or to categories."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

import polars as pl

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor_models.preprocessing.columns import GAPS, NUMBER_GAPS
from attractor_worker.data.readers.base import Reader, Sheet, place

_GROUPS = {".": r"[, '’]", ",": r"[. '’]"}  # noqa: RUF001 - the Swiss write either apostrophe
# Only a mark that is not followed by exactly three digits, or that follows the other, must be decimal.
_SURELY = r"^[-+]?(\d*{0}(\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+([{1} ']\d{{3}})+){0}\d+)([eE][-+]?\d+)?$"
_SURELY_DECIMAL = {".": _SURELY.format(r"\.", ","), ",": _SURELY.format(",", ".")}
_EITHER = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_UNIT = re.compile(r"([$€£¥] ?)?[-+]?\d(?:[\d.,' ]*\d)?( ?[%€°]\w?| \D{1,8})?")
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)\b"
_QUALIFIED = r"^[<>≤≥~≈=]* ?\p{Sc}?[-+]?\d[\d,]*(\.\d+)?( ?(\*+|±.+|\+/-.+|[\pL%°\p{Sc}/]{1,5}))?$"
# A spreadsheet's guards against reformatting, and Python's way of printing an array or a scalar.
_WRAPPED = (
    r"""^(?:="([^"]*)"|'([^']*)|\[ *([^\],]*?) *\]|(?:np\.\w+|tensor|array)\(([^,)]*)(?:, \w+=.*)?\))$"""
)
_FORTRAN_POWER = r"^([-+]?\d*\.\d*)[dD]([-+]\d+)$"
_SAMPLED = 1000
_MOST_LEVELS = 15  # The most levels of an ordinal scale, such as `1 year`, `2 years` and so on.
_MOSTLY = 0.75  # A column with this share of numbers is numeric, and its other cells are errors.


def by_value(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Change each distinct value once, where they repeat as labels and categories do."""
    if len(column) < _SAMPLED or column.head(_SAMPLED).n_unique() > _SAMPLED / 2:
        return change(column)
    distinct = column.unique().drop_nulls()
    changed = change(distinct)
    if changed.equals(distinct, check_dtypes=True):
        return column
    return changed.gather(positions(column, distinct))


def positions(column: pl.Series, distinct: pl.Series) -> pl.Series:
    """Where each cell is among the column's distinct values. A gap stays one."""
    if column.dtype == pl.String:  # Three times as fast.
        return column.cast(pl.Enum(distinct)).to_physical()
    return column.replace_strict(distinct, range(len(distinct)), default=None)


def tidy(column: pl.Series) -> pl.Series:
    """Text without padding and with one spelling for each accent. An empty cell is null."""

    def change(text: pl.Series) -> pl.Series:
        return text.str.strip_chars().str.strip_chars("\0").str.normalize("NFC").replace("", None)

    return by_value(column.cast(pl.String), change)


def as_text(column: pl.Series) -> pl.Series:
    """A number that stands for a category has one spelling, whichever format it came in."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    return by_value(column, lambda values: tidy(values).str.replace(r"^(-?\d+)\.0$", "$1"))


class Cells:
    """Reads one sheet's columns, which share their marks for a gap and for decimals."""

    def __init__(self, sheet: Sheet, reader: Reader):
        self._sheet, self._name, self._reader = sheet, sheet.name, reader
        own = reader.options.missing
        self._own_gaps = reader.like.missing if own is None and reader.like else own

    def categories(self, column: pl.Series) -> pl.Series:
        return by_value(column, lambda values: self._without(as_text(values), GAPS))

    def labels(self, column: pl.Series) -> pl.Series:
        """`NA` may be North America. It is a gap among numbers, or if the table has it elsewhere too."""
        distinct, like = tidy(column.unique()).drop_nulls(), self._reader.like
        marks = set(distinct.filter(self._without(as_text(distinct), GAPS).is_null()))
        if like and like.classes:
            marks -= set(map(str, like.classes))
        elif marks and self._own_gaps is None:
            rest = distinct.filter(~distinct.is_in(list(marks)))
            if not len(rest) or rest.cast(pl.Float64, strict=False).has_nulls():
                classes = {mark for mark in marks if not self._marks_gaps(mark, besides=column.name)}
                if classes:
                    self._reader.warn(
                        f"The label {some(sorted(classes))} was taken for a class. If it marks rows without "
                        "a label, list it in `missing`. If it is a class, set `missing` to an empty text."
                    )
                marks -= classes
        return column.set(tidy(column).is_in(list(marks)).fill_null(False), None) if marks else column

    def _marks_gaps(self, mark: str, besides: str) -> bool:
        others = self._sheet.frame.drop(besides).select(pl.col(pl.String))
        return (mark == "NA" and self._sheet.has_na_numbers) or any((each == mark).any() for each in others)

    def moments(self, column: pl.Series) -> pl.Series:
        """Numbers if all are, and otherwise text, which may hold dates."""
        with suppress(InvalidInput):
            if not column.cast(pl.String).head(100).str.contains(r"\pL{3}|\..*\.").any():
                return self.numbers(column, required=True)  # type: ignore[return-value]
        return self.categories(column)

    def numbers(self, column: pl.Series, *, required: bool = False) -> pl.Series | None:
        """The column as numbers. It is None for a column of words, unless numbers are `required`."""
        if column.dtype == pl.Boolean:
            return column
        if column.dtype.is_numeric():
            column = column.cast(pl.Float64) if column.dtype == pl.Decimal else column
            if not self._own_gaps:
                return column
            gaps = pl.Series(self._own_gaps).cast(pl.Float64, strict=False)
            return column.set(column.cast(pl.Float64).is_in(gaps.implode()), None)
        if not required and len(column) > _SAMPLED and self._has_only_words(column):
            return None
        plain = column.cast(pl.Float64, strict=False)
        is_plain = plain.null_count() == column.null_count() and not self._own_gaps
        # Where the comma is the decimal mark, a point separates thousands.
        if is_plain and not (column.str.contains(".", literal=True).any() and self._mark(column) == ","):
            return plain
        text = self._without(tidy(column).str.normalize("NFKC"), NUMBER_GAPS)
        lowered = text.str.to_lowercase()
        if text.count() and lowered.drop_nulls().is_in(["true", "false"]).all():
            return lowered == "true"
        if not required and text.count() and not lowered.str.contains(r"\d|inf").any():
            return None
        values = self._parsed(text)
        faults = (values.is_null() & text.is_not_null()).arg_true()
        if not len(faults):
            return self.numbers(values)
        if not (required or _are_measurements(text, values)):
            return None
        remedy = "" if required else " If the column holds categories, list it in `categories`."
        raise InvalidInput(
            f"The column {column.name!r} of {self._name!r} holds numbers, but "
            f"{place(faults[0], self._sheet.lines)} has {some([text[faults[0]]])}. Correct it, or list it "
            f"in `missing` to make it a gap.{remedy}"
        )

    def _has_only_words(self, column: pl.Series) -> bool:
        """A quick look at a long column, which spares parsing it."""
        words = self._without(column.gather_every(len(column) // _SAMPLED), NUMBER_GAPS).drop_nulls()
        return len(words) > _SAMPLED / 10 and not words.str.contains(r"(?i)\d|^(true|false)$").any()

    def _without(self, text: pl.Series, usual: Iterable[str]) -> pl.Series:
        gaps = list(usual) if self._own_gaps is None else [gap.strip().lower() for gap in self._own_gaps]
        return text.set(text.str.to_lowercase().is_in(gaps).fill_null(False), None)

    def _parsed(self, text: pl.Series) -> pl.Series:
        if text.str.contains(r"[^0-9.,-]|-$").any():
            text = self._without_unit(self._signed(self._without_currency(_unwrapped(text))))
            text = text.str.replace(_FORTRAN_POWER, "${1}e${2}")
        mark = self._mark(text)
        in_threes = rf"^[-+]?\d{{1,3}}(,\d\d)*({_GROUPS[mark]}\d{{3}})+(\{mark}\d*)?$"
        grouped = text.str.contains(in_threes).fill_null(False)
        if grouped.any():
            self._reader.note(f"Thousands separators were removed in {self._name!r}.")
            text = text.str.replace_all(_GROUPS[mark], "").zip_with(grouped, text)
        values = text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
        guessed = mark == "," and not self._reader.options.decimal
        if guessed and (values.is_not_null() & text.str.contains(",")).any():
            self._reader.note(
                f"Commas in {self._name!r} were read as decimal marks. Set `decimal` if that is wrong."
            )
        return values

    def _without_currency(self, text: pl.Series) -> pl.Series:
        """A column's one currency, on either side of the sign. An account writes zero as `$ -`."""
        currencies = text.str.extract(f"({_CURRENCY})").drop_nulls().unique()
        if len(currencies) != 1:
            return text
        bare = text.str.replace(rf"\s*({_CURRENCY})\s*", "").str.replace(r"^[-\u2013]\?*$", "0")
        if bare.str.contains(r"^[-+(\u2212]*[\d.,' ]+[-)]?$").sum() < _MOSTLY * text.count():
            return text
        self._reader.note(f"The unit {currencies[0]!r} was taken off the column {text.name!r}.")
        return bare

    def _signed(self, text: pl.Series) -> pl.Series:
        """Writes a negative number with a leading minus sign, including `(9.2)` and `9.2-`."""
        text = text.str.replace(r"^[\u2212\u2013]", "-").str.replace("\N{MINUS SIGN}", "-")
        is_bracketed = r"^\( *([\d.,][\d.,' ]*%?) *\)$"
        if text.str.contains(is_bracketed).any():
            self._reader.note(f"Numbers in brackets in the column {text.name!r} were read as negative.")
        return text.str.replace(is_bracketed, "-$1").str.replace(r"^([\d.,]*[.,]\d+)-$", "-$1")

    def _without_unit(self, text: pl.Series) -> pl.Series:
        """A unit that every value has, as in `39.1 mm`, is not part of the number."""
        present = text.filter(text != "0")  # A zero needs no unit.
        found = _UNIT.fullmatch(present[0]) if len(present) else None
        before, after = (found[1] or "", found[2] or "") if found else ("", "")
        if not (before + after and (present.str.starts_with(before) & present.str.ends_with(after)).all()):
            return text
        self._reader.note(f"The unit {(before + after).strip()!r} was taken off the column {text.name!r}.")
        return text.str.strip_prefix(before).str.strip_suffix(after)

    def _mark(self, text: pl.Series) -> str:
        """The decimal mark: what this column shows, or else what the others do."""
        if self._reader.options.decimal:
            return self._reader.options.decimal
        if len(own := _shown_marks([text])) == 1:
            return own.pop()
        if not own and len(self._sheet_marks) == 1:
            return next(iter(self._sheet_marks))
        doubtful = text.filter(text.str.contains(_EITHER))
        if len(doubtful) and not self._sheet.decimal and not text.str.contains(r"\d,\d{3},\d").any():
            raise InvalidInput(
                f"In the column {text.name!r} of {self._name!r}, the comma of {doubtful[0]!r} may be a "
                "decimal mark or a thousands separator. Say which the decimal mark is: `,` or `.`.",
                field="decimal",
            )
        return self._sheet.decimal or "."

    @cached_property
    def _sheet_marks(self) -> set[str]:
        """The decimal marks that any column shows, or that it was already read with."""
        frame = self._sheet.frame
        marks = _shown_marks(map(tidy, frame.select(pl.col(pl.String))))
        if any(column.dtype.is_float() and (column % 1 > 0).any() for column in frame):
            marks.add(self._sheet.decimal or ".")
        return marks


def _unwrapped(text: pl.Series) -> pl.Series:
    """Unwraps `="1.5"` and `tensor(1.5)`.

    Whole numbers stay wrapped, since that is how codes are protected.
    """
    if not text.head(_SAMPLED).str.contains(_WRAPPED).any():
        return text
    bare = text.str.replace(_WRAPPED, "$1$2$3$4")
    return bare if bare.str.contains(r"^[-+]?\d+[.,]\d*([eE][-+]?\d+)?$").any() else text


def _are_measurements(text: pl.Series, values: pl.Series) -> bool:
    """Whether a column holds numbers, although some cells could not be read. `values` has the others.

    Categories such as `<5`, `5-10` and `3+` are few. Measurements are many, whatever stands among them.
    """
    if values.count() >= _MOSTLY * text.count():
        return True
    faults, numbers = text.filter(values.is_null()).drop_nulls(), values.drop_nulls().unique()
    is_varied = len(numbers) >= (4 if (numbers % 1 > 0).any() else 10)
    if is_varied and (faults.n_unique() <= 3 or faults.str.contains(r"^[<>≤≥~≈]").all()):
        return True
    distinct = text.drop_nulls().unique()
    qualified = distinct.filter(distinct.str.contains(_QUALIFIED))
    # A whole number with letters attached, such as `12A`, is more likely a code.
    measured = qualified.str.contains(r"\d\.\d|\d \D|[%\p{Sc}]")
    return measured.sum() >= max(_MOST_LEVELS, len(distinct) / 2)


def _shown_marks(columns: Iterable[pl.Series]) -> set[str]:
    return {
        mark for text in columns for mark, sure in _SURELY_DECIMAL.items() if text.str.contains(sure).any()
    }
