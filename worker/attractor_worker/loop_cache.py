"""Where numba keeps compiled loops, and when it compiles them again.

Left to itself it looks only at a loop's own file. After an upgrade, a loop would go on running the old code
of those that it calls in other files.
"""

import hashlib
from functools import cache
from pathlib import Path

from numba.core import caching


@cache
def stamp() -> str:
    """Changes with any of the worker's files that use numba."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"numba" in source)).hexdigest()[:16]


class _Stamped:
    def get_source_stamp(self) -> str:
        return stamp()


class InChosenFolder(_Stamped, caching.UserProvidedCacheLocator):
    pass


class BesideThePackage(_Stamped, caching.InTreeCacheLocator):
    pass


class InUserCache(_Stamped, caching.UserWideCacheLocator):
    pass
