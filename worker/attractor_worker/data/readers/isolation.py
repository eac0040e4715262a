"""Calls a library that a damaged file can crash, or send round a loop, in a process of its own."""

import faulthandler
import os
import pickle
import resource
import warnings
from collections.abc import Callable
from pathlib import Path


def isolated[T](call: Callable[[], T], seconds: int, scratch: Path) -> T:
    """Gives what `call` returns or raises, or `ChildProcessError`. `seconds` are of CPU time.

    The process is a fork, which starts at once but has no threads. So `call` must not use polars or torch.
    """
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            _answer(call, seconds, scratch)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        raise ChildProcessError("its parts do not fit together")
    with scratch.open("rb") as stream:
        result: T | Exception = pickle.load(stream)
    if isinstance(result, Exception):
        raise result
    return result


def _answer(call: Callable[[], object], seconds: int, scratch: Path) -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    try:
        result = call()
    except Exception as error:
        result = error
    with scratch.open("wb") as stream:
        pickle.dump(result, stream)
