"""How processes find the stack of a home, and how they tell that it lives: by file locks, which die with
their holders."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from attractor.errors import Unavailable


@dataclass(frozen=True)
class Running:
    url: str
    pid: int
    transient: bool  # It stops when its last user leaves.
    processes: dict[str, int]  # The leader of each child's process group.
    redis_url: str | None = None
    blob_url: str | None = None


def require_posix() -> None:
    if sys.platform == "win32":
        raise Unavailable(
            "The service runs on Linux and macOS. On Windows, run `attractor serve` in WSL, in Docker or on "
            "another machine, and set ATTRACTOR_URL and ATTRACTOR_TOKEN here."
        )


def lock(file: IO[str], *, shared: bool = False, wait: bool = False) -> bool:
    import fcntl  # Windows lacks it, and imports this module only to find that no stack runs.

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Whether a process holds this file's exclusive lock."""
    try:
        with path.open() as file:
            return not lock(file, shared=True)
    except FileNotFoundError:
        return False


def publish(home: Path, stack: Running) -> IO[str]:
    """The notice counts for as long as the file that this gives stays open."""
    draft = home / "stack.json.part"
    file = draft.open("w")
    draft.chmod(0o600)  # The URL of Redis may hold a password.
    lock(file)
    json.dump(asdict(stack), file)
    file.flush()
    draft.replace(home / "stack.json")
    return file


def running(home: Path) -> Running | None:
    """A notice that a killed launcher left is ignored: its port may now be another program's."""
    path = home / "stack.json"
    return Running(**json.loads(path.read_text())) if is_held(path) else None
