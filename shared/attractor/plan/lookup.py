"""Resolves the names in a spec to records in the catalogue."""

from dataclasses import dataclass, field
from typing import Protocol

from attractor.errors import InvalidInput
from attractor.plan.builtin import BUILTIN, random_record
from attractor.plan.sizes import selected_sizes
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.specs.base import Sizes, suggest
from attractor.specs.data import Data
from attractor.specs.registry import require_plugins


class Shelf[Found](Protocol):
    def find(self, name: str, pinned: str | None = None) -> Found | None: ...

    def names(self) -> list[str]: ...


@dataclass
class Lookup:
    """Remembers in `pinned` what each name meant, so that a job keeps its inputs when a name is reused."""

    datasets: Shelf[DatasetRecord] | None = None
    models: Shelf[ModelRecord] | None = None
    pinned: dict[str, str] = field(default_factory=dict)

    @property
    def has_model(self) -> bool:
        return any(name.startswith("model:") for name in self.pinned)

    def dataset(self, data: Data, field: str = "data") -> DatasetRecord:
        if data.name == "random":
            return random_record(data)
        if record := BUILTIN.get(data.name) or self._find(self.datasets, "dataset", data.name):
            return record
        names = [*BUILTIN, "random", *(self.datasets.names() if self.datasets else [])]
        remedy = f"{suggest(data.name, names)} Add your own with `attractor data add`."
        raise InvalidInput(f"There is no data set {data.name!r}. {remedy}", field=f"{field}.name")

    def model(self, name: str, field: str = "model") -> ModelRecord:
        if record := self._find(self.models, "model", name):
            require_plugins(record.plugins, field)
            return record
        remedy = "Give a job's `result.model`, or the `name` of the job that trained it."
        raise InvalidInput(f"There is no saved model {name!r}. {remedy}", field=field)

    def sizes(self, data: Data, *, split: bool = False, field: str = "data") -> Sizes:
        """`split` holds rows out of a set that has no test rows."""
        record = self.dataset(data, field)
        try:
            return selected_sizes(record, data, split=split)
        except InvalidInput as refusal:
            raise refusal.within(field) from None

    def _find[Entry: (DatasetRecord, ModelRecord)](
        self, shelf: Shelf[Entry] | None, what: str, name: str
    ) -> Entry | None:
        record = shelf.find(name, self.pinned.get(f"{what}:{name}")) if shelf else None
        if record:
            self.pinned[f"{what}:{name}"] = record.entry
        return record


def trained_sizes(model: ModelRecord) -> Sizes:
    """The data that a saved model learned."""
    return Sizes(rows=model.rows, features=model.data.width, shape=model.data.shape, classes=model.classes)
