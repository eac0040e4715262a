"""A trained model with all that it needs for new rows, and its safetensors file."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from attractor import checksums
from attractor.records.base import FORMAT, Label
from attractor.records.model import Action, ModelRecord
from attractor.specs.base import ModelSpec
from attractor.specs.parse import parse_model
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Classifier, Encoder, Memory, Sampler
from attractor_models.registry import build
from attractor_models.run import State
from attractor_models.search import Patterns, search_of

_ACTIONS: dict[Action, type] = {
    "predict": Classifier,
    "recall": Memory,
    "encode": Encoder,
    "decode": Encoder,
    "sample": Sampler,
}
_ONE_PER_LABEL = ("labels", "patterns", "levels", "support", "alpha")
_MAY_BE_INFINITE = ("costs",)  # An SVM with a hard margin.


@dataclass(kw_only=True)
class Trained:
    """Rows go through `coder`, then `encoder` if there is one, then `model`.

    extras: tensors that the experiment keeps beside the model's own, such as the stored patterns.
    """

    spec: ModelSpec
    model: Any
    coder: Coder
    rows: int
    classes: list[Label] = field(default_factory=list)
    encoder_spec: ModelSpec | None = None
    encoder: Any = None
    extras: State = field(default_factory=dict)
    record: ModelRecord | None = None  # Set once the model is saved or loaded.

    @cached_property
    def patterns(self) -> torch.Tensor | None:
        """A memory's (P, N) float32 patterns, in its coding. `extras["index"]` has their row numbers."""
        patterns = self.extras.get("stored", getattr(self.model, "patterns", None))
        return None if patterns is None else patterns.float()

    @cached_property
    def search(self) -> Patterns | None:
        return None if self.patterns is None else search_of(self.model, self.patterns)

    def describe(self, model_id: str, **origin: Any) -> ModelRecord:
        return ModelRecord(
            id=model_id,
            type=self.spec.type,
            spec=self.spec.model_dump(mode="json"),
            features=self.encoder_spec.model_dump(mode="json") if self.encoder_spec else None,
            actions=[action for action, protocol in _ACTIONS.items() if isinstance(self.model, protocol)],
            data=self.coder.record.model_copy(update={"places": None, "test_places": None}),
            rows=self.rows,
            classes=self.classes,
            **origin,
        )

    def save(self, path: Path, record: ModelRecord) -> None:
        parts = {"model": self.model.state(), "coder": self.coder.state(), "extras": self.extras}
        if self.encoder:
            parts["encoder"] = self.encoder.state()
        tensors = {f"{part}.{name}": value for part, state in parts.items() for name, value in state.items()}
        save_state(tensors, path, record=record.model_dump_json())

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Trained":
        """Raises Damaged. A file of format 1 has no checksum, so its parts are checked against each other."""
        if checksums.verify(path):
            return cls._read(path, device)
        try:
            trained = cls._read(path, device)
            trained.check()
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Whatever a damaged file makes the model's own code raise.
            cause = f"{type(error).__name__}: {str(error)[:300]}"
            raise checksums.Damaged(path, f"its parts do not fit together ({cause})") from None
        return trained

    @classmethod
    def _read(cls, path: Path, device: torch.device) -> "Trained":
        record = ModelRecord.model_validate_json(checksums.metadata(path)["record"])
        parts: dict[str, State] = {"model": {}, "coder": {}, "extras": {}, "encoder": {}}
        for key, tensor in safetensors.torch.load_file(path, device=str(device)).items():
            part, name = key.split(".", 1)
            parts[part][name] = tensor
        spec = parse_model(record.spec)
        model = build(spec)
        model.load(parts["model"])
        encoder_spec = parse_model(record.features) if record.features else None
        encoder = build(encoder_spec) if encoder_spec else None
        if encoder:
            encoder.load(parts["encoder"])
        return cls(
            spec=spec,
            model=model,
            coder=Coder.restore(record.data, (encoder or model).coding, parts["coder"]),
            rows=record.rows,
            classes=record.classes,
            encoder_spec=encoder_spec,
            encoder=encoder,
            extras=parts["extras"],
            record=record,
        )

    def check(self) -> None:
        """Raises ValueError unless the parts agree. Compiled loops would trust their indices."""
        coder, record = self.coder, self.coder.record
        vectors = [value for value in vars(coder).values() if isinstance(value, np.ndarray)]
        require(
            all(v.shape == (coder.width,) and np.isfinite(v).all() for v in vectors), "its scaling is unsound"
        )
        require(
            np.array_equal(np.unique(coder.source), np.arange(record.features)), "its inputs miss a column"
        )
        require(coder.span.all() and coder.factor.all(), "its scaling divides by zero")
        state = self.model.state()
        for part in (state, self.encoder.state() if self.encoder else {}, self.extras):
            for name, tensor in part.items():
                sound = ~tensor.isnan() if name in _MAY_BE_INFINITE else tensor.isfinite()
                require(sound.all(), f"`{name}` holds NaN or infinity")
        for labels, classes in (
            (state.get("labels"), self.classes),
            (self.extras.get("row_classes"), record.classes),
        ):
            require(
                labels is None or 0 <= labels.min() <= labels.max() < len(classes), "a label has no class"
            )
        if "labels" in state:
            counts = {
                len(tensor) for name, tensor in state.items() if name.rpartition(".")[2] in _ONE_PER_LABEL
            }
            require(counts == {len(state["labels"])}, "its rows and labels differ in number")
        if isinstance(self.model, Memory) and (patterns := self.patterns) is not None:
            kept = [each for name, each in self.extras.items() if name == "index" or name.startswith("row_")]
            require(patterns.shape[1] == coder.width, "its patterns have another width")
            require(all(len(each) == len(patterns) for each in kept), "its patterns are miscounted")


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def save_state(state: State, path: Path, **metadata: str) -> None:
    tensors, seen = {}, set()
    for name, tensor in state.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage()
        # safetensors refuses tensors that share memory.
        tensors[name] = tensor.clone() if storage.data_ptr() in seen else tensor
        seen.add(storage.data_ptr())
    safetensors.torch.save_file(
        tensors, path, metadata={"format": str(FORMAT), **metadata, **checksums.UNSEALED}
    )
    checksums.seal(path)
