"""The decorators that register a user's own function or model under its name. See docs/plugins.md."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass, make_dataclass
from typing import Any, get_type_hints

from pydantic import JsonValue, create_model

from attractor.records.plugin import Role
from attractor.specs.base import ACTS_AS, ModelSpec, Spec
from attractor.specs.registry import Offer
from attractor_models.plugins.answers import checked_methods
from attractor_models.plugins.loading import source_of
from attractor_models.protocols import Report
from attractor_models.registry import Definition, borrow, definitions, register

_TENSORS = {
    "rule": ("patterns",),
    "similarity": ("cues", "patterns"),
    "separation": ("scores",),
    "energy": ("overlaps",),
}
_METHODS = {
    "memory": ("store", "recall"),
    "encoder": ("learn", "encode", "decode"),
    "classifier": ("fit", "predict"),
}


def rule[Code: Callable[..., Any]](function: Code) -> Code:
    """For `hopfield`: (P, N) patterns of -1 and +1 -> (N, N) weights, or weights and biases."""
    return _offer("rule", function)


def similarity[Code: Callable[..., Any]](function: Code) -> Code:
    """For `softmax`: (C, N) cues and (P, N) patterns -> (C, P) scores, higher for more alike."""
    return _offer("similarity", function)


def separation[Code: Callable[..., Any]](function: Code) -> Code:
    """For `softmax`: (C, P) similarities times `beta` -> (C, P) weights of the patterns."""
    return _offer("separation", function)


def energy[Code: Callable[..., Any]](function: Code) -> Code:
    """For `dense`: F in E = -sum of F(overlap), applied to each of a tensor of overlaps from -1 to 1."""
    return _offer("energy", function)


def model(spec: type[ModelSpec]) -> Callable[[type], type]:
    """A whole model. The class gets the spec's fields as attributes, and has the methods of its protocols."""
    kinds = [kind for kind, base in ACTS_AS.items() if isinstance(spec, type) and issubclass(spec, base)]
    if not kinds:
        raise TypeError(
            "Write `@model(MySpec)`, where MySpec is a MemorySpec, EncoderSpec or ClassifierSpec."
        )
    if not isinstance(name := spec.model_fields["type"].default, str):
        raise TypeError(f'{spec.__name__} needs a name, as in `type: Literal["mine"] = "mine"`.')

    def offer(given: type) -> type:
        needed = ["coding", "state", "load", *(method for kind in kinds for method in _METHODS[kind])]
        if missing := [each for each in needed if not hasattr(given, each)]:
            raise TypeError(f"The class {given.__name__} lacks {', '.join(f'`{each}`' for each in missing)}.")
        # A class whose validator is still deferred breaks when one process unpickles it twice.
        spec.model_rebuild(raise_errors=False)
        source = source_of(given)
        complete = _completed(given, spec, f"The model {name!r} of {source}")
        register(Definition(Offer(name, "model", spec, source), complete))
        return complete

    return offer


def given_as(role: Role, function: Callable[..., Any]) -> Definition:
    """The definition of a function that is passed in place of a name. It need not have been decorated."""
    known = definitions().get(function.__name__)
    if known and known.code is function:
        return known
    return borrow(_defined(role, function))


def _offer[Code: Callable[..., Any]](role: Role, function: Code) -> Code:
    register(_defined(role, function))
    return function


def _defined(role: Role, function: Callable[..., Any]) -> Definition:
    """The parameters after the tensors become fields, with their annotations or their defaults' types."""
    name, hints = function.__name__, get_type_hints(function, include_extras=True)
    parameters, takes = list(inspect.signature(function).parameters.values()), _TENSORS[role]
    tensors, keywords = parameters[: len(takes)], parameters[len(takes) :]
    is_starred = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters)
    if is_starred or sum(each.kind != each.KEYWORD_ONLY for each in tensors) < len(takes):
        raise TypeError(f"Write the {role} as `def {name}({', '.join(takes)})`, followed by named arguments.")
    fields: dict[str, Any] = {}
    for each in keywords:
        default = ... if each.default is each.empty else each.default
        usual = type(default) if isinstance(default, int | float | str) else JsonValue
        fields[each.name] = hints.get(each.name, float | None if default is None else usual), default
    spec = create_model(name, __base__=Spec, __doc__=inspect.getdoc(function), **fields)
    return Definition(Offer(name, role, spec, source_of(function)), function)


def _completed(given: type, spec: type[ModelSpec], who: str) -> type:
    """A subclass with the spec's fields, an empty report if it has none, and checks of its results."""
    added: dict[str, Any] = {"__module__": given.__module__, "__doc__": given.__doc__}
    if not hasattr(given, "report"):
        added["report"] = lambda self: Report()
    added |= checked_methods(given, spec, who)
    if is_dataclass(given) or "__init__" in vars(given):
        return type(given.__name__, (given,), added)
    fields = [(name, Any) for name in spec.model_fields if name != "type"]
    complete = make_dataclass(given.__name__, fields, bases=(given,), namespace=added, kw_only=True, eq=False)
    complete.__module__ = given.__module__
    return complete
