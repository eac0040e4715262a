"""Specs addressed by dotted fields, as grids, searches and flags do."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from attractor.errors import InvalidInput

_NUMBERED = re.compile(r"models\.(\d+)")


def with_changes(spec: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a plain spec with each dotted field set. A number indexes a list.

    Where the spec lists no `models`, it gets those that the changes number, as in `models.0.rule`.
    """
    changed = copy.deepcopy(dict(spec))
    if numbered := {found[1] for dotted in changes if (found := _NUMBERED.match(dotted))}:
        changes = {"models": changed.get("models", [{} for _ in numbered])} | dict(changes)
        if isinstance(changes["models"], str):
            changes["models"] = [changes["models"]]
    for dotted, value in changes.items():
        *parents, last = dotted.split(".")
        node: Any = changed
        for depth, part in enumerate(parents):
            key = _key(node, part, dotted)
            child = node[key] if isinstance(node, list) else node.get(key)
            if isinstance(child, str):  # A bare name, as in "model": "svm".
                child = {"name" if part == "data" else "type": child}
            elif not isinstance(child, dict | list):
                child = {}
            node[key] = node = child
            if part in ("grid", "search"):  # Their own keys are dotted.
                last = ".".join([*parents[depth + 1 :], last])
                break
        node[_key(node, last, dotted)] = copy.deepcopy(value)
    return changed


def _key(node: dict[str, Any] | list[Any], part: str, dotted: str) -> Any:
    if isinstance(node, dict):
        return part
    if not part.isdecimal() or len(part) > 9 or int(part) >= len(node):
        raise InvalidInput(f"{part!r} must index a list of {len(node)}, counting from 0.", field=dotted)
    return int(part)


def flatten(spec: Mapping[str, Any]) -> dict[str, Any]:
    """The leaves of a plain spec, by dotted field."""
    leaves: dict[str, Any] = {}
    for field, value in spec.items():
        if isinstance(value, Mapping) and value:
            leaves |= {f"{field}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            leaves[field] = value
    return leaves
