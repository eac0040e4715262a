"""A service on this machine, for as long as a program needs one."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attractor.client import Client
from attractor.errors import Unavailable
from attractor.settings import Settings
from attractor.stack import home as homes
from attractor.stack.children import python, require

_LOG_BYTES = 2**22


@contextmanager
def local(home: str | os.PathLike[str] | None = None) -> Iterator[Client]:
    """Join the stack that runs in this home, or start one. One started so stops when its last user leaves.

    Jobs that are unfinished by then go on at the next start.
    """
    settings = Settings(home=Path(home)) if home else Settings()
    launcher = None
    with (settings.folder() / "users.lock").open("a") as users:
        homes.lock(users, shared=True, wait=True)  # A stack that is stopping holds this until it has stopped.
        with (settings.home / "start.lock").open("a") as turn:
            homes.lock(turn, wait=True)
            if not (stack := homes.running(settings.home)):
                launcher, stack = _start(settings)
        try:
            with Client(stack.url, settings.service_token()) as client:
                yield client
        finally:
            last = stack.transient and homes.lock(users)
            users.close()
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
