"""The code behind each name in a spec, for built-in models and plug-ins alike."""

import pickle
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any

from attractor.specs import models  # noqa: F401 - it registers the built-in models' specs
from attractor.specs.base import ModelSpec
from attractor.specs.registry import BUILT_IN, Offer, Registry, functions_in, plugins_in, take_plugins_from

PLUGGED_IN = Registry()
# A built-in model is imported when it is first needed.
_BUILT_IN_CODE = {
    "hopfield": "memories.hopfield:Hopfield",
    "dense": "memories.dense:Dense",
    "softmax": "memories.softmax:Softmax",
    "linear": "memories.linear:Linear",
    "nearest": "memories.nearest:Nearest",
    "pca": "encoders.pca:PCA",
    "rbm": "encoders.rbm:RBM",
    "autoencoder": "encoders.autoencoder:Autoencoder",
    "sign_network": "encoders.sign_network:SignNetwork",
    "svm": "classifiers.svm:SVM",
    "knn": "classifiers.knn:KNN",
    "perceptron": "classifiers.perceptron:Perceptron",
    "mlp": "classifiers.mlp:MLP",
    "exemplar": "classifiers.exemplar:Exemplar",
}


@dataclass(frozen=True, eq=False)
class Definition:
    """One version of a plug-in's function or model. A notebook may give its name to another version later."""

    offer: Offer
    code: Any
    key: str = field(default_factory=secrets.token_hex)

    @property
    def is_installed(self) -> bool:
        """Whether every process can find it by its name."""
        from attractor_models.plugins.loading import is_installed

        return is_installed(self.code)

    def __reduce__(self) -> tuple[Any, ...]:
        """Code from a script or a notebook goes by value, since another process could not import it."""
        from joblib import wrap_non_picklable_objects  # type: ignore[import-untyped]

        packed = None
        if not self.is_installed:
            with suppress(Exception):  # Code that refers to an open file, say, goes by its name alone.
                packed = pickle.dumps(wrap_non_picklable_objects((self.offer, self.code), keep_wrapper=False))
        return _unpickled, (self.offer.name, self.key, packed)


_DEFINITIONS: dict[str, Definition] = {}
_BORROWED: set[str] = set()  # The names that no decorator of this process has defined.
_IN_USE: ContextVar[tuple[Definition, ...]] = ContextVar("_IN_USE", default=())


def register(definition: Definition) -> None:
    name = definition.offer.name
    if name in _BORROWED:
        PLUGGED_IN.offers.pop(name, None)
    PLUGGED_IN.add(definition.offer)
    _DEFINITIONS[name] = definition
    _BORROWED.discard(name)


def borrow(definition: Definition) -> Definition:
    """Register code that came as an argument or in a pickle, unless this process has defined that name."""
    name = definition.offer.name
    if name in _BORROWED or name not in PLUGGED_IN.offers:
        register(definition)
        _BORROWED.add(name)
    else:
        Registry().add(definition.offer)  # It must pass the same checks.
    return definition


@contextmanager
def using(definitions: Iterable[Definition | None]) -> Iterator[None]:
    """Make the names of these definitions refer to them, within the block and in this thread only."""
    token = _IN_USE.set((*_IN_USE.get(), *filter(None, definitions)))
    try:
        yield
    finally:
        _IN_USE.reset(token)


def definitions() -> dict[str, Definition]:
    """What each name stands for now. This loads no plug-in."""
    offered = {name: each for name, each in list(_DEFINITIONS.items()) if name in PLUGGED_IN.offers}
    return offered | {each.offer.name: each for each in _IN_USE.get()}


def definitions_in(*specs: ModelSpec | None) -> tuple[Definition, ...]:
    return tuple(definitions()[offer.name] for spec in specs if spec for offer in plugins_in(spec))


def _unpickled(name: str, key: str, packed: bytes | None) -> Definition | None:
    """The definition, or None if its code is unavailable. Its name is then refused like any unknown one."""
    own = None if name in _BORROWED else definitions().get(name)
    if packed and not (own and own.key == key):
        with suppress(Exception):  # Its module may be missing here.
            offer, code = pickle.loads(packed)
            return borrow(Definition(offer, code, key))
    _with_installed_plugins()
    return definitions().get(name)


_resolved = cache(resolve_name)


def _class_of(name: str) -> Any:
    if name in _BUILT_IN_CODE:
        return _resolved(f"attractor_models.{_BUILT_IN_CODE[name]}")
    _with_installed_plugins()
    return definitions()[name].code


def build(spec: ModelSpec) -> Any:
    """An untrained model with the spec's fields. It offers the protocols that the spec's bases name."""
    fields = spec.model_dump(exclude={"type"})
    for name, value in spec:
        if isinstance(value, ModelSpec):
            fields[name] = build(value)
    if functions := functions_in(dict(spec)):
        from attractor_models.plugins.functions import Function

        fields = {
            name: fields[name] for name in BUILT_IN.offers[spec.type].fields.model_fields.keys() & fields
        }
        for offer in functions:
            settings = {name: getattr(spec, name) for name in offer.fields.model_fields}
            fields[offer.role] = Function(definitions()[offer.name], settings)
    return _class_of(spec.type)(**fields)


def _with_installed_plugins() -> Registry:
    from attractor_models.plugins.loading import load_installed

    load_installed()
    if in_use := {each.offer.name: each.offer for each in _IN_USE.get()}:
        return Registry(PLUGGED_IN.offers | in_use, PLUGGED_IN.failures)
    return PLUGGED_IN


take_plugins_from(_with_installed_plugins)
