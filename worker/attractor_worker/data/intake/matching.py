"""Which of a new table's columns is which of the training rows'."""

from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor_worker.data.intake.columns import find_column
from attractor_worker.data.readers.base import Reader, Sheet, counted, some
from attractor_worker.data.readers.header import name_key


def match_columns(sheet: Sheet, like: DatasetRecord, reader: Reader) -> dict[str, str] | None:
    """For each column of the layout that the sheet has, its name there. None if only counting can tell."""
    wanted = [column.name for column in like.columns or ()]
    if wanted and sheet.header and like.header:
        return _by_name(sheet, like, wanted, reader)
    return _by_position(sheet, like, wanted, reader)


def _by_name(sheet: Sheet, like: DatasetRecord, wanted: list[str], reader: Reader) -> dict[str, str] | None:
    given = sheet.frame.columns
    keys, present = {name_key(name): name for name in given}, set(given)
    found = {
        name: name if name in present else keys.get(name_key(name)) for name in [*wanted, *like.left_out]
    }
    if missing := [name for name in wanted if not found[name]]:
        if like.shape and missing == wanted:  # Pixels go by many names.
            return None
        what, them = ("columns", "them") if missing[1:] else ("column", "it")
        raise InvalidInput(
            f"{sheet.name!r} lacks the {what} {some(missing)}, which {like.name!r} has. "
            f"Add {them}; empty cells are filled in. It has {some(given, 12)}."
        )
    if extra := sorted(present - {*found.values(), *sheet.index}):
        reader.note(
            f"Ignored the columns {some(extra)} of {sheet.name!r}, which {like.name!r} does not have."
        )
    return {name: own for name, own in found.items() if own}


def _by_position(
    sheet: Sheet, like: DatasetRecord, wanted: list[str], reader: Reader
) -> dict[str, str] | None:
    """The columns are all of the training file's, or all but its label, or only those that were kept."""
    dropped = {find_column(name, sheet.frame.columns, sheet.name, "drop") for name in reader.options.drop}
    given = [name for name in sheet.frame.columns if name not in dropped and name not in sheet.index]
    places = range(like.features + len(like.left_out))
    left_out = {at: name for name, at in like.left_out.items()}
    kept = wanted or [str(at) for at in places if at not in left_out]
    in_turn = iter(kept)
    every = [left_out.get(at) or next(in_turn) for at in places]
    for names in (every, [name for name in every if name != like.label], kept):
        if len(names) == len(given):
            if like.header:
                reader.note(
                    f"{sheet.name!r} names no columns, so they were taken in the order {some(names)}."
                )
            return dict(zip(names, given, strict=True))
    if wanted and not like.shape:
        raise InvalidInput(
            f"{sheet.name!r} has {counted(len(given), 'column')}, where {like.name!r} has these "
            f"{len(wanted):,}: {some(wanted, 12)}. Give just those, or add a header."
        )
    return None
