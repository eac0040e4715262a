"""Data sets: `lab.datasets`."""

import builtins
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr

from attractor.client.job import Job
from attractor.client.transport import Transport, segment
from attractor.client.upload import finish, upload
from attractor.errors import Conflict, NotFound
from attractor.records.dataset import DatasetRecord

if TYPE_CHECKING:
    import numpy.typing as npt

    from attractor.client import Client

_PATH = "/v1/datasets"
_ROLES = {"x": "file", "y": "labels", "test_x": "test", "test_y": "test_labels", "targets": "targets"}


class Dataset(DatasetRecord):
    _transport: Transport = PrivateAttr()

    @classmethod
    def of(cls, transport: Transport, record: dict[str, Any]) -> Self:
        dataset = cls.model_validate(record)
        dataset._transport = transport
        return dataset

    def arrays(self) -> "dict[str, npt.NDArray[Any]]":
        """Download the arrays, unscaled: `x`, and whichever of `y`, `test_x`, `test_y` and `targets` exist.

        Labels are your own. In `x`, a missing value is NaN, and a category is its position in the column's
        list of categories.
        """
        import numpy as np
        import safetensors.numpy

        stored = safetensors.numpy.load(self._transport.request("GET", f"{_PATH}/{self.entry}/file").content)
        return {
            name: np.array(self.classes)[stored[name]] if name.endswith("y") else stored[name]
            for name in _ROLES
            if name in stored
        }

    def share(self, shared: bool = True) -> Self:
        """Let every user use this version as `owner/name`, or with False make every version private."""
        self._transport.request("PATCH", f"{_PATH}/{self.entry}", json={"shared": shared})
        self.shared = shared
        return self

    def __repr__(self) -> str:
        size = f"{self.picture_size} pixels" if self.shape else f"{self.features:,} columns"
        return f"<Dataset {self.name!r}: {self.rows:,} rows of {size}, {len(self.classes):,} classes>"

    __str__ = __repr__


class Datasets:
    def __init__(self, client: "Client"):
        self._transport = client.transport

    def add(
        self,
        source: Any,
        name: str | None = None,
        *,
        labels: Any = None,
        test: Any = None,
        test_labels: Any = None,
        targets: Any = None,
        **options: Any,
    ) -> Dataset:
        """Upload a file, a folder, an array, a tensor or a data frame, and wait until it has been read.

        `targets` is what each row recalls in a memory of pairs: another such source, with as many rows.
        `options` are the fields of `attractor.specs.imports.Reading`, such as `label`. With
        `keep_upload=True`, the service keeps the files for `reread`.
        Raises InvalidInput if the source cannot be read.
        """
        job = finish(
            self.submit(
                source, name, labels=labels, test=test, test_labels=test_labels, targets=targets, **options
            )
        )
        return self.of_job(job)

    def submit(self, source: Any, name: str | None = None, **options: Any) -> Job:
        """Like `add`, but return the import job as soon as the upload is stored."""
        sources = {role: options.pop(role, None) for role in _ROLES.values()} | {"file": source}
        if isinstance(source, Mapping) and "x" in source and getattr(source["x"], "ndim", 1) > 1:
            sources |= {role: source[key] for key, role in _ROLES.items() if key in source}
        return upload(self._transport, _PATH, sources, {"name": name, **options})

    def reread(self, dataset: str | DatasetRecord, name: str | None = None, **options: Any) -> Dataset:
        """Read a set's kept upload again, as a new version or under another `name`.

        `options` change those that it was read with. None puts one back to its default.
        """
        return self.of_job(finish(self.submit_reread(dataset, name, **options)))

    def submit_reread(self, dataset: str | DatasetRecord, name: str | None = None, **options: Any) -> Job:
        """As `reread`, but gives the import job at once."""
        found = self.get(dataset) if isinstance(dataset, str) else dataset
        path = f"/v1/jobs/{found.job}"
        try:
            earlier = self._transport.request("GET", path).json()["spec"]["read"]
        except NotFound:
            raise Conflict(f"{found.name!r} has no upload to read. Add it with `keep_upload`.") from None
        read = {field: value for field, value in (earlier | options).items() if value is not None}
        answer = self._transport.request("POST", f"{path}/reread", json={"name": name, "read": read})
        return Job.of(self._transport, answer)

    def of_job(self, job: Job) -> Dataset:
        """The set that an import job added."""
        job.outcome()
        return self.get(str(job.dataset_entry))

    def get(self, name: str) -> Dataset:
        """Find a data set by its id or its name. A name means its newest version. Built-in sets count too."""
        return Dataset.of(self._transport, self._transport.request("GET", f"{_PATH}/{segment(name)}").json())

    def list(self, limit: int | None = None, *, owner: str | None = None) -> builtins.list[Dataset]:
        """List the added data sets, newest first, followed by the built-in ones."""
        return [
            Dataset.of(self._transport, item)
            for item in self._transport.pages(_PATH, limit, owner=owner)[:limit]
        ]

    def delete(self, name: str | DatasetRecord) -> None:
        """Delete a name's newest version, or with an id, the data under all its names.

        Models that were trained on it keep working.
        """
        found = self.get(name) if isinstance(name, str) else name
        # The request names the exact entry, so that sending it twice cannot delete the previous version too.
        self._transport.request("DELETE", f"{_PATH}/{segment(found.id if name == found.id else found.entry)}")
