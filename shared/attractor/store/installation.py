"""Which folder of the blob store holds a Redis database's files.

Each database has its own, so that two services can share a blob store. The database remembers the folder's
name. The blob store remembers it too, under the database's address, for when the database is lost.
"""

import hashlib
import secrets
from urllib.parse import urlsplit

from attractor.settings import Settings
from attractor.store.blobs import Blobs, open_blobs
from attractor.store.connection import PREFIX, Redis

_KEY = f"{PREFIX}installation"


def current(redis: Redis, settings: Settings) -> str:
    if (installation := redis.get(_KEY)) is None:
        redis.set(_KEY, _remembered(settings) or secrets.token_hex(6), nx=True)
        installation = redis.get(_KEY)
    return str(installation)


def remember(redis: Redis, settings: Settings) -> None:
    installation = current(redis, settings)
    if _marked(settings) != installation:
        with _marks(settings).write(f"{_address(settings)}/{installation}") as mark:
            mark.touch()


def _remembered(settings: Settings) -> str | None:
    if (marked := _marked(settings)) or settings.blob_url or not _is_embedded(settings):
        return marked
    # A home of format 1 has no mark.
    taken = {mark.key.rpartition("/")[2] for mark in _marks(settings).list("")}
    folders = [path for path in (settings.home / "blobs").glob("[0-9a-f]" * 12) if path.name not in taken]
    return max(folders, key=lambda path: path.stat().st_mtime).name if folders else None


def _marked(settings: Settings) -> str | None:
    marks = list(_marks(settings).list(_address(settings)))
    return max(marks, key=lambda mark: mark.modified).key.rpartition("/")[2] if marks else None


def _marks(settings: Settings) -> Blobs:
    return open_blobs(settings, "databases")


def _is_embedded(settings: Settings) -> bool:
    return settings.shared_redis().startswith("unix://")


def _address(settings: Settings) -> str:
    """The embedded server's socket moves, so its home stands for it. A password is no part of an address."""
    url = urlsplit(settings.shared_redis())
    if _is_embedded(settings):
        address = str(settings.home) if settings.blob_url else "embedded"
    else:
        address = f"{url.hostname}:{url.port or 6379}/{url.path.strip('/') or 0}"
    return hashlib.sha256(address.encode()).hexdigest()[:16]
