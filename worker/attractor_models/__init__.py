"""The mathematics of attractor as a library: `SVM().fit(X, y)`, `Hopfield().fit(patterns)`, `load(path)`.

Each name is imported on first use, so importing the package costs nothing and changes nothing.
"""

from importlib import import_module
from pkgutil import resolve_name
from typing import Any

# Each estimator is made from the spec class of its name, in this module of `attractor.specs`.
_ESTIMATORS = {
    "Hopfield": "memories",
    "Dense": "memories",
    "Softmax": "memories",
    "Linear": "memories",
    "Nearest": "memories",
    "SVM": "classifiers",
    "KNN": "classifiers",
    "Perceptron": "classifiers",
    "MLP": "networks",
    "Exemplar": "models",
    "PCA": "classifiers",
    "RBM": "rbm",
    "Autoencoder": "networks",
    "SignNetwork": "networks",
}
_LAZY = {
    "estimator_class": "attractor_models.estimator",
    "load": "attractor_models.estimator",
    "SoftmaxLayer": "attractor_models.memories.softmax_layer",
    # For plug-ins: the decorators, and what a whole model is made of.
    **dict.fromkeys(("rule", "similarity", "separation", "energy", "model"), "attractor_models.plugins"),
    "Limit": "attractor_models.bounds.theory",
    **dict.fromkeys(("MemorySpec", "EncoderSpec", "ClassifierSpec"), "attractor.specs.base"),
    **dict.fromkeys(("Recall", "Report", "ModelError"), "attractor_models.protocols"),
    **dict.fromkeys(("Cues", "Run"), "attractor_models.run"),
    "settle": "attractor_models.memories.settle",
}

__all__ = [*_ESTIMATORS, *_LAZY, "bounds"]


def __getattr__(name: str) -> Any:
    if name in _ESTIMATORS:
        found = __getattr__("estimator_class")(resolve_name(f"attractor.specs.{_ESTIMATORS[name]}:{name}"))
    elif name in _LAZY:
        found = resolve_name(f"{_LAZY[name]}:{name}")
    elif name == "bounds":
        found = import_module(f"{__name__}.bounds")
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
