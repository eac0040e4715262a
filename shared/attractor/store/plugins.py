"""The description of the workers' plug-ins, from which the API learns their fields."""

import logging
import time
from functools import lru_cache

from pydantic import TypeAdapter
from redis import RedisError

from attractor.plugins import describe
from attractor.plugins.stand_ins import registry_of
from attractor.records.plugin import PluginRecord
from attractor.specs.registry import Registry
from attractor.store.connection import PREFIX, Redis

log = logging.getLogger(__name__)

_KEY = f"{PREFIX}plugins"
_RECORDS = TypeAdapter(list[PluginRecord])


def publish(redis: Redis) -> None:
    """Describes this machine's plug-ins, and waits for Redis as long as it takes."""
    found = describe()
    for record in found:
        if record.failure:
            log.warning("The plug-in %s did not load: %s", record.source, record.failure)
    while True:
        try:
            redis.set(_KEY, _RECORDS.dump_json(found))
        except RedisError:
            time.sleep(1)
        else:
            return


def records(redis: Redis) -> list[PluginRecord]:
    return _RECORDS.validate_json(redis.get(_KEY) or "[]")


def registry(redis: Redis) -> Registry:
    return _registry(redis.get(_KEY) or "[]")


@lru_cache(1)
def _registry(text: str) -> Registry:

    return registry_of(_RECORDS.validate_json(text))
