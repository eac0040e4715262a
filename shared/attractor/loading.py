import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Suspend garbage collection for imports and other work whose objects last as long as the process.

    Collections would add a third to the time of the imports. The objects are then frozen, since each later
    collection would otherwise stall a job for 100 ms.
    """
    # Collect first, or the garbage made since the last freeze would be kept for ever.
    if gc.get_freeze_count():
        gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
