import itertools
from collections.abc import Callable, Sequence
from typing import Any

import redis
from redis.backoff import ConstantBackoff
from redis.connection import parse_url
from redis.retry import Retry

from attractor.errors import InvalidInput
from attractor.settings import Settings

PREFIX = "attractor:"

# redis-py types each reply as "a value or an awaitable", which no caller can use.
Redis = Any


def url_options(settings: Settings) -> dict[str, Any]:
    """All that the URL says, as redis-py reads it: the address, the user, and the options after `?`."""
    try:
        options: dict[str, Any] = parse_url(settings.shared_redis())
        redis.ConnectionPool(**options).make_connection()  # This opens nothing, but refuses unknown options.
    except (ValueError, TypeError, redis.RedisError) as error:
        # An unescaped / or # in a password makes the parser quote a part of it as the port.
        cause = "its port is not a number" if "Port" in str(error) else str(error).rstrip(".")
        example = "redis://USER:PASSWORD@HOST:6379/0?socket_timeout=10"
        message = f"It cannot be used ({cause}). Write it as {example}, with the password percent-encoded."
        raise InvalidInput(message, field="ATTRACTOR_REDIS_URL") from None
    return options


def connect(settings: Settings) -> Redis:
    url_options(settings)
    # Two quick retries replace a connection that a restart left dead. The caller handles longer outages.
    return redis.Redis.from_url(
        settings.shared_redis(),
        decode_responses=True,
        retry=Retry(ConstantBackoff(0.05), 2),
        socket_timeout=5,  # These two are defaults: the URL's options come first.
        socket_connect_timeout=5,
        max_connections=1000,
    )


def newest_first(redis: Redis, keys: Sequence[str], cursor: str | None, count: int) -> list[tuple[str, str]]:
    """Members of sets that are sorted by age, from `cursor` on, each with the cursor that follows it."""
    found: dict[str, float] = {}
    for key in keys:
        found.update(redis.zrevrangebyscore(key, f"({cursor or '+inf'}", "-inf", 0, count, withscores=True))
    newest = sorted(found.items(), key=lambda item: -item[1])[:count]
    return [(member, str(int(order))) for member, order in newest]


def newest_fitting(
    redis: Redis, keys: Sequence[str], cursor: str | None, count: int, fit: Callable[[list[str]], list[bool]]
) -> list[tuple[str, str]]:
    """Like `newest_first`, for a condition that has no index. `fit` judges many members at a time."""
    found: list[tuple[str, str]] = []
    size = count
    while len(found) < count and (batch := newest_first(redis, keys, cursor, size)):
        found += itertools.compress(batch, fit([member for member, _ in batch]))
        cursor, size = batch[-1][1], 1000
    return found[:count]
