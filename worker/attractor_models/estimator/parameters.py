"""From a spec's fields to an estimator's parameters, and back.

Defaults are attributes of the class, and an instance holds only what it was given. So the spec can tell
`Dense(degree=3)`, which implies the polynomial energy, from `Dense()`.
"""

import inspect
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from attractor.specs.base import MemorySpec, ModelSpec
from attractor.specs.registry import HOSTS
from attractor_models.plugins import given_as
from attractor_models.registry import Definition, definitions


class Parameter(NamedTuple):
    default: Any
    description: str


_OF_ALL = {
    "device": Parameter(
        "auto", "`cpu`, `cuda` or `cuda:1`. `auto` takes a GPU for heavy work, if there is one."
    ),
    "random_state": Parameter(0, "The seed. The same one gives the same model, and None draws a new one."),
}
_BINARIZE = Parameter(
    False,
    "Threshold all rows midway between the least and the greatest training value. Without it, a binary "
    "model refuses rows of more than two values.",
)
_DAMAGE = Parameter(
    None,
    "For a memory that is trained: the damage that it learns to undo, as in the `recall` job, such as "
    '{"type": "flip", "fraction": 0.2}. By default `erase`. An encoder that has one is fitted as a memory.',
)


class Parameters(BaseEstimator):  # type: ignore[misc]
    """Every public attribute is a parameter. A keyword that the spec lacks may be a plug-in's field."""

    spec_class: ClassVar[type[ModelSpec]]
    start_from: Any  # Where the spec has such a field.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep)) | self._given()

    def set_params(self, **parameters: Any) -> Self:
        self.__dict__.update({name: value for name, value in parameters.items() if "__" not in name})
        super().set_params(**parameters)
        return self

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        for name in clone._given().keys() - self._given().keys():
            delattr(clone, name)
        if "start_from" in vars(self):  # Only a fitted model has layers to lend.
            clone.start_from = self.start_from
        return clone

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_" != name[-1]}

    def _fields(self) -> dict[str, Any]:
        """What was given for the spec, as plain data."""
        others = _not_of_spec(type(self))  # type: ignore[arg-type]
        given = {name: value for name, value in self._given().items() if name not in others}
        fields = {name: plain(value) for name, value in given.items()}
        return fields | {"type": self.spec_class.model_fields["type"].default}

    def _nameable(self) -> list[Definition]:
        """The plug-ins that a search could name, which its other processes would not find by themselves."""
        own, fields = self.spec_class.model_fields["type"].default, self.spec_class.model_fields.values()
        holds_a_model = any(
            isinstance(each.get_default(call_default_factory=True), ModelSpec) for each in fields
        )
        return [
            each
            for name, each in definitions().items()
            if not each.is_installed
            and (holds_a_model or own in (name, HOSTS.get(each.offer.role, ("",))[0]))
        ]


@cache
def _not_of_spec(cls: Any) -> frozenset[str]:
    """The parameters of the estimator itself, and those that a subclass adds."""
    names = {*cls._get_param_names(), *_OF_ALL}
    return frozenset(names - cls.spec_class.model_fields.keys())


def functions_given(given: Any) -> Iterator[Definition]:
    """The functions that stand for their names among an estimator's arguments, at any depth."""
    arguments = given._given() if isinstance(given, Parameters) else given
    if isinstance(arguments, Mapping):
        for name, value in arguments.items():
            if name in HOSTS and inspect.isfunction(value):
                yield given_as(name, value)
            elif name != "start_from":
                yield from functions_given(value)


def plain(value: Any) -> Any:
    """As a spec takes it. An estimator stands for its spec, and a plug-in's function for its name."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Parameters):
        return value._fields()
    if isinstance(value, Mapping):
        return {plain(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return getattr(value, "__name__", value) if callable(value) else value


def declared(spec: type[ModelSpec]) -> type[ModelSpec]:
    """The class that introduced this spec's `type`. A plug-in's fields come in a subclass of it."""
    name = spec.model_fields["type"].default
    bases = (base for base in reversed(spec.__mro__) if issubclass(base, ModelSpec))
    return next(base for base in bases if base.model_fields["type"].default == name)


def namespace(spec: type[ModelSpec]) -> dict[str, Any]:
    """The body of the estimator's class: the defaults, `__init__` and the docstring."""
    parameters = _parameters(spec)
    defaults = {name: parameter.default for name, parameter in parameters.items()}

    def __init__(self: Parameters, **given: Any) -> None:
        self.__dict__.update(given)

    kinds = inspect.Parameter
    __init__.__qualname__ = f"{spec.__name__}.__init__"
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            kinds("self", kinds.POSITIONAL_OR_KEYWORD),
            *(kinds(name, kinds.KEYWORD_ONLY, default=default) for name, default in defaults.items()),
            kinds("plugin_fields", kinds.VAR_KEYWORD),
        ]
    )
    entries = (
        f"{name} : default={default!r}\n{textwrap.indent(textwrap.fill(description, 100), '    ')}"
        for name, (default, description) in parameters.items()
    )
    doc = "\n\n".join([inspect.getdoc(spec) or "", "Parameters\n----------\n" + "\n\n".join(entries)])
    return defaults | {"spec_class": spec, "__init__": __init__, "__doc__": doc}


def _parameters(spec: type[ModelSpec]) -> dict[str, Parameter]:
    parameters, has_memory = {}, issubclass(spec, MemorySpec)
    for name, field in spec.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        has_memory |= isinstance(default, MemorySpec)
        # scikit-learn wants defaults that cannot be changed in place.
        default = default.type if isinstance(default, ModelSpec) else default
        default = tuple(default) if isinstance(default, list) else default
        parameters[name] = Parameter(default, field.description or "")
    del parameters["type"]
    return parameters | ({"damage": _DAMAGE, "binarize": _BINARIZE} if has_memory else {}) | _OF_ALL
