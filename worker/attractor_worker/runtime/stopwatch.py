"""How long a job has computed, which decides whether it is still a quick one."""

import time

from numba.core import event


class _Compiling(event.Listener):
    def __init__(self) -> None:
        self.starts = self.ends = 0

    def on_start(self, _: event.Event) -> None:
        self.starts += 1

    def on_end(self, _: event.Event) -> None:
        self.ends += 1


_COMPILING = _Compiling()
event.register("numba:compiler_lock", _COMPILING)


class Stopwatch:
    """Counts CPU seconds, so that a busy machine does not inflate them. Compiling a loop does not count."""

    def __init__(self) -> None:
        self._seconds, self._last, self._ends = 0.0, time.process_time(), _COMPILING.ends

    def read(self) -> float:
        """Read it often: the whole stretch since the last reading is left out if any of it was compiling."""
        now = time.process_time()
        if _COMPILING.starts == self._ends:
            self._seconds += now - self._last
        self._last, self._ends = now, _COMPILING.ends
        return self._seconds
