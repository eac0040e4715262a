"""What every benchmark shares. Our time is the wall clock through the SDK, on a warm stack."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """One line of the report. `target` is the least ratio of the peer's time to ours that we aim for."""

    work: str
    ours: float
    peer_name: str
    peer: float
    target: float | None = None
    quality: str = ""


@dataclass(frozen=True)
class Measurement:
    """A figure with no peer to time, such as an error rate or peak memory."""

    work: str
    measured: str
    target: str = ""
    met: bool = True


def timed(work, repeats=1):
    """The median seconds of so many calls, and the last call's value."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[len(seconds) // 2], value
