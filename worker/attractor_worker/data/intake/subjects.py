"""Finds the column that names each row's subject, such as a patient's number."""

import re
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from attractor.display.words import counted
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.cells import positions
from attractor_worker.data.intake.identifiers import has_fractions, holds_dates, is_named_as_id, spaced
from attractor_worker.data.leaks import NOTICEABLE, is_jumbled, label_agreement, labels_by_value
from attractor_worker.data.readers.base import Reader

_SUBJECT = re.compile(
    r"(?P<prefix>.* )?((?P<sure>patient|subject|subj|participant|proband|respondent|volunteer|donor|speaker|"
    r"writer)|person|individual|user|customer|client|student|employee|player|author|household|animal|mouse|"
    r"rat|specimen) ?(?P<suffix>id|no|nr|num|number|code|name|key|#)?|(?P<short>id|pid|uid|mrn|ptid|usubjid)"
)
_MANY = 10  # A column with fewer values is taken for categories, unless its name says otherwise.
_AGREEMENT = 0.6  # How often two rows of a subject must share their label, where 0 is chance and 1 is always.
_ALIKE = 0.3  # Rows are alike if their variance within a subject is this share below that within a pair.
_SMOOTH = 0.1  # A column that varies this little within such a pair only follows the subjects' numbers.
_MEASURED = 20  # The number of columns on which that is judged.
_GLANCE = 2000  # A first look at this many rows rules out most columns of a long table.


class Subject(NamedTuple):
    name: str
    is_guessed: bool  # Only its values suggest it, and not its name.


def find_subject(
    columns: dict[str, pl.Series], judged: list[str], labels: pl.Series | None
) -> Subject | None:
    """Of the columns that seem to name a subject, the one with the largest groups.

    Any column can be chosen for its name, and those in `judged` also for their values.
    """
    found = []
    for name, column in columns.items():
        if not (name in judged or could_name_subjects(name)):
            continue
        if column.dtype == pl.Boolean or has_fractions(column) or holds_dates(column):
            continue
        is_named = could_name_subjects(name) or name == "0"  # That is a nameless index.
        column = filled_down(column) if is_named else column
        if is_named and _is_named_subject(column, columns, labels):
            found.append((False, column.n_unique(), name))
        elif labels is not None and _behaves_as_subject(column, columns, labels):
            found.append((True, column.n_unique(), name))
    return Subject(min(found)[2], min(found)[0]) if found else None


def could_name_subjects(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(spaced(name))) or is_named_as_id(name)


def keeps_its_label(column: pl.Series, labels: pl.Series | None) -> bool:
    return labels is not None and _agreement(filled_down(column), labels) >= _AGREEMENT


def filled_down(column: pl.Series) -> pl.Series:
    """Merged cells and pandas write a subject only on its first row, and leave the cells below it empty."""
    written = column.count()
    is_first_only = 3 <= written <= 2 / 3 * len(column) and column[0] is not None
    return column.forward_fill() if is_first_only and column.drop_nulls().n_unique() == written else column


def as_groups(text: pl.Series, reader: Reader, *, is_guessed: bool = False) -> pl.Series:
    """Each row's subject, with a note on what follows from it."""
    groups, name = filled_down(text), repr(text.name)
    if reader.like:
        return groups
    if groups.null_count() < text.null_count():
        reader.note(f"An empty cell of the column {name} was taken to repeat the one above it.")
    elif groups.null_count() >= NOTICEABLE * len(groups):
        reader.warn(
            f"The column {name} is empty in {counted(groups.null_count(), 'row')}. Each counts as a subject "
            "of its own, so the scores are too optimistic if some of them belong together."
        )
    subjects = counted(groups.drop_nulls().n_unique(), "subject")
    use = (
        "The rows of one subject stay together in every split and fold. The column is not a feature unless "
        "you list it in `keep`."
    )
    if is_guessed:
        reader.warn(
            f"The column {name} was taken to name {subjects}, since rows with one value are alike and share "
            f"their label. {use} Set `groups` to that column if this is right, and to `none` if it is not."
        )
    else:
        reader.note(
            f"The column {name} names {subjects}. {use} Set `groups` to another column, or to `none`, if "
            "that is wrong."
        )
    return groups


