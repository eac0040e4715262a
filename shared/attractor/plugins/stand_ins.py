"""Spec classes made from a plug-in's description. They check types and limits; the worker checks the rest."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue, create_model

from attractor.records.plugin import Offered, PluginRecord
from attractor.specs import models  # noqa: F401 - it registers the built-in models
from attractor.specs.base import ACTS_AS, Sizes, Spec
from attractor.specs.registry import Offer, Registry

_TYPES = {"integer": int, "number": float, "boolean": bool, "string": str, "null": type(None)}
_LIMITS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "minItems": "min_length",
    "maxItems": "max_length",
}


def registry_of(records: Iterable[PluginRecord]) -> Registry:
    registry = Registry()
    for record in records:
        if record.failure:
            registry.failures[record.source] = record.failure
        for offered in record.offers:
            registry.add(Offer(offered.name, offered.role, _stand_in(offered), record.source))
    return registry


def _stand_in(offered: Offered) -> type[Spec]:
    class Searched(Spec):
        described_range: ClassVar[dict[str, list[Any]]] = offered.search

        def search_range(self, sizes: Sizes, scale: float, weigh_classes: bool) -> dict[str, list[Any]]:
            return self.described_range

    schema, fields = offered.fields, dict[str, Any]()
    for name, each in schema.get("properties", {}).items():
        default = ... if name in schema.get("required", ()) else each.get("default")
        fields[name] = _annotation(each), Field(default, description=each.get("description"))
    bases: Any = (Searched, *(ACTS_AS[kind] for kind in offered.acts_as))
    return create_model(schema["title"], __base__=bases, __doc__=schema.get("description"), **fields)


def _annotation(schema: Mapping[str, Any]) -> Any:
    if "const" in schema or "enum" in schema:
        return Literal[tuple(schema.get("enum") or [schema["const"]])]
    if "anyOf" in schema:
        return reduce(or_, map(_annotation, schema["anyOf"]))
    kind = schema.get("type", "")
    plain = list[_annotation(schema.get("items", {}))] if kind == "array" else _TYPES.get(kind, JsonValue)  # type: ignore[misc]
    limits = {word: schema[key] for key, word in _LIMITS.items() if key in schema}
    return Annotated[plain, Field(**limits)] if limits else plain
