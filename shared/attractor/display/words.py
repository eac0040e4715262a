"""Numbers, settings and specs as a reader would say them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any


def number(value: Any) -> str:
    """A measurement to about four figures. Anything else is left as it is."""
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return setting(value)
    if isinstance(value, float) and abs(value) >= 1e12:
        return f"{value:.4g}"
    if value == round(value) or abs(value) >= 1e4:
        return f"{round(value):,}"
    return f"{value:,.2f}" if abs(value) >= 100 else f"{value:.4g}"


def setting(value: Any) -> str:
    """A field of a spec, as one would type it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pretty(spec: Any, indent: str = "") -> str:
    """JSON in which whatever is short stays on one line."""
    line, deeper = json.dumps(spec, ensure_ascii=False), indent + "  "
    if len(line) > 44 and isinstance(spec, list) and all(isinstance(item, dict) for item in spec):
        return f"[{', '.join(pretty(item, indent) for item in spec)}]"
    if len(line) <= 44 or not isinstance(spec, dict):
        return line
    fields = [f"{deeper}{pretty(name)}: {pretty(value, deeper)}" for name, value in spec.items()]
    return "{\n" + ",\n".join(fields) + f"\n{indent}}}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 99.95:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 classes"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names in quotes, followed by the number of those that are left out."""
    names = list(names)
    shown = ", ".join(repr(name[:80] if isinstance(name, str) else name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def title(spec: Mapping[str, Any]) -> str:
    """The job's own name, or else what it runs on what."""
    if spec.get("name"):
        return str(spec["name"])
    match spec.get("kind"):
        case "sweep":
            return f"{title(spec['base'])} by {', '.join(spec['grid'])}"
        case "capacity" if isinstance(spec.get("models"), list):
            rules = [each.get("rule") if isinstance(each, Mapping) else None for each in spec["models"]]
            names = [
                spoken(rule or model_name(each)) for rule, each in zip(rules, spec["models"], strict=True)
            ]
            return f"capacity of {', '.join(dict.fromkeys(names))}"
        case "bound":
            return f"{model_name(spec.get('bound'))} bound"
        case "apply" if spec.get("uploads") and str(spec.get("model")).startswith("model_"):
            return f"{spec.get('action') or 'apply'} on {spec['uploads']['file']['name']}"  # An id says less.
        case "apply":
            return f"{spec.get('action') or 'apply'} with {spec.get('model')}"
    data = spec.get("data")
    name, rows = (data.get("name"), data.get("rows")) if isinstance(data, Mapping) else (data, None)
    what = model_name(spec["model"]) if spec.get("model") else str(spec.get("kind"))
    return f"{what} on {some_of(len(rows) if isinstance(rows, list) else rows, name)}" if name else what


def some_of(rows: int | None, data: str) -> str:
    return f"{number(rows)} row{'s' * (rows != 1)} of {data}" if rows else data


def model_name(model: Any) -> str:
    """Its type, with the one setting that says most about it. A sweep's base may leave either out."""
    if not isinstance(model, Mapping):
        return spoken(str(model))
    telling = [model.get(field) for field in ("rule", "kernel", "energy", "memory")]
    kinds = [model_name(each) for each in (model.get("type"), *telling) if each]
    return f"{kinds[0]} ({', '.join(kinds[1:])})" if kinds[1:] else kinds[0] if kinds else "model"
