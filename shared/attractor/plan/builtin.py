"""The data sets that need no upload, as the catalogue describes them."""

from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data

_CLOTHES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def _images(name: str, side: int, ink: int, counts: list[int], test_rows: int, note: str) -> DatasetRecord:
    return DatasetRecord(
        id=name,
        name=name,
        rows=sum(counts),
        test_rows=test_rows,
        features=side * side,
        shape=(side, side),
        classes=list(range(10)),
        counts=counts,
        scale=(0, ink),
        dtype="uint8",
        notes=[note],
    )


BUILTIN = {
    record.name: record
    for record in [
        _images(
            "digits",
            8,
            16,
            [178, 182, 177, 183, 181, 182, 181, 179, 174, 180],
            0,
            "Handwritten digits by Alpaydin and Kaynak (UCI), as scikit-learn ships them.",
        ),
        _images(
            "mnist",
            28,
            255,
            [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949],
            10_000,
            "Handwritten digits by LeCun, Cortes and Burges.",
        ),
        _images(
            "fashion-mnist",
            28,
            255,
            [6000] * 10,
            10_000,
            f"Clothes by Xiao, Rasul and Vollgraf. The labels 0 to 9 are: {', '.join(_CLOTHES)}.",
        ),
    ]
}
RESERVED_NAMES = frozenset({*BUILTIN, "random"})


def random_record(data: Data) -> DatasetRecord:
    """Independent fair patterns of -1 and +1, drawn from the job's seed."""
    assert isinstance(data.rows, int) and data.features
    return DatasetRecord(
        id="random", name="random", rows=data.rows, features=data.features, scale=(-1, 1), dtype="int8"
    )
