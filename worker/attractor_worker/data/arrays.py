"""A data set's content, and its stored form."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy.typing as npt
import safetensors.numpy
import safetensors.torch

from attractor import checksums
from attractor.records.base import FORMAT
from attractor.records.dataset import DatasetRecord
from attractor_models.identities import pack_names as pack_names
from attractor_models.identities import unpack_names as unpack_names

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Arrays:
    """Rows as they were read: not scaled, NaN for a gap, a category as its index, a label as its index.

    x: (rows, features). y: (rows,) int64. names: of the rows' files, as `pack_names` has them. ids: from the
    identifier column, packed likewise or as int64. groups: a hash of each subject's name.
    times: the rank of each moment. targets: what each training row recalls, laid out as `x` is.
    weights: how much each row counts, which is positive.
    """

    x: Array
    y: Array | None = None
    test_x: Array | None = None
    test_y: Array | None = None
    names: Array | None = None
    test_names: Array | None = None
    ids: Array | None = None
    test_ids: Array | None = None
    groups: Array | None = None
    test_groups: Array | None = None
    times: Array | None = None
    targets: Array | None = None
    weights: Array | None = None
    test_weights: Array | None = None

    def save(self, path: Path, record: DatasetRecord | None = None) -> None:
        """With its record, the file is enough to enter the set in the catalogue again."""
        present = {name: array for name, array in vars(self).items() if array is not None}
        described = {"record": record.model_dump_json()} if record else {}
        safetensors.numpy.save_file(
            present, path, metadata={"format": str(FORMAT), **described, **checksums.UNSEALED}
        )
        checksums.seal(path)

    @classmethod
    def load(cls, path: Path) -> "Arrays":
        """Maps the file, so that a job that selects ten rows reads ten."""
        return cls(**{name: tensor.numpy() for name, tensor in safetensors.torch.load_file(path).items()})
