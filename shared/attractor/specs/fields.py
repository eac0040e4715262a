"""The fields of spec classes in plain words, for `--help` and the reference page."""

import inspect
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.json_schema import SkipJsonSchema
from pydantic_core import to_jsonable_python

from attractor.specs.base import MemorySpec, Spec
from attractor.specs.registry import AnyOf, Registry

_WORDS = {int: "integer", float: "number", bool: "true or false", str: "text", dict: "object"}
_LIMITS = {"ge": "from", "gt": "above", "le": "to", "lt": "below"}


@dataclass(frozen=True)
class Described:
    name: str
    accepts: str
    default: str
    description: str
    specs: list[type[Spec]]  # The spec classes that it can hold.


def tag(spec: type[Spec]) -> str | None:
    """The `kind` or `type` that selects this class."""
    field = spec.model_fields.get("kind") or spec.model_fields.get("type")
    return field.default if field and isinstance(field.default, str) else None


def purpose(spec: type[Spec]) -> str:
    return " ".join(inspect.cleandoc(spec.__doc__ or "").split())


def describe(spec: type[Spec], plugins: Registry | None = None) -> Iterator[Described]:
    if not spec.__pydantic_fields_complete__:  # It refers to a class defined after it.
        spec.model_rebuild()
    for name, field in spec.model_fields.items():
        internal = any(isinstance(rule, SkipJsonSchema) for rule in field.metadata)  # type: ignore[misc]
        if internal or (name in ("kind", "type") and tag(spec)):
            continue
        limits = [
            f"{word} {getattr(rule, limit):,.16g}"
            for limit, word in _LIMITS.items()
            for rule in field.metadata
            if getattr(rule, limit, None) is not None
        ]
        annotation = _spelt_out(field.rebuild_annotation(), plugins or Registry())
        accepts = ", ".join(dict.fromkeys(_words(annotation)))
        default = "required" if field.is_required() else _shown(field.get_default(call_default_factory=True))
        specs = list(dict.fromkeys(_specs(annotation)))
        yield Described(name, " ".join([accepts, *limits]), default, field.description or "", specs)


def _shown(value: Any) -> str:
    if isinstance(value, Spec):
        return tag(type(value)) or ""
    if isinstance(value, list) and any(isinstance(item, MemorySpec) for item in value):
        return f"[{', '.join(item.short_name() for item in value)}]"
    return "" if value is None else value if isinstance(value, str) else json.dumps(to_jsonable_python(value))


def _spelt_out(annotation: Any, plugins: Registry) -> Any:
    """With the union of its models in place of each `AnyOf`."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        choices = [part for part in parts[1:] if isinstance(part, AnyOf)]
        return reduce(or_, choices[0].arms(plugins)) if choices else _spelt_out(parts[0], plugins)
    if origin in (Union, UnionType, list):
        inner = tuple(_spelt_out(part, plugins) for part in parts)
        return list[inner] if origin is list else Union[inner]  # type: ignore[valid-type]  # noqa: UP007
    return annotation


def _arms(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)


def _is_spec(annotation: Any) -> bool:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Spec)


def _words(annotation: Any) -> Iterator[str]:
    origin = get_origin(annotation)
    if origin is Literal:
        yield from map(str, get_args(annotation))
    elif origin in (list, tuple):
        yield f"list of {' or '.join(dict.fromkeys(_words(get_args(annotation)[0])))}"
    elif _is_spec(annotation):
        yield tag(annotation) or "object"
    elif (origin or annotation) in _WORDS:
        yield _WORDS[origin or annotation]
    elif annotation is not NoneType:
        for arm in _arms(annotation):
            yield from _words(arm)


def _specs(annotation: Any) -> Iterator[type[Spec]]:
    if _is_spec(annotation):
        yield annotation
    elif get_origin(annotation) is not Literal:
        for arm in _arms(annotation):
            yield from _specs(arm)
