"""How many rows a `data` spec selects, as far as the data set's record tells."""

from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor.specs.base import Sizes, suggest
from attractor.specs.data import Data


def chosen_classes(record: DatasetRecord, data: Data) -> list[int]:
    """Positions in `record.classes`. Labels match by their text, so 3 and "3" are one."""
    if not record.classes and (data.classes or data.per_class):
        field = "classes" if data.classes else "per_class"
        raise InvalidInput(f"{record.name!r} has no labels. Leave this out.", field=field)
    positions = {str(label): position for position, label in enumerate(record.classes)}
    for label in data.classes or ():
        if str(label) not in positions:
            remedy = suggest(str(label), positions)
            raise InvalidInput(f"{record.name!r} has no class {label!r}. {remedy}", field="classes")
    return sorted({positions[str(label)] for label in data.classes or positions})


def held_out(rows: int, data: Data) -> int:
    """How many of the selected rows become test rows, in a set that has none."""
    if isinstance(data.test_rows, list):
        raise InvalidInput("This set has no test rows to index. Give a count to hold out.", field="test_rows")
    count = data.test_rows or max(1, round(rows / 5))
    if count >= rows:
        raise InvalidInput(
            f"Holding out {count} of the {rows} selected rows for testing leaves none to train on. "
            "Select more rows.",
            field="test_rows" if data.test_rows else "rows",
        )
    return count


def count_within(wanted: int | list[int] | None, total: int, matching: int, field: str) -> int:
    """Rows taken from a set of `total`, of which `matching` pass the filters."""
    if isinstance(wanted, list):
        if max(wanted) >= total:
            raise InvalidInput(f"Row {max(wanted)} does not exist. The last row is {total - 1}.", field=field)
        return len(wanted)
    if wanted and wanted > matching:
        raise InvalidInput(f"Only {matching:,} rows are there to choose from. Ask for fewer.", field=field)
    return wanted or matching


def value_bytes(record: DatasetRecord) -> float:
    """The stored bytes for each of a model's inputs. A column of categories gives several inputs."""
    bits = "".join(filter(str.isdigit, record.dtype)) or 8
    return int(bits) / 8 * record.features / record.width


def selected_sizes(record: DatasetRecord, data: Data, *, split: bool) -> Sizes:
    chosen = chosen_classes(record, data)
    counts = [min(record.counts[position], data.per_class or record.rows) for position in chosen]
    matching = sum(counts) if record.classes else record.rows
    rows = count_within(data.rows, record.rows, matching, "rows")
    exact = not isinstance(data.rows, list) and rows == matching
    if record.test_rows:
        test_rows = count_within(data.test_rows, record.test_rows, record.test_rows, "test_rows")
    elif split:
        test_rows = held_out(rows, data)
        counts = [count - round(count * test_rows / rows) for count in counts]
        rows -= test_rows
    else:
        test_rows = 0
    return Sizes(
        rows=rows,
        test_rows=test_rows,
        features=record.width,
        shape=record.shape,
        classes=[record.classes[position] for position in chosen],
        counts=counts if exact else None,
        value_bytes=value_bytes(record),
    )
