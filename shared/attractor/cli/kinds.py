"""One command for each job kind, whose flags are the dotted fields of its spec."""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from attractor.errors import InvalidInput

if TYPE_CHECKING:
    from attractor.specs.fields import Described

_SWITCHES = ("json", "detach")
_OWN_FLAGS = """\
Flags are the spec's fields: --data.rows 10. A bare name picks a type or a data set: --data mnist.
Lists are written [3,5].

  --json     Print the record alone, as JSON.
  --detach   Submit, print the job, and do not wait.
  --out DIR  Save the report, figures, tables and arrays in this folder.
"""


def _command(kind: str) -> Callable[..., None]:
    def command(*words: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
        if {"--help", "-h"} & set(words):
            print("\n".join(_help(kind)))
            return
        from attractor.cli.jobs import submit
        from attractor.cli.spec_input import assign

        flags = dict(_flags(list(words)))
        json, detach = (flags.pop(switch, "false") != "false" for switch in _SWITCHES)
        out = Path(flags.pop("out")) if "out" in flags else None
        submit(assign({"kind": kind}, list(flags.items())), json=json, detach=detach, out=out)

    return command


def _flags(words: list[str]) -> Iterator[tuple[str, str]]:
    """`--a.b c` and `--a.b=c` give a value, `--a` alone is true, and `--no-a` is false."""
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            raise InvalidInput(f"{word!r} belongs to no flag. Write --FIELD VALUE, and a list as [3,5].")
        flag, equals, text = word[2:].partition("=")
        if not equals:
            alone = flag in _SWITCHES or not words or words[0].startswith("--")
            text = str(not flag.startswith("no-")).lower() if alone else words.pop(0)
        yield flag.removeprefix("no-").replace("-", "_"), text


def _help(kind: str) -> Iterator[str]:
    from attractor.specs.base import JobSpec
    from attractor.specs.fields import describe, purpose, tag
    from attractor.specs.parse import KINDS

    yield f"Usage: attractor {kind} [--FIELD VALUE ...]\n"
    yield f"{textwrap.fill(purpose(KINDS[kind]), 100)}\n\n{_OWN_FLAGS}"
    fields = sorted(describe(KINDS[kind]), key=lambda field: field.name in JobSpec.model_fields)
    for field in fields:
        yield _entry("", field)
    for field in fields:
        for spec in field.specs:
            prefix = f"{field.name}.0." if field.accepts.startswith("list") else f"{field.name}."
            yield "\n" + textwrap.fill(f"--{field.name} {tag(spec) or 'NAME'}: {purpose(spec)}", 100)
            yield from (_entry(prefix, inner) for inner in describe(spec))


def _entry(prefix: str, field: "Described") -> str:
    default = f"  [{field.default}]" if field.default else ""
    text = textwrap.fill(
        field.description.replace("`", ""), 100, initial_indent=" " * 6, subsequent_indent=" " * 6
    )
    return f"  --{prefix}{field.name}  {field.accepts}{default}\n{text}"


recall, classify, represent, capacity, bound, apply, sweep = map(
    _command, ["recall", "classify", "represent", "capacity", "bound", "apply", "sweep"]
)
