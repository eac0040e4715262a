"""All that the service keeps: jobs, the catalogue and workers in Redis, and files in the blob store."""

from copy import copy
from functools import partial
from pathlib import Path

from attractor.plan.lookup import Lookup
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.store import files, installation
from attractor.store.accounts import Accounts
from attractor.store.blobs import Blobs, open_blobs
from attractor.store.catalogue import Shelf
from attractor.store.connection import connect
from attractor.store.jobs import Jobs
from attractor.store.queue import Queue
from attractor.store.viewer import Viewer
from attractor.store.workers import Workers


class Store:
    """The store as the administrator sees it. A request or a job gets a narrower view from `seen_by`."""

    def __init__(self, settings: Settings):
        self.settings, self.viewer = settings, Viewer()
        self.redis = connect(settings)
        self.workers = Workers(self.redis, settings.lease)
        self.jobs = Jobs(self.redis, Queue(settings), self.workers, settings)
        self.datasets = Shelf(self.redis, self.jobs.change, "dataset", DatasetRecord)
        self.models = Shelf(self.redis, self.jobs.change, "model", ModelRecord)
        self.accounts = Accounts(self.redis, self.jobs.change)

    def seen_by(self, viewer: Viewer) -> "Store":
        """The same store, in which names are the viewer's own, and others' private things do not exist."""
        seen = copy(self)
        seen.jobs, seen.datasets, seen.models = copy(self.jobs), copy(self.datasets), copy(self.models)
        seen.viewer = seen.jobs.viewer = seen.datasets.viewer = seen.models.viewer = viewer
        return seen

    @property
    def blobs(self) -> Blobs:
        """The files of this Redis database."""
        return open_blobs(self.settings, installation.current(self.redis, self.settings))

    def file(self, key: str, record: DatasetRecord | ModelRecord | None = None) -> Path:
        """A bundle or safetensors file on this machine's disk. Raises Damaged if it has changed."""
        dataset = record if isinstance(record, DatasetRecord) else None
        return files.read(self.blobs, key, partial(files.checked, record=dataset))

    def live_workers(self) -> list[Worker]:
        """The live workers, without the ids of jobs that the viewer may not see."""
        workers = self.workers.alive()
        for worker in workers:
            if worker.job and not self.jobs.is_visible(worker.job):
                worker.job = None
        return workers

    def lookup(self, pinned: dict[str, str] | None = None) -> Lookup:
        return Lookup(self.datasets, self.models, pinned or {})
