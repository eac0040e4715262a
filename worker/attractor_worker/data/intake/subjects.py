"""The column that says whose each row is, such as a patient's number."""

import re
from itertools import islice

import numpy as np
import polars as pl

from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.identifiers import has_fractions, holds_dates, is_named_as_id, spaced
from attractor_worker.data.leaks import is_jumbled, labels_by_value

_SUBJECT = re.compile(
    r"(.* )?(patient|subject|subj|participant|proband|respondent|volunteer|donor|person|individual|user|"
    r"customer|client|student|employee|player|speaker|writer|author|household|animal|mouse|specimen)"
    r" ?(?P<suffix>id|no|nr|num|number|code|name|key|#)?|(?P<short>id|pid|uid|mrn|ptid|usubjid)"
)
_MANY = 10  # A column with fewer values is taken for categories, unless its name says otherwise.
_ALIKE = 0.5  # Rows are alike if their subject explains this share of what their class leaves unexplained.
_MEASURED = 20  # Columns on which that is judged.
_GLANCE = 2000  # Rows that clear most columns of a long table.


def find_subject(columns: dict[str, pl.Series], judged: list[str], labels: pl.Series | None) -> str | None:
    """Of the columns that seem to name a subject, the one with the largest groups.

    Any column can be chosen for its name, and those in `judged` also for their values.
    """
    subjects = {}
    for name, column in columns.items():
        if not (name in judged or _SUBJECT.fullmatch(spaced(name))):
            continue
        if column.dtype == pl.Boolean or has_fractions(column) or holds_dates(column):
            continue
        if _is_subject(column, columns, labels):
            subjects[name] = column.n_unique()
    return min(subjects, key=subjects.__getitem__, default=None)


def keeps_its_label(column: pl.Series, labels: pl.Series | None) -> bool:
    return _labels_by_value(column, labels) is not None


def _is_subject(column: pl.Series, columns: dict[str, pl.Series], labels: pl.Series | None) -> bool:
    name = _SUBJECT.fullmatch(spaced(column.name))
    is_id = is_named_as_id(column.name)
    if not (name or is_id) and (labels is None or _mixes_labels(column.head(_GLANCE), labels.head(_GLANCE))):
        return False
    distinct = column.drop_nulls().n_unique()
    if not 3 <= distinct < column.count():
        return False
    given = _labels_by_value(column, labels)
    if given is not None and len(given) == len(np.unique(given)):
        return False  # It is the label again, under other names.
    if name and (name["suffix"] or name["short"]):
        return True
    if name and not name[1]:
        # A `subject` may be maths or art, and an `animal` a cat or a dog. Codes have digits.
        is_coded = column.dtype != pl.String or column.drop_nulls().head(100).str.contains(r"\d").all()
        return is_coded or distinct >= 2 * _MANY or given is not None
    if distinct < _MANY:
        return False
    if is_id and (given is not None or distinct >= len(column) / 4):
        return True
    is_suspect = given is not None and (column.dtype == pl.String or is_jumbled(given))
    return (is_id or is_suspect) and _are_alike(column, columns, labels)


def _mixes_labels(column: pl.Series, labels: pl.Series) -> bool:
    """Whether one value often has several labels, or there are too few values for subjects."""
    pairs = pl.DataFrame({"value": column, "label": labels}).n_unique()
    distinct = column.n_unique()
    return pairs - distinct > 0.1 * distinct or (distinct < _MANY and len(column) < _GLANCE)


def _codes(column: pl.Series) -> Array:
    """From 1 in the order of the values, and 0 for a gap."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _labels_by_value(column: pl.Series, labels: pl.Series | None) -> Array | None:
    if labels is None:
        return None
    known = column.is_not_null() & labels.is_not_null()
    return (
        labels_by_value(_codes(column.filter(known)), _codes(labels.filter(known))) if known.any() else None
    )


def _are_alike(column: pl.Series, columns: dict[str, pl.Series], labels: pl.Series | None) -> bool:
    """Whether rows of one value resemble each other in the other columns, more than rows of one class do."""
    classes = np.zeros(len(column), np.int64) if labels is None else _codes(labels)
    subjects = np.unique(_codes(column) * (classes.max() + 1) + classes, return_inverse=True)[1]

    def variance_within(groups: Array, values: Array) -> float:
        counts = np.bincount(groups)
        means = np.bincount(groups, values) / np.maximum(counts, 1)
        return float(np.square(values - means[groups]).sum() / max(len(values) - np.count_nonzero(counts), 1))

    others = (_codes(other) for name, other in columns.items() if name != column.name)
    shares = [
        1 - variance_within(subjects, values) / in_class
        for values in islice(others, _MEASURED)
        if (in_class := variance_within(classes, values))
    ]
    return bool(shares and np.median(shares) > _ALIKE)
