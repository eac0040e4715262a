"""The flags that say how files are read. They are the fields of `Reading`, taken as text, as a form's are."""

from dataclasses import field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from attractor.specs.imports import Reading

_GROUP = Group("How the files are read", sort_key=1)
_SWITCHES = ("header", "transpose", "invert", "colour", "frame")
_REPEATED = ("keep", "drop", "categories", "missing", "multiply")


def _flag(name: str) -> tuple[str, Any, Any]:
    kind = bool if name in _SWITCHES else list[str] if name in _REPEATED else str
    about = Parameter(
        help=str(Reading.model_fields[name].description).replace("`", ""),
        group=_GROUP,
        negative=f"--no-{name}" if kind is bool and name != "invert" else (),
        allow_leading_hyphen=kind is not bool,
    )
    return name, Annotated[kind | None, about], field(default=None)


if TYPE_CHECKING:
    ReadingFlags = Any
else:
    _Flags = make_dataclass("Flags", map(_flag, Reading.model_fields), kw_only=True)
    _Flags.__module__ = __name__  # cyclopts does not look inside classes of the standard library.
    ReadingFlags = Annotated[_Flags | None, Parameter(name="*")]


def options(flags: ReadingFlags) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value is not None} if flags else {}
