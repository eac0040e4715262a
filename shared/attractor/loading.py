import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """For imports and other work whose objects last as long as the process: the collector leaves them be.

    Its passes would add a third to the time of the imports, and each later one would stall a job for 100 ms.
    """
    if gc.get_freeze_count():  # Or the garbage of work since the last time would be kept for ever too.
        gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
