"""Specs from files and from flags."""

import json
import sys
import tomllib
from pathlib import Path
from typing import Any

import yaml

from attractor.errors import InvalidInput
from attractor.specs.dotted import with_changes


def read_spec(path: Path) -> dict[str, Any]:
    """By the file's ending; anything else, and `-` for standard input, is read as YAML, which holds JSON."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        match path.suffix.lower():
            case ".json":
                spec = json.loads(content)
            case ".toml":
                spec = tomllib.loads(content.decode("utf-8-sig"))
            case _:
                spec = yaml.safe_load(content)
    except (ValueError, yaml.YAMLError) as error:
        raise InvalidInput(f"{path} cannot be read as a spec: {error}") from None
    if not isinstance(spec, dict):
        raise InvalidInput(f'{path} must hold one spec, such as {{"kind": "recall"}}.')
    return spec


def assign(spec: dict[str, Any], assignments: list[tuple[str, str]]) -> dict[str, Any]:
    """Whole objects are set before their fields, so `--model.rule hebb --model hopfield` keeps the rule."""
    ordered = sorted(assignments, key=lambda pair: pair[0].count("."))
    return with_changes(spec, {field: _value(field, text) for field, text in ordered})


def _value(field: str, text: str) -> Any:
    """A plain value stays text, for the spec to convert: only it knows whether 007 is a number or a name."""
    if text == "null":
        return None
    if not text.startswith(("[", "{")) or field.rpartition(".")[2] == "name":
        return text
    try:
        return json.loads(text)
    except ValueError:
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError:
            raise InvalidInput(
                f"{text!r} is not a list such as [1, 2], nor an object.", field=field
            ) from None
