from typing import Any

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from attractor.settings import Settings

PREFIX = "attractor:"

# redis-py types each reply as "a value or an awaitable", which no caller can use.
Redis = Any


def connect(settings: Settings) -> Redis:
    # Two quick retries mend a connection that a restart left dead. Longer outages are the caller's to handle.
    return redis.Redis.from_url(
        settings.shared_redis(),
        decode_responses=True,
        retry=Retry(ConstantBackoff(0.05), 2),
        max_connections=1000,
    )


def newest_first(redis: Redis, key: str, cursor: str | None, count: int) -> list[tuple[str, str]]:
    """Members of a set that is sorted by age, from `cursor` on, each with the cursor that follows it."""
    found = redis.zrevrangebyscore(key, f"({cursor or '+inf'}", "-inf", start=0, num=count, withscores=True)
    return [(member, str(int(order))) for member, order in found]
