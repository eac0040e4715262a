"""What every benchmark shares. Our time is the wall clock through the SDK, on a warm stack."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil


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


def steady(work):
    """The median of a few runs after a first, or the second run alone where they are slow."""
    first, _ = timed(work)
    return timed(work, 1 if first > 0.5 else 5)


def peak_memory(work):
    """The most bytes that any process of the service holds meanwhile, and the call's value."""
    processes, peak = psutil.Process().children(recursive=True), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            peak = max(peak, *(process.memory_info().rss for process in processes))
            time.sleep(0.02)
    return peak, running.result()
