"""The models that can be asked for, built in or plugged in, and the spec class of each.

A plug-in offers whole models, or functions that fill one role in a built-in memory. This module holds only
their fields. The code is in `attractor_models.registry`, which the API never imports.
"""

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import Field, GetJsonSchemaHandler, TypeAdapter, create_model
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import PydanticCustomError, core_schema

from attractor.errors import InvalidInput
from attractor.records.plugin import Role
from attractor.specs.base import ModelSpec, Spec, field_error, suggest


class Host(NamedTuple):
    """The memory that has a field named after a role, and those of its fields that the function may take."""

    type: str
    lends: tuple[str, ...] = ()


HOSTS: dict[Role, Host] = {
    "rule": Host("hopfield", ("epochs",)),
    "similarity": Host("softmax", ("alpha", "k", "degree")),
    "separation": Host("softmax", ("alpha", "k", "degree")),
    "energy": Host("dense", ("beta", "degree")),
}


@dataclass(frozen=True)
class Offer:
    """`fields` is a model's spec class, or a class that holds a function's keyword arguments."""

    name: str
    role: Role
    fields: type[Spec]
    source: str | None = None  # The plug-in's file or module. A built-in model has none.


@dataclass(eq=False)
class Registry:
    offers: dict[str, Offer] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # Why each broken plug-in did not load.

    def add(self, offer: Offer) -> None:
        """A source may define a name again, as a notebook does when a cell is run twice."""
        earlier = self.offers.get(offer.name)
        if earlier and earlier.source != offer.source:
            raise ValueError(f"{earlier.source} already offers the name {offer.name!r}. Choose another.")
        if offer.source and offer.name in {*BUILT_IN.offers, *_choices("rule"), *_choices(offer.role)}:
            raise ValueError(f"The name {offer.name!r} is built in. Choose another.")
        if host := HOSTS.get(offer.role):
            for name in (offer.fields.model_fields.keys() & _spec_of(host).model_fields) - set(host.lends):
                raise ValueError(
                    f"The argument `{name}` of {offer.name!r} is also a field of `{host.type}`, where it "
                    "means something else. Rename the argument."
                )
        self.offers[offer.name] = offer


BUILT_IN = Registry()
_NO_PLUGINS = Registry()
# The plug-ins that a JSON schema lists. The OpenAPI document, which needs no token, has none.
LISTED = ContextVar("LISTED", default=_NO_PLUGINS)
_sources: list[Callable[[], Registry]] = [lambda: _NO_PLUGINS]


def take_plugins_from(source: Callable[[], Registry]) -> None:
    """A process that runs models loads the plug-ins' code, and any other reads a description of them."""
    _sources.append(source)


def plugins() -> Registry:
    """Asked only about names that are not built in, so that no plug-in can hold up any other job."""
    return _sources[-1]()


def offered(base: type[ModelSpec] = ModelSpec, extra: Registry = _NO_PLUGINS) -> dict[str, type[ModelSpec]]:
    """The spec classes under `base` by their `type`, for display: each lists all of `extra`'s functions."""
    found: dict[str, type[ModelSpec]] = {}
    for name, offer in sorted((BUILT_IN.offers | extra.offers).items()):
        if issubclass(offer.fields, base):
            guests = tuple(each for each in extra.offers.values() if HOSTS.get(each.role, ("",))[0] == name)
            found[name] = _listing(offer.fields, guests) if guests else offer.fields
    return found


def functions_in(given: Mapping[str, Any]) -> list[Offer]:
    """The plug-ins' functions that a model's plain spec names. Refuses a name that nothing offers."""
    found = []
    for role, host in HOSTS.items():
        name = given.get(role)
        if given.get("type") == host.type and isinstance(name, str) and name not in _choices(role):
            known = {key: each for key, each in plugins().offers.items() if each.role == role}
            if name not in known:
                raise _not_offered(role, name, [*_choices(role), *known])
            found.append(known[name])
    return found


def plugins_in(spec: ModelSpec) -> Iterator[Offer]:
    """All that a model needs from plug-ins."""
    if spec.type not in BUILT_IN.offers:
        yield plugins().offers[spec.type]
    yield from functions_in(dict(spec))
    for _, value in spec:
        if isinstance(value, ModelSpec):
            yield from plugins_in(value)


def suits_gpu(spec: ModelSpec) -> bool:
    """A plug-in may never have been tried on a GPU, so it goes there only when a user asks."""
    return spec.gpu_helps() and not any(plugins_in(spec))


def require_plugins(needed: Mapping[str, str], field: str | None = None) -> None:
    """`needed` is what a saved model's record lists: each name, with the plug-in that offered it."""
    for name, source in needed.items():
        if name not in (installed := plugins()).offers:
            failure = installed.failures.get(source)
            state = (
                f"did not load: {failure}" if failure else "is not installed. List it in ATTRACTOR_PLUGINS."
            )
            raise InvalidInput(
                f"The model needs {name!r}, from the plug-in {source}, which {state}", field=field
            )


