"""The copy of all accounts and shares in the blob store, `access/RANDOM.json.gz`, and in a backup.

A copy is only ever merged with what Redis has, and the later change to each fact wins (access.lua).
"""

import gzip
import json
import logging
import secrets
import zlib
from contextlib import suppress

from attractor.errors import NotFound
from attractor.store import Store
from attractor.store.accounts import ACCESS

log = logging.getLogger(__name__)

_UNSAVED = f"{ACCESS}-unsaved"


def export(store: Store) -> dict[str, str]:
    return dict(store.redis.hgetall(ACCESS))


def merge(store: Store, facts: dict[str, str]) -> int:
    """Gives the number of facts that Redis lacked."""
    known = export(store)
    newer = {key: fact for key, fact in facts.items() if _changed(fact) > _changed(known.get(key, "0"))}
    if newer:
        store.jobs.change("merge_access", facts=newer)
    return len(newer)


def recover(store: Store) -> int:
    facts, _ = _read(store)
    count = merge(store, facts)
    if export(store) != facts:
        store.redis.set(_UNSAVED, 1)
    return count


def save_if_due(store: Store) -> None:
    """Saves a new copy, and deletes the earlier ones only after merging them into it."""
    if not store.redis.exists(_UNSAVED):
        return
    facts, keys = _read(store)
    merge(store, facts)
    store.redis.delete(_UNSAVED)  # If the write fails, the recovery that follows any failure sets it again.
    with store.blobs.write(f"access/{secrets.token_hex(8)}.json.gz") as path:
        path.write_bytes(gzip.compress(json.dumps(export(store)).encode(), compresslevel=1))
    for key in keys:
        store.blobs.delete(key)


def _read(store: Store) -> tuple[dict[str, str], list[str]]:
    facts: dict[str, str] = {}
    blobs, keys = store.blobs, []
    for blob in list(blobs.list("access")):
        with suppress(NotFound, FileNotFoundError):  # Another process has just replaced it.
            try:
                copy = json.loads(gzip.decompress(blobs.path(blob.key).read_bytes()))
            except (gzip.BadGzipFile, zlib.error, EOFError, ValueError):
                log.warning("The copy of the accounts in %s is damaged, and is passed over.", blob.key)
                continue
            facts |= {
                key: fact for key, fact in copy.items() if _changed(fact) > _changed(facts.get(key, "0"))
            }
            keys.append(blob.key)
    return facts, keys


def _changed(fact: str) -> int:
    return int(fact.partition(" ")[0])
