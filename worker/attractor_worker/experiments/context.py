"""What the runtime gives an experiment: its run, data sets, saved models and a stopwatch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import torch

from attractor.errors import InvalidInput
from attractor.plan.builtin import BUILTIN
from attractor.plan.lookup import Lookup
from attractor.records.dataset import DatasetRecord
from attractor.settings import Settings
from attractor.specs.data import Data
from attractor.store import Store, files
from attractor_models.model_files import load_model
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.data import builtin
from attractor_worker.data.arrays import Arrays
from attractor_worker.data.selection import Selection, select


@dataclass(kw_only=True)
class Context:
    """With its defaults, it runs an experiment on built-in data without a service."""

    run: Run = field(default_factory=Run)
    settings: Settings = field(default_factory=Settings)
    lookup: Lookup = field(default_factory=Lookup)
    service: Store | None = None
    job: str = ""
    timings: dict[str, float] = field(default_factory=dict)
    data_hash: str | None = None
    warnings: list[str] = field(default_factory=list)  # About the selected rows. They join the result's.

    @property
    def store(self) -> Store:
        assert self.service, "Uploads and saved models need a service."
        return self.service

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.run.device.type == "cuda":
            torch.cuda.synchronize(self.run.device)
        self.timings[stage] = self.timings.get(stage, 0) + time.perf_counter() - start

    def select(self, data: Data, *, split: bool = False, field: str = "data") -> Selection:
        """`split` holds rows out of a set that has no test rows."""
        with self.timed("data"):
            record = self.lookup.dataset(data, field)
            arrays = self.arrays(record)
            try:
                selection = select(record, arrays, data, split=split, seed=self.run.part("split").seed)
            except InvalidInput as refusal:
                raise refusal.within(field) from None
        self.warnings += selection.warnings
        return selection

    def arrays(self, record: DatasetRecord) -> Arrays:
        if record.id == "random":
            return builtin.random_patterns(record.rows, record.features, self.run.part("random").seed)
        if record.id in BUILTIN:
            arrays = builtin.load(record.id, self.settings)
            self.data_hash = builtin.content_hash(record.id, self.settings)
            return arrays
        self.data_hash = record.id
        return Arrays.load(self.store.file(record.key, record))

    def model(self, name: str, field: str = "model") -> Trained:
        """A saved model. Later jobs get the same object, so do not change it."""
        with self.timed("load"):
            record = self.lookup.model(name, field)
            return files.read(self.store.blobs, record.key, partial(_cached_model, device=self.run.device))


def forget_models() -> bool:
    """Let go of the saved models that earlier jobs loaded. Says whether there were any."""
    held = _cached_model.cache_info().currsize
    _cached_model.cache_clear()
    return held > 0


@lru_cache(maxsize=4)
def _cached_model(path: Path, device: torch.device) -> Trained:
    return load_model(path, device)
