"""Data sets and saved models, by id, by entry and by name. catalogue.lua makes every change.

A name has versions, and means the newest. Deleting that one brings back the one before.
"""

from collections.abc import Callable, Iterator
from typing import Any

from attractor.errors import Conflict, NotFound
from attractor.records.base import Page
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.store.connection import PREFIX, Redis, newest_first


def as_entry(record: DatasetRecord | ModelRecord) -> dict[str, str]:
    """As the script takes it."""
    return {
        "what": "model" if isinstance(record, ModelRecord) else "dataset",
        "id": record.id,
        "name": record.name or record.id,
        "record": record.model_dump_json(),
    }


class Shelf[Entry: (DatasetRecord, ModelRecord)]:
    def __init__(self, redis: Redis, change: Callable[..., Any], what: str, record: type[Entry]):
        self.what = what
        self._redis, self._change, self._key = redis, change, f"{PREFIX}{what}"
        self.record: type[Entry] = record

    def find(self, name: str, pinned: str | None = None) -> Entry | None:
        """By id or entry, or else by name. `pinned` is the entry that the name once meant.

        Equal data has one id, but each of its entries describes its own file. An id means the newest.
        """
        if entries := self._entries(pinned or name):
            return max(entries, key=lambda entry: (entry.name == name, str(entry.created)))
        if pinned:
            return None
        entry_id = self._redis.hget(f"{self._key}-names", name)
        entry = entry_id and self._redis.hget(f"{self._key}:{entry_id}", name)
        return self.record.model_validate_json(entry) if entry else None

    def _entries(self, given: str) -> list[Entry]:
        texts = self._redis.hvals(f"{self._key}:{given.partition('.')[0]}")
        return [
            each for each in map(self.record.model_validate_json, texts) if given in (each.id, each.entry)
        ]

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
            items = [self.record.model_validate_json(entry) for entry in reads.execute() if entry]
        return Page(items=items, next=found[limit - 1][1] if len(found) > limit else None)

    def __iter__(self) -> Iterator[Entry]:
        """Every version of every name, newest first."""
        page = self.page(limit=200)
        yield from page.items
        while page.next:
            page = self.page(page.next, 200)
            yield from page.items

    def ids(self) -> set[str]:
        return {member.partition(" ")[0] for member in self._redis.zrange(f"{self._key}-order", 0, -1)}

    def remove(self, name: str) -> list[Entry]:
        """A name or an entry removes one version. An id removes the content under each of its names."""
        records = self._entries(name) or [self.get(name)]
        names = [record.name or record.id for record in records]
        if job_id := self._change("remove", what=self.what, id=records[0].id, names=names).get("used_by"):
            raise Conflict(f"The unfinished job {job_id} uses {name!r}. Wait for it, or cancel it.")
        return records

    def adopt(self, record: Entry) -> bool:
        """Enter a record that Redis has lost. False if it is there, or was deleted or replaced."""
        return bool(self._change("adopt", **as_entry(record)))

    def forget(self, file_name: str) -> None:
        """Remove the entries of a file that was deleted."""
        self._change("forget", what=self.what, id=file_name.partition(".")[0], file=file_name)

    def lists(self, key: str) -> bool:
        """Whether an entry has this file."""
        return any(record.key == key for record in self._entries(key.partition("/")[2].partition(".")[0]))
