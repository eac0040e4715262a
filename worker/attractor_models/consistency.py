"""Checks that the parts of a loaded model agree, because compiled loops do not check their indices."""

import numpy as np

from attractor.specs.registry import BUILT_IN
from attractor_models.identities import is_for_each_row
from attractor_models.memories.pairs import Pairs
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Memory
from attractor_models.run import State
from attractor_models.trained import Trained

_ONE_PER_LABEL = ("labels", "patterns", "levels", "support", "alpha")
_MAY_BE_INFINITE = ("costs",)  # The costs of an SVM with a hard margin are infinite.


def check(trained: Trained) -> None:
    """Raises ValueError with the first fault that it finds."""
    _check_coder(trained.coder)
    state = trained.model.state()
    for part in (state, trained.encoder.state() if trained.encoder else {}, trained.extras):
        for name, tensor in part.items():
            is_valid = ~tensor.isnan() if name in _MAY_BE_INFINITE else tensor.isfinite()
            require(is_valid.all(), f"`{name}` holds NaN or infinity")
    # A plug-in may use the names of the built-in models' tensors for anything.
    _check_labels(trained, state if trained.spec.type in BUILT_IN.offers else {})
    if isinstance(trained.model, Memory):
        _check_patterns(trained)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _check_coder(coder: Coder) -> None:
    features = coder.record.features
    vectors = [value for value in vars(coder).values() if isinstance(value, np.ndarray)]
    require(
        all(v.shape == (coder.width,) and np.isfinite(v).all() for v in vectors), "its scaling is unsound"
    )
    require(
        features <= coder.width and np.array_equal(np.unique(coder.source), np.arange(features)),
        "its inputs miss a column",
    )
    require(coder.span.all() and coder.factor.all(), "its scaling divides by zero")


def _check_labels(trained: Trained, state: State) -> None:
    for labels, least, classes in (
        (state.get("labels"), 0, trained.classes),
        (trained.extras.get("row_classes"), -1, trained.coder.record.classes),
    ):
        require(
            labels is None or least <= labels.min() <= labels.max() < len(classes), "a label has no class"
        )
    if "labels" in state:
        counts = {len(each) for name, each in state.items() if name.rpartition(".")[2] in _ONE_PER_LABEL}
        require(counts == {len(state["labels"])}, "its rows and labels differ in number")


def _check_patterns(trained: Trained) -> None:
    if (patterns := trained.patterns) is None:
        return
    per_pattern = [each for name, each in trained.extras.items() if is_for_each_row(name)]
    if isinstance(trained.model, Pairs):
        per_pattern.append(targets := trained.model.targets)
        require(targets.shape[1] == trained.answer_coder.width, "its targets have another width")
    require(patterns.shape[1] == trained.coder.width, "its patterns have another width")
    require(all(len(each) == len(patterns) for each in per_pattern), "its patterns are miscounted")
