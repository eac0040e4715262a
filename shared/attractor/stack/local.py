"""A service on this machine, for as long as a program needs one."""

import atexit
import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

from attractor import home as homes
from attractor.errors import Unavailable
from attractor.settings import Settings
from attractor.stack.children import python, require

if TYPE_CHECKING:
    from attractor.client import Client

_LOG_BYTES = 2**22


def local(home: str | os.PathLike[str] | None = None) -> "Client":
    """Join the stack that runs in this home, or start one. One started so stops when its last user leaves.

    A user leaves at the end of a `with` block, at `close()`, or when its program ends. Jobs that are
    unfinished by then go on at the next start.
    """
    homes.require_posix()
    settings, launcher = Settings(home=Path(home)) if home else Settings(), None
    with ExitStack() as if_failed:
        # A share of this lock keeps a transient stack alive. A stack that is stopping holds it to its end.
        share = if_failed.enter_context(settings.open_to_append("users.lock"))
        homes.lock(share, shared=True, wait=True)
        with settings.open_to_append("start.lock") as turn:
            homes.lock(turn, wait=True)
            if not (stack := homes.running(settings.home)):
                launcher, stack = _start(settings)
        from attractor.client import Client  # Only now, while a new stack's workers are loading torch.

        lab = Client(stack.url, settings.service_token())
        if_failed.pop_all()
    lab.on_close.callback(_leave, settings, share, stack.transient, launcher)
    lab.on_close.callback(atexit.unregister, lab.close)
    atexit.register(lab.close)
    return lab


def _leave(
    settings: Settings, share: IO[str], transient: bool, launcher: subprocess.Popen[bytes] | None
) -> None:
    """The last user waits until the stack has stopped."""
    last = transient and homes.lock(share)
    share.close()
    while last and homes.is_held(settings.home / "stack.lock") and _stays_unused(settings):
        time.sleep(0.02)
    if launcher:
        launcher.poll()


def _stays_unused(settings: Settings) -> bool:
    with (settings.home / "users.lock").open("a") as users:
        return homes.lock(users) or homes.is_held(settings.home / "users.lock")


def _start(settings: Settings) -> tuple[subprocess.Popen[bytes], homes.Running]:
    require("fastapi", "celery", "torch", extra="server")
    log_path = settings.home / "stack.log"
    if log_path.exists() and log_path.stat().st_size > _LOG_BYTES:
        log_path.replace(log_path.with_suffix(".log.old"))
    with log_path.open("ab") as log:
        start = log.tell()
        launcher = subprocess.Popen(
            python("attractor.stack"),
            env=os.environ | {"ATTRACTOR_HOME": str(settings.home)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    while True:
        ended = launcher.poll() is not None
        if stack := homes.running(settings.home):
            return launcher, stack
        if ended:
            said = log_path.read_bytes()[start:].decode(errors="replace").strip()
            raise Unavailable(f"The local service did not start:\n{said[-2000:]}")
        time.sleep(0.02)
