"""Runs independent pieces of work in parallel, with one thread for each core."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from threading import Barrier

import torch

from attractor_models.accel import tuning


def parallel_map[Item, Answer](work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`work` on every item, on as many threads as torch may use.

    It pays where products alternate with compiled loops, which torch's own threads would leave to one core.
    Inside `work`, torch has one thread and `parallel_map` is a plain loop.
    """
    threads = torch.get_num_threads()
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    futures = [_pool(threads).submit(work, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        wait([future for future in futures if not future.cancel()])
        raise


@contextmanager
def threads_for(terms: float) -> Iterator[None]:
    """Limit torch to one thread during a loop whose steps are small. `terms` is a step's multiplications."""
    threads = torch.get_num_threads()
    if threads == 1 or terms >= tuning.PARALLEL_STEP_FROM:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def shares(count: int, least: int) -> list[slice]:
    """Divide `count` rows into at most one slice a thread. Each but the last is a multiple of `least`."""
    size = max(1, -(-count // (torch.get_num_threads() * least))) * least
    return slices(count, size)


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    started = Barrier(threads)

    def take_one_core(_: int) -> None:
        # A thread's first call adopts the process's count, which would undo the next line.
        torch.get_num_threads()
        torch.set_num_threads(1)
        started.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="attractor")
    list(pool.map(take_one_core, range(threads)))
    torch.set_num_threads(threads)  # Restore the count that new threads adopt.
    return pool


if hasattr(os, "register_at_fork"):  # A forked child has none of the pool's threads, and would wait for ever.
    os.register_at_fork(after_in_child=_pool.cache_clear)
