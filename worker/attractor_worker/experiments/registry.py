"""Which class carries out each model spec."""

from pkgutil import resolve_name
from typing import Any

from attractor.specs.base import ModelSpec

# By name, so that a worker's first job imports only the model that it needs.
MODELS = {
    "hopfield": "hopfield:Hopfield",
    "dense": "dense:Dense",
    "softmax": "softmax:Softmax",
    "nearest": "nearest:Nearest",
    "exemplar": "exemplar:Exemplar",
    "rbm": "rbm:RBM",
    "sign_network": "sign_network:SignNetwork",
    "autoencoder": "autoencoder:Autoencoder",
    "pca": "pca:PCA",
    "svm": "svm:SVM",
    "knn": "knn:KNN",
    "perceptron": "perceptron:Perceptron",
    "mlp": "mlp:MLP",
}


def build(spec: ModelSpec) -> Any:
    """An untrained model with the spec's fields. It offers the protocols that the spec's bases name."""
    fields = spec.model_dump(exclude={"type"})
    for name, value in spec:
        if isinstance(value, ModelSpec):
            fields[name] = build(value)
    return resolve_name(f"attractor_worker.models.{MODELS[spec.type]}")(**fields)
