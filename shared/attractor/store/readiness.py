"""Whether Redis would record a job at this moment, and if not, why."""

from redis import RedisError, exceptions

from attractor.store.connection import PREFIX, Redis
from attractor.store.jobs import CHANGES

# Redis refuses this SET whenever it would refuse a submit. As the key never exists, nothing is written,
# so the answer does not wait for the disk. The PUBLISH runs only if its right is in doubt.
_REHEARSAL = """
redis.call('SET', KEYS[1], '', 'XX')
if not (redis.acl_check_cmd and redis.acl_check_cmd('PUBLISH', ARGV[1], '')) then
  redis.call('PUBLISH', ARGV[1], '')
end
return redis.call('SCARD', KEYS[2])
"""

_FULL = "Redis has reached its `maxmemory`, and accepts no job. Raise that, or delete finished jobs."
_PASSWORD = "Redis refuses the user or the password. Correct them in ATTRACTOR_REDIS_URL."
_RIGHTS = "Redis denies the service a right that it needs. `attractor doctor` names it."
_REPLICA = "Redis is a read-only replica. Point ATTRACTOR_REDIS_URL at the primary."
# Servers before version 7 wrap the error of a script, so that only its text tells the cause.
_CAUSES = {
    "'maxmemory'": _FULL,
    "read only": _REPLICA,
    "MASTER is down": _REPLICA,
    "MISCONF": "Redis cannot write to its disk, and accepts no job. Free some space there, and see its log.",
    "NOREPLICAS": "Redis has fewer replicas than its `min-replicas-to-write`. Bring them back.",
    "ACL failure": _RIGHTS,
    "can't publish": _RIGHTS,
    "permissions": _RIGHTS,
}


def lack_of_room(redis: Redis, most_unfinished: int) -> str | None:
    """Why a job would find no room, or None. Raises any other RedisError that a submit would meet."""
    try:
        unfinished = redis.eval(_REHEARSAL, 2, f"{PREFIX}never-set", f"{PREFIX}unfinished", CHANGES)
    except RedisError as error:
        if explain(error) != _FULL:
            raise
        return _FULL
    if unfinished < most_unfinished:
        return None
    return "The queue has reached ATTRACTOR_MAX_UNFINISHED. Wait for jobs to finish, or cancel some."


def explain(error: RedisError) -> str:
    """The cause and its remedy. It quotes nothing from the server, since `/health` needs no token."""
    if isinstance(error, exceptions.AuthenticationError):
        return _PASSWORD
    unknown = "The job store is not answering. Try again in a moment."
    return next((sentence for sign, sentence in _CAUSES.items() if sign in str(error)), unknown)
