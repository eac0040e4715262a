"""One command for each job kind, whose flags are the dotted fields of its spec."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path

from attractor.errors import InvalidInput

_SWITCHES = ("json", "detach", "help")


def _command(kind: str) -> Callable[..., None]:
    def command(*words: str) -> None:
        listed = ["--help" if word == "-h" else word for word in words]
        named = kind == "bound" and listed and not listed[0].startswith("--")
        flags = _of_bound(listed) if named else dict(_flags(listed))
        json, detach, wants_help = (flags.pop(switch, "false") != "false" for switch in _SWITCHES)
        if wants_help:
            from attractor.cli.flag_help import usage

            print("\n".join(usage(kind, flags)))
            return
        from attractor.cli.jobs import submit
        from attractor.cli.spec_input import assign

        out = Path(flags.pop("out")) if "out" in flags else None
        try:
            submit(assign({"kind": kind}, list(flags.items())), json=json, detach=detach, out=out)
        except InvalidInput as refusal:
            from attractor.cli.flag_help import in_flags

            raise in_flags(refusal, kind, flags) from None

    return command


def _flags(words: list[str]) -> Iterator[tuple[str, str]]:
    """`--a.b c` and `--a.b=c` give a value, `--a c d` a list, `--a` alone is true, and `--no-a` is false."""
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            raise InvalidInput(f"{word!r} belongs to no flag. Write --FIELD VALUE; --help lists the fields.")
        flag, equals, text = word[2:].partition("=")
        if not equals:
            values = [] if flag in _SWITCHES else [*takewhile(lambda word: not word.startswith("--"), words)]
            del words[: len(values)]
            if flag.rpartition(".")[2] in ("out", "name") and len(values) != 1:
                raise InvalidInput(f"--{flag} takes one value. Put it in quotes if it has spaces.")
            text = _joined(values) if values else str(not flag.startswith("no-")).lower()
        yield flag.removeprefix("no-").replace("-", "_"), text


def _joined(values: list[str]) -> str:
    """The shell splits an unquoted `[3, 5]` into words too."""
    if len(values) == 1 or values[0].startswith("["):
        return " ".join(values)
    return f"[{', '.join(value.rstrip(',') for value in values)}]"


def _of_bound(words: list[str]) -> dict[str, str]:
    """`bound cover --points 9` is short for `bound --bound cover --bound.points 9`."""
    from attractor.specs.base import JobSpec

    outer = {*JobSpec.model_fields, *_SWITCHES, "out", "bound"}
    return {"bound": words[0]} | {
        flag if flag.partition(".")[0] in outer else f"bound.{flag}": text for flag, text in _flags(words[1:])
    }


COMMANDS = {
    kind: _command(kind)
    for kind in ("recall", "classify", "represent", "capacity", "bound", "apply", "sweep")
}
recall, classify, represent, capacity, bound, apply, sweep = COMMANDS.values()
