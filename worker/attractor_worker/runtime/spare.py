"""An extra process that takes the place of a job that cannot checkpoint, so that the job can be paused for
another.

It takes only the jobs that queue.lua lets into the paused job's seat, and leaves when none has come for a
while.
"""

import logging
import math
import os
import subprocess
import time

from attractor.stack.children import python

log = logging.getLogger(__name__)

_START_SECONDS = 30  # The time that one has to load torch, before another is started.

_started: list[subprocess.Popen[bytes]] = []
_last_start = -math.inf


def start() -> None:
    global _last_start
    _started[:] = [process for process in _started if process.poll() is None]
    if time.monotonic() - _last_start < _START_SECONDS:
        return
    _last_start = time.monotonic()
    try:
        _started.append(subprocess.Popen(python("attractor_worker", "spare"), env=os.environ))
    except OSError as error:
        log.warning("No process could be started for a job that is due: %s", error)
