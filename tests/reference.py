"""Writes docs/reference.md from the spec classes and the settings: `python -m tests.reference`."""

from pathlib import Path

from attractor.settings import Settings
from attractor.specs.base import BoundSpec, JobSpec, ModelSpec, variants
from attractor.specs.fields import describe, purpose, tag
from attractor.specs.parse import KINDS
from attractor.specs.registry import offered

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in line)} |" for line in lines)


def section(title, spec, skip=()):
    fields = [field for field in describe(spec) if field.name not in skip]
    rows = [[f"`{f.name}`", f.accepts, f.default, f.description] for f in fields]
    parts = [f"### {title}", purpose(spec), rows and table(["Field", "Accepts", "Default", "Meaning"], rows)]
    return "\n\n".join(filter(None, parts))


def nested(specs, found):
    for inner in (inner for spec in specs for field in describe(spec) for inner in field.specs):
        if inner not in found:
            found.append(inner)
            nested([inner], found)
    return found


def page():
    models, bounds = offered(), variants(BoundSpec)
    others = [spec for spec in nested(KINDS.values(), []) if not issubclass(spec, ModelSpec | BoundSpec)]
    settings = [
        [
            f"`ATTRACTOR_{name.upper()}`",
            "" if f.default_factory or not f.default else str(f.default),
            f.description,
        ]
        for name, f in Settings.model_fields.items()
    ]
    parts = [
        "# Reference",
        "Generated from the spec classes. Only `kind`, and the fields marked required, must be given.",
        "## Jobs",
        section("Every job", JobSpec, ["kind"]),
        *(section(f"`{kind}`", spec, JobSpec.model_fields) for kind, spec in KINDS.items()),
        "## Data, damage and other parts",
        *(section(f"`{tag(spec) or spec.__name__.lower()}`", spec) for spec in others),
        "## Models",
        *(section(f"`{name}`", spec) for name, spec in models.items()),
        "## Bounds",
        *(section(f"`{name}`", spec) for name, spec in bounds.items()),
        "## Settings",
        table(["Variable", "Default", "Meaning"], settings),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
