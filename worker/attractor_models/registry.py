"""The code behind each name in a spec, for built-in models and plug-ins alike."""

from pkgutil import resolve_name
from typing import Any

from attractor.specs import models  # noqa: F401 - it registers the built-in models' specs
from attractor.specs.base import ModelSpec
from attractor.specs.registry import BUILT_IN, Offer, Registry, functions_in, take_plugins_from

PLUGGED_IN = Registry()
# A built-in model is imported when it is first needed.
_CODE: dict[str, Any] = {
    "hopfield": "memories.hopfield:Hopfield",
    "dense": "memories.dense:Dense",
    "softmax": "memories.softmax:Softmax",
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


def register(offer: Offer, code: Any) -> None:
    PLUGGED_IN.add(offer)
    _CODE[offer.name] = code


def code_of(name: str) -> Any:
    if name not in _CODE:  # As in a process that has just unpickled a model.
        _with_installed_plugins()
    code = _CODE[name]
    return resolve_name(f"attractor_models.{code}") if isinstance(code, str) else code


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
            fields[offer.role] = Function(offer.role, offer.name, str(offer.source), settings)
    return code_of(spec.type)(**fields)


def _with_installed_plugins() -> Registry:
    from attractor_models.plugins.loading import load_installed

    load_installed()
    return PLUGGED_IN


take_plugins_from(_with_installed_plugins)
