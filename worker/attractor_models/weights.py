"""The learned arrays of every model, under the names that docs/library.md lists."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attractor.specs.base import ModelSpec
from attractor_models.memories.pairs import Pairs
from attractor_models.memories.stored_patterns import unpacked
from attractor_models.run import Array, Cues, Run, State
from attractor_models.trained import Trained


def weights_of(trained: Trained) -> dict[str, Array]:
    """The arrays of the model and of its encoder, and those that convert a row to their inputs."""
    named = _named(trained.model, trained.spec)
    if trained.encoder_spec:
        named |= _under("features", _named(trained.encoder, trained.encoder_spec))
    arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in named.items()}
    coder = trained.coder
    inputs = {
        "column": coder.source,
        "category": coder.category,
        "offset": coder.offset,
        "scale": coder.factor,
    }
    return arrays | {f"input_{name}": np.array(vector) for name, vector in inputs.items()}


def _named(model: Any, spec: ModelSpec) -> State:
    """A plug-in's arrays have the names of its `state`."""
    if isinstance(model, Pairs):
        return _named(model.memory, model.spec) | {"patterns": model.patterns, "targets": model.targets}
    state: State = _BY_TYPE[spec.type](model, spec) if spec.type in _BY_TYPE else model.state()
    return state


def _under(prefix: str, state: State) -> State:
    return {f"{prefix}_{name}": tensor for name, tensor in state.items()}


def _patterns(model: Any, spec: Any) -> State:
    return {"patterns": model.patterns.float()}


def _hopfield(model: Any, spec: Any) -> State:
    couplings = model.couplings
    weights = couplings.unit * couplings.matrix.float()
    bias = weights.new_zeros(len(weights)) if couplings.bias is None else couplings.unit * couplings.bias
    return {"weights": weights, "bias": bias} | _patterns(model, spec)


def _linear(model: Any, spec: Any) -> State:
    identity = torch.eye(model.patterns.shape[1], device=model.patterns.device)
    return {"weights": model.recall(Cues(identity), Run(), clamp=False).states} | _patterns(model, spec)


def _exemplar(model: Any, spec: Any) -> State:
    own = {"rows": model.examples.rows, "labels": model.labels}
    return own | _under("memory", _named(model.memory, spec.memory))


def _knn(model: Any, spec: Any) -> State:
    state = model.state()
    return {"rows": unpacked(state), "labels": state["labels"]}


def _svm(model: Any, spec: Any) -> State:
    """The arrays in the layout of scikit-learn's SVC, which reverses the signs if there are two classes."""
    state = {name: tensor.cpu() for name, tensor in model.state().items()}
    alpha, own, vectors = state["alpha"].double(), state["labels"][:, None], unpacked(state)
    classes, sign = alpha.shape[1], -1 if alpha.shape[1] == 2 else 1
    every = torch.arange(classes)
    signed = alpha * (every - own).sign()
    first, second = torch.triu_indices(classes, classes, 1)
    intercept = state["bias"][first, second].double()
    named = {
        "support": state["support"],
        "support_vectors": vectors,
        "support_labels": state["classes"][own[:, 0]],
        "dual_coef": sign * signed[every != own].view(-1, classes - 1).T,
    }
    if spec.kernel == "linear":
        origin = state["origin"].double() if "origin" in state else torch.zeros(vectors.shape[1]).double()
        sums = torch.stack([signed[own[:, 0] == a].T @ (vectors[own[:, 0] == a] - origin) for a in every])
        normals = sums[first, second] + sums[second, first]
        named["coef"], intercept = sign * normals, intercept - normals @ origin
    return named | {"intercept": sign * intercept}


def _perceptron(model: Any, spec: Any) -> State:
    planes: Tensor = -model.planes if len(model.planes) == 1 else model.planes
    return {"coef": planes[:, :-1], "intercept": planes[:, -1]}


def _pca(model: Any, spec: Any) -> State:
    state = model.state()
    return {"components": state["axes"], "mean": state["mean"], "variances": state["variances"]}


def _rbm(model: Any, spec: Any) -> State:
    return {name: tensor for name, tensor in model.state().items() if name not in ("chains", "log_z")}


def _layers(model: Any, spec: Any) -> State:
    named = {}
    for at, layer in enumerate(model.network):
        named[f"weights_{at}"] = layer.weights
        if layer.bias is not None:
            named[f"bias_{at}"] = layer.bias
    return named


_BY_TYPE: dict[str, Callable[[Any, Any], State]] = {
    "hopfield": _hopfield,
    "dense": _patterns,
    "softmax": _patterns,
    "linear": _linear,
    "nearest": _patterns,
    "exemplar": _exemplar,
    "knn": _knn,
    "svm": _svm,
    "perceptron": _perceptron,
    "pca": _pca,
    "rbm": _rbm,
    "mlp": _layers,
    "autoencoder": _layers,
    "sign_network": _layers,
}
