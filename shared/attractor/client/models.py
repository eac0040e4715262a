"""Saved models: `lab.models`."""

import builtins
import math
import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr

from attractor.arrays import as_array, as_list
from attractor.client.job import Job
from attractor.client.sources import are_paths
from attractor.client.transport import segment
from attractor.client.upload import finish, upload
from attractor.errors import InvalidInput
from attractor.records.base import Label
from attractor.records.best import Best
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord

if TYPE_CHECKING:
    from attractor.client import Client
    from attractor.client.answers import Answers

_PATH = "/v1/models"
_INLINE_VALUES = 4096  # Up to this many values travel in the spec itself, which saves storing an upload.
_JOB_FIELDS = (
    *("name", "seed", "device", "timeout", "damage", "clamp", "watch", "count"),
    *("restore", "k", "start", "length", "forget"),
)


class Model(ModelRecord):
    """A `source` is what `lab.datasets.add` takes, a list of dicts, or a data set from `lab.datasets`.

    `options` are the fields of `attractor.specs.imports.Reading`, such as `invert` and `multiply`, and those
    of the `apply` job. What is probably wrong with the rows is raised as a DataWarning.
    """

    _client: "Client" = PrivateAttr()

    @classmethod
    def of(cls, client: "Client", record: dict[str, Any]) -> Self:
        model = cls.model_validate(record)
        model._client = client
        return model

    def predict(self, source: Any, *, labels: Any = None, **options: Any) -> "Answers":
        """Predict a label for each row. If you give the true `labels`, `.metrics` has the accuracy."""
        return _answers(finish(self.submit("predict", source, labels=labels, **options)), "predictions")

    def scores(self, source: Any, **options: Any) -> "Answers":
        """Score each row for each of `classes`, like scikit-learn's `decision_function`.

        With two classes, each row gets one number, which is higher for the second class.
        """
        return _answers(finish(self.submit("scores", source, **options)), "scores")

    def probabilities(self, source: Any, **options: Any) -> "Answers":
        """Give each row a probability for each of `classes`, like scikit-learn's `predict_proba`."""
        return _answers(finish(self.submit("probabilities", source, **options)), "probabilities")

    def recall(self, source: Any, *, unknown: Any = None, **options: Any) -> "Answers":
        """Recall from these cues, and answer in their own coding. A cue that matches nothing comes back
        unchanged.

        `unknown` is a colour, such as "red" or "transparent"; or a mask, as an array or a path, that is true
        or white where a value is unknown. NaN and empty cells are unknown too. `restore=False` gives the
        memory alone, with no matching. With `k`, the answer's `best` has what `search` gives.
        """
        job = finish(self.submit("recall", source, **_marks(unknown) | options))
        return _answers(job, "recalled", None if self.data.targets else getattr(source, "shape", None))

    def search(self, source: Any, k: int = 10, *, unknown: Any = None, **options: Any) -> Best:
        """The scores, row numbers and ids of the k stored patterns that are most like each row."""
        return best_matches(finish(self.submit("search", source, k=k, **_marks(unknown) | options)))

    def replay(
        self, source: Any = None, length: int | None = None, *, unknown: Any = None, **options: Any
    ) -> "Answers":
        """Replay a stored sequence from each cue. The answer has the shape (cues, length, values).

        By default it runs to the end of the sequence. Without cues, it starts from the stored element
        `start`, which is the first by default.
        """
        job = finish(self.submit("replay", source, length=length, **_marks(unknown) | options))
        return _answers(job, "replay")

    def add(self, source: Any, *, targets: Any = None, **options: Any) -> "Model":
        """Save a new version of the memory that also holds these rows. For pairs, give their `targets`."""
        return self._client.models.get(finish(self.submit("add", source, targets=targets, **options)))

    def forget(self, rows: Any, **options: Any) -> "Model":
        """Save a new version without these patterns. Give row numbers, or ids or file names as text."""
        job = self.submit("forget", None, forget=as_list(rows), **options)
        return self._client.models.get(finish(job))

    def encode(self, source: Any, **options: Any) -> "Answers":
        return _answers(finish(self.submit("encode", source, **options)), "codes")

    def decode(self, codes: Any, **options: Any) -> "Answers":
        return _answers(finish(self.submit("decode", codes, **options)), "decoded")

    def sample(self, count: int = 16, **options: Any) -> "Answers":
        return _answers(finish(self.submit("sample", None, count=count, **options)), "samples")

    def score_samples(self, source: Any, **options: Any) -> "Answers":
        """The log-probability of each row under an RBM, such as that of each variant in a FASTA file."""
        return _answers(finish(self.submit("score_samples", source, **options)), "log_probabilities")

    def weights(self) -> dict[str, Any]:
        """The learned arrays, under the names that docs/library.md lists."""
        job = finish(self._client.submit({"kind": "apply", "model": self.id, "action": "weights"}, wait=1))
        return {name: job.array(name) for name in job.outcome().arrays}

    def submit(
        self,
        action: str,
        source: Any,
        *,
        labels: Any = None,
        mask: Any = None,
        targets: Any = None,
        **options: Any,
    ) -> Job:
        """Submit an action as an `apply` job, and return the job, which may still be running."""
        beside = {"labels": labels, "mask": mask, "targets": targets}
        given = (
            None
            if any(each is not None for each in beside.values())
            else _within_spec(source, action, self.data)
        )
        if given is None:
            path, sources = f"{_PATH}/{self.id}/apply", {"file": source, **beside}
            return upload(self._client.transport, path, sources, {"action": action, **options})
        options = {name: value for name, value in options.items() if value is not None}
        own = {name: options.pop(name) for name in _JOB_FIELDS if name in options}
        spec = {"kind": "apply", "model": self.id, "action": action, "read": options, **given, **own}
        return self._client.submit(spec, wait=1)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Download it as safetensors, for `lab.models.add` in any installation."""
        target = Path(path).expanduser()
        target = target / f"{self.id}.safetensors" if target.is_dir() else target
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                self._client.transport.stream("GET", f"{_PATH}/{self.id}/file") as answer,
                draft.open("wb") as file,
            ):
                file.writelines(answer.iter_bytes())
            return draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def share(self, shared: bool = True) -> Self:
        """Let every user use this version as `owner/name`, or with False make every version private."""
        self._client.transport.request("PATCH", f"{_PATH}/{self.id}", json={"shared": shared})
        self.shared = shared
        return self

    def __repr__(self) -> str:
        return f"<Model {self.name or self.id!r}: {self.type} on {self.data.name!r}>"

    __str__ = __repr__


class Models:
    def __init__(self, client: "Client"):
        self._client = client

    def add(self, path: str | os.PathLike[str], *, type: str | None = None, name: str | None = None) -> Model:
        """Upload a file that `model.save` wrote, or an .npz of an RBM's weights."""
        job = upload(self._client.transport, _PATH, {"file": Path(path)}, {"type": type, "name": name})
        return self.get(finish(job))

    def get(self, name: str | Job | None) -> Model:
        """Find a model by its id, by its name, or by the job that saved it.

        A name means its newest version.
        """
        name = name.outcome().model if isinstance(name, Job) else name
        if not name:
            raise InvalidInput("No model was named. Only `recall`, `classify` and `represent` jobs save one.")
        answer = self._client.transport.request("GET", f"{_PATH}/{segment(name)}")
        return Model.of(self._client, answer.json())

    def list(self, limit: int | None = None, *, owner: str | None = None) -> builtins.list[Model]:
        """List the saved models, newest first."""
        return [
            Model.of(self._client, item) for item in self._client.transport.pages(_PATH, limit, owner=owner)
        ]

    def delete(self, name: str | ModelRecord) -> None:
        """Delete one version. The name then refers to the previous version."""
        found = self.get(name) if isinstance(name, str) else name
        # The request names the id, so that sending it twice cannot delete the previous version too.
        self._client.transport.request("DELETE", f"{_PATH}/{segment(found.id)}")


