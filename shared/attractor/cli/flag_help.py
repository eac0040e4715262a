"""What the commands of the job kinds say about their flags: in `--help`, and when one is refused."""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attractor.cli.connect import available_plugins
from attractor.errors import AttractorError, InvalidInput
from attractor.plugins.stand_ins import registry_of
from attractor.specs.base import JobSpec
from attractor.specs.fields import Described, describe, purpose, tag
from attractor.specs.parse import KINDS
from attractor.specs.registry import HOSTS, Registry

_EXAMPLES = {
    "recall": "--data mnist --data.rows 10 --model hebb --damage flip",
    "classify": "--data digits --model svm --search auto --name reader",
    "represent": "--data digits --model rbm --model.hidden 16 --name small",
    "capacity": "--models hebb storkey --neurons 100 400 --loads 0.1 0.2 0.3 0.4",
    "bound": "likelihood --model small --data digits",
    "apply": "--model reader --data digits --data.rows 20",
    "sweep": "--base.kind recall --base.model hebb --grid.data.rows 2 3 10",
}
_OWN_FLAGS = """\
Flags are the spec's fields. A bare name picks a type or a data set, and several values make a list.

  --json     Print the record alone, as JSON.
  --detach   Submit, print the job, and do not wait.
  --out DIR  Save the report, figures, tables and arrays in this folder.
"""


def usage(kind: str, flags: Mapping[str, str]) -> Iterator[str]:
    """Of the types that a field can hold, only the one chosen in `flags`, or the default, is spelt out."""
    yield f"Usage: attractor {kind} [--FIELD VALUE ...]\n       attractor {kind} {_EXAMPLES[kind]}\n"
    yield f"{textwrap.fill(purpose(KINDS[kind]), 100)}\n\n{_OWN_FLAGS}"
    plugins = _plugins()
    fields = sorted(describe(KINDS[kind], plugins), key=lambda field: field.name in JobSpec.model_fields)
    yield from (_entry("", field) for field in fields)
    for field in fields:
        prefix = f"{field.name}.0." if field.accepts.startswith("list") else f"{field.name}."
        tags = [tag(spec) for spec in field.specs]
        asked = flags.get(field.name) or flags.get(f"{prefix}type") or ""
        function = plugins.offers.get(asked)
        host = function and HOSTS.get(function.role)
        wishes = [host.type if host else asked, field.default, "hopfield"]
        chosen = next((wish for wish in wishes if wish and wish in tags), None)
        for spec in field.specs:
            if tag(spec) in (chosen, None):
                yield "\n" + textwrap.fill(f"--{field.name} {tag(spec) or 'NAME'}: {purpose(spec)}", 100)
                yield from (_entry(prefix, inner) for inner in describe(spec))
        if others := [spec for spec in field.specs if tag(spec) not in (chosen, None)]:
            yield f"\n--{field.name} TYPE --help lists the fields of each of these:"
            yield from (_wrapped(f"{tag(spec)}: {purpose(spec)}", first=2) for spec in others)


def _plugins() -> Registry:
    """Help is given even where the service does not answer."""
    with suppress(AttractorError):
        return registry_of(available_plugins(patience=0))
    return Registry()


def _entry(prefix: str, field: Described) -> str:
    default = {"": "", "required": "  (required)"}.get(field.default, f"  (default {field.default})")
    return f"  --{prefix}{field.name}  {field.accepts}{default}\n{_wrapped(field.description, first=6)}"


def _wrapped(text: str, first: int) -> str:
    return textwrap.fill(text.replace("`", ""), 100, initial_indent=" " * first, subsequent_indent=" " * 6)


def in_flags(refusal: InvalidInput, kind: str, flags: Mapping[str, str]) -> InvalidInput:
    """The same refusal, with the remedy as one would type it."""
    fields = {field.name: field for field in describe(KINDS[kind])}
    errors = {}
    for name, message in refusal.errors.items():
        text = flags.get(name, "")
        homes = [
            f"--{field.name}.{name}"
            for field in fields.values()
            if name not in fields and any(name in spec.model_fields for spec in field.specs)
        ]
        parent, _, leaf = name.partition(".")
        owners = (
            [tag(spec) for spec in fields[parent].specs if leaf in spec.model_fields]
            if parent in fields
            else []
        )
        if all(owners) and owners and "no such field" in message:
            message += f" It belongs to --{parent} {' or '.join(map(str, owners))}."
        elif homes:
            message = f"There is no such flag. Did you mean {' or '.join(homes)}?"
        elif name in fields and name not in flags and len(fields[name].specs) > 1:
            message += f" Choose from: {fields[name].accepts}."
        elif "," in text and not text.startswith(("[", "{")):
            message += f" Separate the values of a list with spaces: --{name} {text.replace(',', ' ')}"
        elif text and "valid list" in message:
            message += f" For a list of one, write --{name} '[{text}]'"
        elif name == "data.name" and "data" in flags and Path(flags["data"]).exists():
            verb = "`attractor models` takes files" if kind == "apply" else "Add it with `attractor data add`"
            message = f"--data takes the name of a data set, and {flags['data']} is a path. {verb}."
        errors[name] = message
    return refusal if errors == refusal.errors else InvalidInput.of_fields(errors)
