"""The Celery worker and the mathematics that it runs."""

import os

# numba reads this when it is imported, and takes the first place that it can write to.
os.environ["NUMBA_CACHE_LOCATOR_CLASSES"] = ",".join(
    f"{__name__}.loop_cache.{place}" for place in ("InChosenFolder", "BesideThePackage", "InUserCache")
)
