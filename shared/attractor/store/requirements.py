"""What the service needs of its Redis server: three settings, and the rights of its user."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from redis import RedisError, ResponseError, exceptions

from attractor.errors import Unavailable
from attractor.records.finding import Finding
from attractor.settings import Settings
from attractor.store.connection import PREFIX, Redis, connect
from attractor.store.jobs import CHANGES
from attractor.store.readiness import explain, lack_of_room

log = logging.getLogger(__name__)

RIGHTS = f"~{PREFIX}* &{PREFIX}* +@all -@dangerous"

# Each setting's value, and what another value risks.
_SETTINGS = {
    "appendonly": ("yes", "a restart of Redis forgets accepted jobs"),
    "appendfsync": ("always", "a power cut forgets accepted jobs"),
    "maxmemory-policy": ("noeviction", "Redis drops records when its memory is full"),
}
# The commands that the store and Celery use, each with arguments that fit it. K stands for a key.
_COMMANDS = """
    PING, TIME, GET K, MGET K, SET K 0, INCR K, DEL K, EXISTS K, PEXPIRE K 0, SCAN 0,
    HEXISTS K 0, HVALS K, HSTRLEN K 0, LINDEX K 0, SISMEMBER K 0, SMISMEMBER K 0, ZRANK K 0, ZREVRANGE K 0 0,
    HGET K 0, HMGET K 0, HGETALL K, HKEYS K, HSCAN K 0, HSET K 0 0, HSETNX K 0 0, HINCRBY K 0 0, HDEL K 0,
    LLEN K, LRANGE K 0 0, LPUSH K 0, RPUSH K 0, LPOP K, BRPOP K 1, LTRIM K 0 0,
    SCARD K, SMEMBERS K, SRANDMEMBER K, SADD K 0, SREM K 0,
    ZCARD K, ZSCORE K 0, ZRANGE K 0 0, ZRANGEBYSCORE K 0 0, ZREVRANGEBYSCORE K 0 0, ZADD K 0 0, ZREM K 0,
    EVAL return 0, EVALSHA 0 0, SCRIPT LOAD return
