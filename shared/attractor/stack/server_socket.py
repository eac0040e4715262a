"""The embedded server's socket. It lies in /tmp, since a home's path may be too long for one."""

import logging
import os
import shutil
import stat
import tempfile
from pathlib import Path

from attractor.errors import Unavailable
from attractor.stack.children import Child

log = logging.getLogger(__name__)


class ServerSocket:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="attractor-", dir="/tmp"), "redis")
        self._listener: object = None  # The process that was last seen with the socket in place.

    def restore(self, server: Child) -> None:
        """A cleaner of temporary files may remove it, and only a restart makes the server listen again."""
        folder = self.path.parent
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            raise Unavailable(f"{folder} was removed, and another user has taken its name. Start again.")
        if self.path.exists():
            self._listener = server.process
        elif server.process and server.process is self._listener:
            log.warning("The server's socket %s was removed, so the server will be started again.", self.path)
            server.ask_to_stop()
            self._listener = None

    def close(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)
