"""The decorator for compiled loops, with a disk cache that notices changes in imported files.

numba's own cache looks only at the file that defines a loop. After an upgrade, a loop would go on running the
old code of the loops that it calls in other files, with the old values of the constants that it imports.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching
from numba.core.runtime.nrt import rtsys

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rf"^from {_PACKAGE.name}([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def loop[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` for a loop that releases the GIL and is cached on disk."""

    def compiled(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
        return cast(Function, dispatcher)

    return compiled


def stamp() -> str:
    """A hash of all the package's source files."""
    return _digest(_PACKAGE.rglob("*.py"))


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:16]


@cache
def _imported_by(file: Path) -> list[Path]:
    """The package's files that `file` imports from."""
    modules = []
    for module, names in _IMPORT.findall(file.read_text("utf-8")):
        parent = _PACKAGE.joinpath(*module.split("."))
        modules += [parent, *(parent / name for name in re.findall(r"\w+", names))]
    forms = (form for module in modules for form in (module.with_suffix(".py"), module / "__init__.py"))
    return [form for form in forms if form.is_file()]


@cache
def _stamp_of(file: Path) -> str:
    """A hash of the file and of all the package's files that it imports, directly or not."""
    found, new = set(), {file}
    while new:
        found |= new
        new = {imported for each in new for imported in _imported_by(each)} - found
    return _digest(found)


class _Stamped:
    _py_file: str

    def get_source_stamp(self) -> str:
        return _stamp_of(Path(self._py_file))


class _Places(caching.CompileResultCacheImpl):
    """numba's usual cache folders, with our stamp. It uses the first that it can write to."""

    _locator_classes: list[Any] = [  # noqa: RUF012 - numba's own attribute
        type(place.__name__, (_Stamped, place), {})
        for place in (
            caching.UserProvidedCacheLocator,
            caching.InTreeCacheLocator,
            caching.UserWideCacheLocator,
        )
    ]


class _Cache(caching.FunctionCache):
    _impl_class = _Places

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first spend 0.4 s on importing its compiler. Cached code needs only its runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
