"""Imports the plug-ins that are installed, and traces an error to the plug-in that raised it."""

import sys
import threading
import traceback
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from attractor.plugins import is_file, short_name, sources
from attractor_models.registry import PLUGGED_IN

_LOCK = threading.RLock()
_SOURCES: dict[str, str] = {}  # Maps each plug-in's module to the name that users see.
_TRIED: set[str] = set()
_installed = cache(sources)


def load_installed() -> None:
    with _LOCK:
        for source in _installed():
            load(source)


def load(source: str) -> None:
    """Import a plug-in once. If that fails, its offers are removed, and the registry keeps the reason."""
    if source in _TRIED:
        return
    _TRIED.add(source)
    name = short_name(source)
    try:
        if is_file(source):
            _run_file(Path(source).expanduser(), name)
        else:
            _SOURCES[source] = name
            import_module(source)
    except (Exception, SystemExit) as error:
        PLUGGED_IN.failures[name] = _account(error)
        for offer in [each for each in PLUGGED_IN.offers.values() if each.source == name]:
            del PLUGGED_IN.offers[offer.name]
    else:
        if not any(offer.source == name for offer in PLUGGED_IN.offers.values()):
            PLUGGED_IN.failures[name] = "It offers nothing. Decorate a function with `@rule`, for example."


def source_of(code: Any) -> str:
    """The name that users see for the plug-in that holds this function or class."""
    return _source_of_module(code.__module__) or _file_name(code.__module__)


def is_installed(code: Any) -> bool:
    return _source_of_module(code.__module__) is not None


def blame(error: BaseException) -> str | None:
    """A message that names the plug-in and its line, if the error came through a plug-in's code."""
    if place := _place(error):
        return f"The plug-in {place[0]} failed. {_account(error)}"
    return None


def _run_file(path: Path, name: str) -> None:
    if not path.is_file():
        raise FileNotFoundError("ATTRACTOR_PLUGINS names this file, and it is not there")
    if any(_is_from(module, path) for module in list(sys.modules.values())):
        return  # The user has imported it, or is running it.
    found = spec_from_file_location(f"attractor_plugin_{path.stem}_{len(_TRIED)}", path)
    if not found or not found.loader:
        raise ImportError("a plug-in is a Python file, whose name ends in .py")
    _SOURCES[found.name] = name
    module = sys.modules[found.name] = module_from_spec(found)
    sys.path.append(str(path.resolve().parent))  # It may import the files beside it, as a script can.
    found.loader.exec_module(module)


def _is_from(module: Any, path: Path) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(path.name) and Path(file).resolve() == path.resolve()


def _file_name(module: str) -> str:
    """The name to show for a module of the user's own program: its file's name, unless it is in a package."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).name if file and "." not in module and Path(file).stem != "__init__" else module


def _source_of_module(module: str) -> str | None:
    """An installed package may keep its functions in any of its modules."""
    package = module.partition(".")[0]
    return _SOURCES.get(module) or next(
        (s for m, s in _SOURCES.items() if m.partition(".")[0] == package), None
    )


def _place(error: BaseException) -> tuple[str, str] | None:
    """The plug-in in the error's traceback, and its innermost line there."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if source := _source_of_module(frame.f_globals.get("__name__", "")):
            return source, f"Line {line} of {Path(frame.f_code.co_filename).name}"
    return None


def _account(error: BaseException) -> str:
    what = f"{type(error).__name__}: {str(error)[:500].rstrip('.')}."
    return f"{place[1]} raised {what}" if (place := _place(error)) else what
