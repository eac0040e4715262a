"""Data sets and saved models, by id and by name. Entries are added by the finish of a job (jobs.lua).

A name means its newest entry. An older entry keeps its id, so earlier jobs and models keep their meaning.
"""

from typing import Generic

from attractor.errors import NotFound
from attractor.plan.lookup import Entry
from attractor.records.base import Page
from attractor.store.connection import PREFIX, Redis, newest_first


class Shelf(Generic[Entry]):
    def __init__(self, redis: Redis, what: str, record: type[Entry]):
        self.what = what
        self._redis, self._key = redis, f"{PREFIX}{what}"
        self._record: type[Entry] = record

    def find(self, name: str, pinned: str | None = None) -> Entry | None:
        """By id, or else by name. `pinned` is the id that the name once meant.

        Equal data has one id, but each of its entries describes its own file. An id means the newest.
        """
        if entries := self._redis.hgetall(f"{self._key}:{pinned or name}"):
            texts = [entries[name]] if name in entries else entries.values()
            return max(map(self._record.model_validate_json, texts), key=lambda entry: str(entry.created))
        if pinned:
            return None
        entry_id = self._redis.hget(f"{self._key}-names", name)
        entry = entry_id and self._redis.hget(f"{self._key}:{entry_id}", name)
        return self._record.model_validate_json(entry) if entry else None

    def get(self, name: str) -> Entry:
        if record := self.find(name):
            return record
        raise NotFound(f"There is no {self.what} {name!r}.")

    def names(self) -> list[str]:
        """Enough of them to suggest one."""
        return list(self._redis.hscan(f"{self._key}-names", count=1000)[1])

    def page(self, cursor: str | None = None, limit: int = 50) -> Page[Entry]:
        found = newest_first(self._redis, f"{self._key}-order", cursor, limit + 1)
        with self._redis.pipeline(transaction=False) as reads:
            for member, _ in found[:limit]:
                entry_id, name = member.split(" ", 1)
                reads.hget(f"{self._key}:{entry_id}", name)
            items = [self._record.model_validate_json(entry) for entry in reads.execute() if entry]
        return Page(items=items, next=found[limit - 1][1] if len(found) > limit else None)

    def remove(self, name: str) -> None:
        """A name removes its own entry. An id removes the entry under each of its names."""

        def change(changes: Redis) -> None:
            record = self.get(name)
            names = changes.hkeys(f"{self._key}:{record.id}") if name == record.id else [name]
            current = [each for each in names if changes.hget(f"{self._key}-names", each) == record.id]
            changes.multi()
            for each in names:
                changes.hdel(f"{self._key}:{record.id}", each)
                changes.zrem(f"{self._key}-order", f"{record.id} {each}")
            for each in current:
                changes.hdel(f"{self._key}-names", each)

        self._redis.transaction(change, f"{self._key}-names")
