"""Builds an untrained model and its coder. Estimators and experiments both start here."""

from typing import Any

from attractor.records.base import Label
from attractor.records.dataset import DatasetRecord
from attractor.records.model import Association
from attractor.specs.base import MemorySpec, ModelSpec
from attractor.specs.classifiers import SVM
from attractor.specs.data import Data
from attractor_models.memories.pairs import Pairs
from attractor_models.preprocessing.coder import Coder
from attractor_models.registry import build
from attractor_models.run import Array


def build_memory(spec: ModelSpec, association: Association) -> Any:
    """An untrained model, which recalls targets from keys unless `association` is `auto`."""
    if association == "auto":
        return build(spec)
    assert isinstance(spec, MemorySpec)
    return Pairs(spec)


def coder_for(model: Any, record: DatasetRecord, x: Array, data: Data) -> Coder:
    """A coder fitted on the training rows. An RBM fits its own, because its units depend on the columns."""
    if hasattr(model, "fit_coder"):
        return model.fit_coder(record, x, data)  # type: ignore[no-any-return]
    return Coder.fit(record, x, data, model.coding)


def build_classifier(spec: ModelSpec, classes: list[Label], parent: Any) -> Any:
    """The labels in the spec become positions in `classes`. `parent` is the model to start from, if any."""
    model = build(spec)
    if isinstance(spec, SVM) and isinstance(weights := spec.class_weight, dict):
        model.class_weight = {number: weights.get(str(label), 1.0) for number, label in enumerate(classes)}
    if parent is not None:
        model.start_from = parent
    return model