def group_numbers(groups: pl.Series) -> Array:
    """A hash of each row's subject, which is the same in any file. A row without one is negative."""
    distinct = groups.drop_nulls().unique()
    hashes = [int.from_bytes(blake2b(name.encode(), digest_size=7).digest()) for name in distinct]
    numbers = pl.Series(hashes, dtype=pl.Int64).gather(positions(groups, distinct)).fill_null(-1).to_numpy()
    return np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers)


def _is_named_subject(column: pl.Series, columns: dict[str, pl.Series], labels: pl.Series | None) -> bool:
    distinct, spelling = column.drop_nulls().n_unique(), spaced(column.name)
    if not 3 <= distinct < column.count():
        return False
    given = None if labels is None else labels_by_value(*_paired(column, labels))
    if given is not None and len(given) == len(np.unique(given)):
        return False  # It is the label again, under other names.
    if (name := _SUBJECT.fullmatch(spelling)) and (name["suffix"] or name["short"]):
        return True
    if name and not name["prefix"]:
        # A `subject` may be maths or art, and a `household` may be its size.
        if column.dtype == pl.String:
            is_coded = given is not None or column.drop_nulls().head(100).str.contains(r"\d").all()
        else:
            is_coded = bool(name["sure"])
        if is_coded or distinct >= 2 * _MANY:
            return True
    if distinct < _MANY:
        return False
    has_small_groups = given is not None or distinct >= len(column) / 4
    return (spelling.endswith(" id") and has_small_groups) or _are_alike(column, columns, labels)


def _behaves_as_subject(column: pl.Series, columns: dict[str, pl.Series], labels: pl.Series) -> bool:
    if _agreement(column.head(_GLANCE), labels.head(_GLANCE)) < _AGREEMENT / 2:
        return False
    distinct = column.drop_nulls().n_unique()
    if distinct < _MANY or _agreement(column, labels) < _AGREEMENT:
        return False
    # A category with few values may well go with the label, and with the other columns too.
    given = labels_by_value(*_paired(column, labels))
    if distinct < 2 * _MANY and (given is None or not (column.dtype == pl.String or is_jumbled(given))):
        return False
    is_the_label = given is not None and len(given) == len(np.unique(given))
    return not is_the_label and 2 * distinct <= len(column) and _are_alike(column, columns, labels)


def _codes(column: pl.Series) -> Array:
    """Numbers the distinct values from 1 in their order, and gives a gap 0."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _paired(column: pl.Series, labels: pl.Series) -> tuple[Array, Array]:
    known = column.is_not_null() & labels.is_not_null()
    return _codes(column.filter(known)), _codes(labels.filter(known))


def _agreement(column: pl.Series, labels: pl.Series) -> float:
    return label_agreement(*_paired(column, labels))


def _are_alike(column: pl.Series, columns: dict[str, pl.Series], labels: pl.Series | None) -> bool:
    """Whether rows of one value resemble each other in the other columns, more than those of the next value.

    Rows of one age are alike too, but so are those a year older. Subjects 7 and 8 have nothing in common.
    """
    codes, classes = _codes(column), np.zeros(len(column), np.int64) if labels is None else _codes(labels)
    subjects = np.unique(classes * (codes.max() + 1) + codes, return_inverse=True)[1]

    def variance_within(groups: Array, values: Array) -> float:
        counts = np.bincount(groups)
        means = np.bincount(groups, values) / np.maximum(counts, 1)
        return float(np.square(values - means[groups]).sum() / max(len(values) - np.count_nonzero(counts), 1))

    others = (_codes(other) for name, other in columns.items() if name != column.name)
    shares = [
        1 - variance_within(subjects, values) / in_pair
        for values in islice(others, _MEASURED)
        if (in_pair := variance_within(subjects // 2, values)) > _SMOOTH * variance_within(classes, values)
    ]
    return bool(shares and np.median(shares) > _ALIKE)