def _spelt_out(given: Mapping[str, Any]) -> dict[str, Any]:
    """Expands a `type` that names a rule or a plug-in's function, such as `storkey`, into its memory."""
    name = given.get("type")
    if not isinstance(name, str) or name in BUILT_IN.offers:
        return dict(given)
    offer = None if name in _choices("rule") else plugins().offers.get(name)
    role: Role = "rule" if name in _choices("rule") else offer.role if offer else "model"
    return {role: name, **given, "type": HOSTS[role].type} if role in HOSTS else dict(given)


@dataclass(frozen=True)
class AnyOf:
    """Annotates a field that takes any model under `base`. A bare name stands for a model's defaults."""

    base: type[ModelSpec]
    default: str | None = None

    def arms(self, extra: Registry = _NO_PLUGINS) -> list[type[ModelSpec]]:
        """The default comes first, which is how the form and the help know it."""
        specs = offered(self.base, extra)
        return [specs[name] for name in sorted(specs, key=lambda name: name != self.default)]

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        as_its_own_class = core_schema.simple_ser_schema("any")
        return core_schema.no_info_plain_validator_function(self._validate, serialization=as_its_own_class)

    def __get_pydantic_json_schema__(self, _: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        union: Any = reduce(or_, self.arms(LISTED.get()))
        return handler(TypeAdapter(Annotated[union, Field(discriminator="type")]).core_schema)

    def _validate(self, given: Any) -> ModelSpec:
        if isinstance(given, self.base):
            return given
        given = {"type": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise PydanticCustomError(
                "model_type", "It should be a model's name, or an object with its fields"
            )
        given = _spelt_out({"type": self.default} | given)
        if (name := given["type"]) is None:
            raise field_error("type", "This is required.")
        offer = BUILT_IN.offers.get(str(name)) or plugins().offers.get(str(name))
        if not offer or not issubclass(offer.fields, self.base):
            raise _not_offered("type", str(name), self._names())
        return _extended(offer.fields, tuple(functions_in(given))).model_validate(given)

    def _names(self) -> list[str]:
        extra = plugins()
        types = offered(self.base, extra)
        functions = [n for n, each in extra.offers.items() if HOSTS.get(each.role, ("",))[0] in types]
        return [*types, *(_choices("rule") if "hopfield" in types else ()), *functions]


def _spec_of(host: Host) -> type[Spec]:
    return BUILT_IN.offers[host.type].fields


@cache
def _choices(role: Role) -> tuple[str, ...]:
    """The built-in names in a role."""
    return get_args(_spec_of(HOSTS[role]).model_fields[role].annotation) if role in HOSTS else ()


def _not_offered(field: str, name: str, choices: list[str]) -> PydanticCustomError:
    broken = [f" The plug-in {source} did not load: {why}" for source, why in plugins().failures.items()]
    return field_error(field, f"{name[:80]!r} is not offered here. {suggest(name, choices)}{''.join(broken)}")


def _subclass(spec: type[ModelSpec], fields: dict[str, Any]) -> type[ModelSpec]:
    return create_model(spec.__name__, __base__=spec, __doc__=spec.__doc__, **fields)


@cache
def _extended(spec: type[ModelSpec], functions: tuple[Offer, ...]) -> type[ModelSpec]:
    """The spec with these functions chosen, and with their keyword arguments as fields."""
    fields: dict[str, Any] = {}
    for offer in functions:
        fields[offer.role] = Literal[offer.name], ...
        fields |= {name: (each.annotation, each) for name, each in offer.fields.model_fields.items()}
    return _subclass(spec, fields) if functions else spec


@cache
def _listing(spec: type[ModelSpec], functions: tuple[Offer, ...]) -> type[ModelSpec]:
    """The spec with all these functions among its choices. Their fields say which function they are for."""
    own = spec.model_fields
    fields: dict[str, Any] = {
        name: (each.annotation, each.default, each.description or "") for name, each in own.items()
    }
    changed = set()
    for offer in functions:
        choices, default, text = fields[offer.role]
        purpose = " ".join((offer.fields.__doc__ or "").split("\n\n")[0].split())
        text = f"{text} `{offer.name}` is from {offer.source}. {purpose}".strip()
        fields[offer.role] = Literal[(*get_args(choices), offer.name)], default, text
        for name, each in offer.fields.model_fields.items():
            accepts, default, text = fields.get(name, (None, None, ""))
            usual = "Required." if each.is_required() else f"By default {each.get_default()}."
            text = " ".join(filter(None, [text, f"For `{offer.name}`:", each.description, usual]))
            fields[name] = accepts if name in own else each.annotation | accepts, default, text
        changed |= {offer.role, *offer.fields.model_fields}
    return _subclass(
        spec,
        {name: (a, Field(d, description=text)) for name, (a, d, text) in fields.items() if name in changed},
    )