def _marks(unknown: Any) -> dict[str, Any]:
    is_colour = isinstance(unknown, str) and not Path(unknown).exists()
    return {"unknown" if is_colour else "mask": unknown}


def best_matches(job: Job) -> Best:
    if "best_rows" not in job.outcome().arrays:
        raise InvalidInput("This job listed no best matches. Give `k`.")
    return Best(*(job.array(f"best_{name}") for name in Best._fields))


def _answers(job: Job, name: str, shape: Any = None) -> "Answers":
    from attractor.client.answers import Answers  # It imports NumPy, which the command line seldom needs.

    return Answers.of(job, name, shape and tuple(shape))


def _within_spec(source: Any, action: str, learned: DatasetRecord) -> dict[str, Any] | None:
    """The fields of a spec that stand for the source, if it needs no upload: a data set, or a single row."""
    if source is None:
        return {}
    if are_paths(source):
        return None
    import numpy as np

    if hasattr(source, "arrays") and hasattr(source, "entry"):
        return {"data": source.entry}
    # A recall answers in the source's own number type. JSON loses that, so it must be the model's too.
    is_alike = not learned.scale and isinstance(source, np.ndarray) and source.dtype.name == learned.dtype
    if (action in ("recall", "replay", "add") and not is_alike) or math.prod(
        getattr(source, "shape", ())
    ) > _INLINE_VALUES:
        return None
    if not hasattr(source, "__len__") or len(array := np.atleast_1d(as_array(source))) != 1:
        return None
    names, row = array.dtype.names, array.tolist()[0]
    if not (names or array.ndim == 2) or not 0 < len(row) <= _INLINE_VALUES:
        return None
    cells = [None if cell != cell else cell for cell in row]
    if not all(isinstance(cell, Label | None) and cell not in (math.inf, -math.inf) for cell in cells):
        return None
    return {"rows": [dict(zip(names, cells, strict=True)) if names and names[0] != "0" else cells]}
