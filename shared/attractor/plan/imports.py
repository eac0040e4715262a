"""The limits on what is read from an upload, and what can be refused before reading."""

from attractor import machine
from attractor.errors import InvalidInput, TooLarge
from attractor.plan.builtin import RESERVED_NAMES
from attractor.plan.lookup import Lookup
from attractor.plan.work import IDLE_BYTES, Work
from attractor.specs.imports import Import, Upload

MOST_FILES = 2_000_000
MOST_ROWS = 100_000_000
MOST_COLUMNS = 50_000  # The limit for a table.
MOST_FEATURES = 2**22  # The limit for an array, an image as it is stored, or LIBSVM text.
MOST_CLASSES = 100_000
MOST_BYTES = 16 * 2**30  # The limit on the unpacked size, and on the stored size.
# Real data is seldom packed tighter than this, so a bomb is refused long before it reaches MOST_BYTES.
MOST_PACKING, ANY_PACKING_BYTES = 200, 2**29
TABLE_COPIES = 2.5  # A table is held as it was parsed, as numbers, and as one array.
# The peak of reading a file, for each of its bytes.
_READING_BYTES = {"csv": 4.0, "tsv": 4.0, "parquet": 6.0, "xlsx": 12.0}


def within(count: int, most: int, what: str, name: str, remedy: str = "Split it, or leave some out.") -> None:
    if count > most:
        raise TooLarge(f"{name!r} has {count:,} {what}, and the limit is {most:,}. {remedy}")


def check_bytes(count: int, what: str, name: str, copies: float = 1.2) -> None:
    """Checks the size for a reader that holds this many `copies` at its peak, against the worker's memory."""
    within(count, MOST_BYTES, what, name)
    room = int((machine.memory() - IDLE_BYTES) / copies)
    within(
        count,
        room,
        what,
        name,
        "More would not fit in the worker's memory. Split it, or use a larger worker.",
    )


def check_size(rows: int, features: int, itemsize: int, name: str, copies: float = 1.2) -> None:
    within(rows, MOST_ROWS, "rows", name)
    within(features, MOST_FEATURES, "values in a row", name, "Use fewer.")
    check_bytes(rows * features * itemsize, "bytes of values", name, copies)


def most_unpacked(packed: int) -> int:
    return min(MOST_BYTES, max(ANY_PACKING_BYTES, MOST_PACKING * packed))


def plan(spec: Import, lookup: Lookup) -> Work:
    """Every import takes the quick lane, so that none waits behind an hour of training."""
    if spec.makes != "copy" and "file" not in spec.uploads:
        raise InvalidInput("Send a file in this field of the form.", field="file")
    if "test_labels" in spec.uploads and "test" not in spec.uploads:
        raise InvalidInput("These need the test rows too, in `test`.", field="test_labels")
    if spec.makes == "dataset" and spec.name in RESERVED_NAMES:
        raise InvalidInput(f"A built-in set is called {spec.name!r}. Choose another name.", field="name")
    return Work(footprint=sum(map(_footprint, spec.uploads.values())), gpu=False)


def _footprint(upload: Upload) -> float:
    """From the file's size and its ending. The readers check again when they know what it holds."""
    return upload.size * _READING_BYTES.get(upload.name.rpartition(".")[2].lower(), 1.2)
