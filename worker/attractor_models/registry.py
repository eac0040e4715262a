"""Which class carries out each model spec."""

from pkgutil import resolve_name
from typing import Any

from attractor.specs.base import ModelSpec

# By name, so that a worker's first job imports only the model that it needs.
MODELS = {
    "hopfield": "memories.hopfield:Hopfield",
    "dense": "memories.dense:Dense",
    "softmax": "memories.softmax:Softmax",
    "nearest": "memories.nearest:Nearest",
    "exemplar": "classifiers.exemplar:Exemplar",
    "rbm": "encoders.rbm:RBM",
    "sign_network": "encoders.sign_network:SignNetwork",
    "autoencoder": "encoders.autoencoder:Autoencoder",
    "pca": "encoders.pca:PCA",
    "svm": "classifiers.svm:SVM",
    "knn": "classifiers.knn:KNN",
    "perceptron": "classifiers.perceptron:Perceptron",
    "mlp": "classifiers.mlp:MLP",
}


def build(spec: ModelSpec) -> Any:
    """An untrained model with the spec's fields. It offers the protocols that the spec's bases name."""
    fields = spec.model_dump(exclude={"type"})
    for name, value in spec:
        if isinstance(value, ModelSpec):
            fields[name] = build(value)
    return resolve_name(f"attractor_models.{MODELS[spec.type]}")(**fields)
