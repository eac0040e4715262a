"""Data sets and saved models, by id, by entry and by name. catalogue.lua makes every change.

A name belongs to its owner. It has versions, and means the newest. Deleting that one brings back the
one before.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from attractor.errors import Conflict, NotFound
from attractor.records.base import ADMIN, OWNER_MARK, Page, stored_name
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.store.connection import PREFIX, Redis, newest_first, newest_fitting
from attractor.store.viewer import SHARED, Viewer, account_named

_MOST_NAMES = 1000


def as_entry(record: DatasetRecord | ModelRecord, size: int | None = None) -> dict[str, Any]:
    """The entry in the form that the Lua script takes. `size` is the size of its file."""
    return {
        "what": "model" if isinstance(record, ModelRecord) else "dataset",
        "id": record.id,
        "name": _stored_name(record),
        "record": record.model_dump_json(),
    } | ({"bytes": size} if size else {})


def _stored_name(record: DatasetRecord | ModelRecord) -> str:
    return stored_name(record.name or record.id, record.account)


def _account_in(name: str) -> str:
    return name.partition(OWNER_MARK)[0] if OWNER_MARK in name else ADMIN


class Shelf[Entry: (DatasetRecord, ModelRecord)]:
    def __init__(self, redis: Redis, change: Callable[..., Any], what: str, record: type[Entry]):
        self.what, self.viewer = what, Viewer()
        self._redis, self._change, self._key = redis, change, f"{PREFIX}{what}"
        self.record: type[Entry] = record

    def find(self, name: str, pinned: str | None = None) -> Entry | None:
        """By id or entry, by the viewer's own name, or as `owner/name`. Only what the viewer may see.

        `pinned` is the entry that the name meant when a job was accepted, which the job may go on using.
        Equal data has one id, but each of its entries describes its own file. An id means the newest.
        """
        if entries := self._entries(pinned, everyone=True) if pinned else self._entries(name):
            return max(entries, key=lambda each: (self._is_own(each), each.name == name, str(each.created)))
        if pinned:
            return None
        if own := self._newest(stored_name(name, self.viewer.account)):
            return own
        owner, slash, rest = name.partition("/")
        if not slash:
            return None
        account = account_named(self._redis, owner)
        stored = stored_name(rest, account)
        if self.viewer.may_change(account):
            return self._newest(stored)
        return max(self._shared_versions(stored), key=lambda each: str(each.created), default=None)

    def _shared_versions(self, stored: str) -> list[Entry]:
        shared = self._redis.zrange(f"{self._key}-order@shared", 0, -1)
        return self._read([member for member in shared if member.partition(" ")[2] == stored])

    def _is_own(self, record: Entry) -> bool:
        return record.account == self.viewer.account

    def _newest(self, stored: str) -> Entry | None:
        entry_id = self._redis.hget(f"{self._key}-names", stored)
        return next(iter(self._read([f"{entry_id} {stored}"])), None) if entry_id else None

    def _read(self, members: Sequence[str]) -> list[Entry]:
        """Each member is an id and a stored name."""
        with self._redis.pipeline(transaction=False) as reads:
            for member in members:
                entry_id, name = member.split(" ", 1)
                reads.hget(f"{self._key}:{entry_id}", name)
            return self._seen([self.record.model_validate_json(text) for text in reads.execute() if text])

    def _seen(self, records: list[Entry], everyone: bool = False) -> list[Entry]:
        """Every record that is read passes through here, where the viewer's access is checked."""
        flags = self._redis.smismember(SHARED, [each.entry for each in records]) if records else []
        for record, flag in zip(records, flags, strict=True):
            record.shared = bool(flag)
        return [each for each in records if everyone or self.viewer.may_see(each.account, each.shared)]

    def _entries(self, given: str, everyone: bool = False) -> list[Entry]:
        texts = self._redis.hvals(f"{self._key}:{given.partition('.')[0]}")
        records = map(self.record.model_validate_json, texts)
        return self._seen([each for each in records if given in (each.id, each.entry)], everyone)

    def get(self, name: str) -> Entry:
        if record := self.find(name):
            return record
        raise NotFound(f"There is no {self.what} {name!r}.")

    def name_of(self, record: Entry) -> str:
        """The name as the viewer would write it, with `owner/` in front if it is another user's."""
        if not record.name:
            return record.id
        return record.name if self._is_own(record) else f"{record.owner}/{record.name}"

    def names(self) -> list[str]:
        """Names to suggest for a misspelt one: the viewer's own, followed by the shared ones."""
        own: list[str] = [
            member.partition(" ")[2] for member, _ in self._listed(self.viewer.account, None, _MOST_NAMES)
        ]
        shared: list[Entry] = self._read(self._redis.zrevrange(f"{self._key}-order@shared", 0, _MOST_NAMES))
        return list(
            dict.fromkeys([*(name.rpartition(OWNER_MARK)[2] for name in own), *map(self.name_of, shared)])
        )

    def _listed(self, account: str | None, cursor: str | None, count: int) -> list[tuple[str, str]]:
        def fit(members: list[str]) -> list[bool]:
            return [_account_in(member.partition(" ")[2]) == account for member in members]

        keys = [f"{self._key}-order{scope}" for scope in self.viewer.scopes(account)]
        if account:
            return newest_fitting(self._redis, keys, cursor, count, fit)
        return newest_first(self._redis, keys, cursor, count)

    def page(self, cursor: str | None = None, limit: int = 50, owner: str | None = None) -> Page[Entry]:
        return self._page(account_named(self._redis, owner) if owner else None, cursor, limit)

    def _page(self, account: str | None, cursor: str | None, limit: int) -> Page[Entry]:
        found = self._listed(account, cursor, limit + 1)
        items = self._read([member for member, _ in found[:limit]])
        return Page(items=items, next=found[limit - 1][1] if len(found) > limit else None)

    def of(self, account: str | None) -> Iterator[Entry]:
        """Every version of every name, newest first."""
        page = self._page(account, None, 200)
        yield from page.items
        while page.next:
            page = self._page(account, page.next, 200)
            yield from page.items

    def __iter__(self) -> Iterator[Entry]:
        return self.of(None)

    def ids(self) -> set[str]:
        return {member.partition(" ")[0] for member in self._redis.zrange(f"{self._key}-order", 0, -1)}

    def remove(self, name: str) -> list[Entry]:
        """A name or an entry removes one version. An id removes the content under all its owner's names."""
        found = self.get(name)
        self.viewer.require_own(found.account, self.what)
        records = [each for each in self._entries(name) if each.account == found.account] or [found]
        reply = self._change("remove", what=self.what, id=found.id, names=list(map(_stored_name, records)))
        if reply and self.viewer.may_change(reply["account"]):
            raise Conflict(f"The unfinished job {reply['used_by']} uses {name!r}. Wait for it, or cancel it.")
        if reply:
            raise Conflict(
                f"Another user's unfinished job uses {name!r}. Stop sharing it, and try again later."
            )
        return records

    def share(self, name: str, shared: bool) -> Entry:
        """Shares one version, or stops sharing all, since `owner/name` would otherwise mean an older one."""
        record = self.get(name)
        self.viewer.require_own(record.account, self.what)
        for version in [record] if shared else self._shared_versions(_stored_name(record)):
            self._change("share", subject=version.entry, shared=shared)
        return self.get(record.entry)

    def adopt(self, record: Entry) -> bool:
        """Enter a record that Redis has lost. False if it is there, or was deleted or replaced."""
        return bool(self._change("adopt", **as_entry(record)))

    def forget(self, file_name: str) -> None:
        """Remove the entries of a file that was deleted."""
        self._change("forget", what=self.what, id=file_name.partition(".")[0], file=file_name)

    def lists(self, key: str) -> bool:
        """Whether an entry has this file."""
        return any(record.key == key for record in self._entries(key.partition("/")[2].partition(".")[0]))