"""
_ROOM = "Room for jobs"
_KEY = f"{PREFIX}never-set"


class Unreachable(Unavailable):
    """Redis does not answer, or is still loading. That may pass, so a process that starts waits for it."""


def examine(settings: Settings) -> list[Finding]:
    """Changes nothing on the server. Raises Unreachable if there is none to ask."""
    with closing(connect(settings)) as redis:
        try:
            info = _ask(redis, "INFO")
            rights = _rights(redis)
            found = [_server(info), *_settings(redis, info, settings.allow_redis_data_loss), rights]
            return found if rights.status == "fault" else [*found, _readiness(redis, settings)]
        except exceptions.AuthenticationError as error:
            detail = explain(error)
        except (exceptions.ConnectionError, exceptions.TimeoutError) as error:
            cause = str(error).rstrip(".")
            raise Unreachable(f"Redis does not answer ({cause}). Check ATTRACTOR_REDIS_URL.") from None
        except RedisError as error:
            detail = f"Redis refuses the connection ({error}). Check ATTRACTOR_REDIS_URL."
    return [Finding(subject="Redis", status="fault", detail=detail)]


def require(settings: Settings, *, wait: bool = False, quiet: bool = False) -> None:
    """Raises Unavailable with the remedy for each fault, and unless `quiet`, logs what is in doubt.

    A full server is only logged, since it takes a running service to delete jobs from it.
    """
    findings = _examine_once_reachable(settings) if wait else examine(settings)
    if faults := [each.detail for each in findings if each.status == "fault" and each.subject != _ROOM]:
        raise Unavailable("\n".join(faults))
    for finding in findings:
        if finding.status != "ok" and not quiet:
            log.warning("%s", finding.detail)


def _examine_once_reachable(settings: Settings) -> list[Finding]:
    said = None
    while True:
        try:
            return examine(settings)
        except Unreachable as error:
            if str(error) != said:
                log.warning("%s Waiting for it.", said := str(error))
        time.sleep(0.2)


def _ask(redis: Redis, *command: str) -> dict[str, Any]:
    """The reply as a dict. It is empty if the command is denied or renamed, as on many managed servers."""
    try:
        return dict(redis.execute_command(*command))
    except ResponseError:
        return {}


def _server(info: dict[str, Any]) -> Finding:
    if not info:
        detail = "Redis's version and free memory could not be checked, since it denies INFO."
        return Finding(subject="Redis", status="unchecked", detail=detail)
    if info.get("cluster_enabled"):
        detail = "Redis Cluster is not supported. Point ATTRACTOR_REDIS_URL at a single server."
        return Finding(subject="Redis", status="fault", detail=detail)
    name = "valkey" if "valkey_version" in info else "redis"
    used, most = info.get("used_memory", 0), info.get("maxmemory", 0)
    detail = f"{name.capitalize()} {info.get(f'{name}_version')} uses {used / 2**20:,.0f} MiB"
    detail += f" of its {most / 2**20:,.0f} MiB." if most else "."
    if most and used > 0.9 * most:
        detail += " Raise `maxmemory`, or delete finished jobs."
        return Finding(subject="Redis", status="warning", detail=detail)
    return Finding(subject="Redis", status="ok", detail=detail)


def _settings(redis: Redis, info: dict[str, Any], allow_loss: bool) -> Iterator[Finding]:
    in_info = {
        "appendonly": {0: "no", 1: "yes"}.get(info.get("aof_enabled", -1)),
        "maxmemory-policy": info.get("maxmemory_policy"),
    }
    for name, (needed, risk) in _SETTINGS.items():
        subject, configured = f"Redis {name}", _ask(redis, "CONFIG GET", name).get(name)
        value = configured or in_info.get(name)
        wrong = f"Redis has `{name} {value}`, so {risk}"
        if value == needed:
            yield Finding(subject=subject, status="ok", detail=f"It is `{needed}`.")
        elif value is None:
            detail = f"Redis does not show its `{name}`, so it could not be checked. It should be `{needed}`."
            yield Finding(subject=subject, status="unchecked", detail=detail)
        elif allow_loss:
            detail = f"{wrong}. ATTRACTOR_ALLOW_REDIS_DATA_LOSS accepts that."
            yield Finding(subject=subject, status="warning", detail=detail)
        elif name == "appendonly" and not configured:
            detail = f"{wrong}, unless its provider keeps the data by other means."
            yield Finding(subject=subject, status="warning", detail=detail)
        else:
            remedy = (
                f"Run `CONFIG SET {name} {needed}` on it, and put `{name} {needed}` in its configuration."
            )
            yield Finding(subject=subject, status="fault", detail=f"{wrong}. {remedy}")


def _rights(redis: Redis) -> Finding:
    if not (denied := _denied(redis)):
        detail = "The keys, the channel, scripts and every command that the service uses are allowed."
        return Finding(subject="Redis rights", status="ok", detail=detail)
    user = redis.connection_pool.connection_kwargs.get("username") or "default"
    detail = f"Redis denies {', '.join(denied)}. As its administrator, run `ACL SETUSER {user} {RIGHTS}`."
    return Finding(subject="Redis rights", status="fault", detail=detail)


def _denied(redis: Redis) -> list[str]:
    """Redis checks rights as it queues a command, so they are tried in a transaction that never runs."""
    connection, denied = redis.connection_pool.get_connection(), []

    def attempt(*command: str) -> None:
        connection.send_command(*command, check_health=False)
        try:
            connection.read_response()
        except ResponseError as error:
            said = str(error)
            if "permissions to access" in said:
                denied.append(f"the channel {CHANGES}" if CHANGES in command else f"the keys {PREFIX}*")
            elif "permissions to run" in said or "unknown command" in said:
                denied.append(command[0])

    try:
        for command in (["MULTI"], ["EXEC"], ["WATCH", _KEY], ["MULTI"]):
            attempt(*command)
        if "MULTI" not in denied:
            for text in _COMMANDS.split(","):
                attempt(*(_KEY if word == "K" else word for word in text.split()))
            attempt("PUBLISH", CHANGES, "")
            attempt("SUBSCRIBE", CHANGES)
    finally:
        connection.disconnect()
        redis.connection_pool.release(connection)
    return list(dict.fromkeys(denied))


def _readiness(redis: Redis, settings: Settings) -> Finding:
    try:
        lack = lack_of_room(redis, settings.max_unfinished)
    except ResponseError as error:
        return Finding(subject="Redis writes", status="fault", detail=explain(error))
    return Finding(
        subject=_ROOM, status="fault" if lack else "ok", detail=lack or "A job would be accepted now."
    )
