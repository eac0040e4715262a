"""All that the service keeps: jobs, the catalogue and workers in Redis, and files in the blob store."""

import secrets

from attractor.plan.lookup import Lookup
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.settings import Settings
from attractor.store.blobs import Blobs, open_blobs
from attractor.store.catalogue import Shelf
from attractor.store.connection import PREFIX, connect
from attractor.store.jobs import Jobs
from attractor.store.queue import Queue
from attractor.store.workers import Workers


class Store:
    def __init__(self, settings: Settings):
        self.settings = settings
        self.redis = connect(settings)
        self.workers = Workers(self.redis, settings.lease)
        self.jobs = Jobs(self.redis, Queue(settings), self.workers, settings)
        self.datasets = Shelf(self.redis, "dataset", DatasetRecord)
        self.models = Shelf(self.redis, "model", ModelRecord)

    @property
    def blobs(self) -> Blobs:
        """The files of this Redis database. Each database has its own folder in the blob store, so that
        one started empty by mistake cannot take another's files for rubbish."""
        key = f"{PREFIX}installation"
        if (installation := self.redis.get(key)) is None:
            self.redis.set(key, secrets.token_hex(6), nx=True)
            installation = self.redis.get(key)
        return open_blobs(self.settings, str(installation))

    def lookup(self, pinned: dict[str, str] | None = None) -> Lookup:
        return Lookup(self.datasets, self.models, pinned or {})
