"""A trained model, together with the preprocessing that new rows need."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.records.base import Label
from attractor.records.dataset import DatasetRecord
from attractor.records.model import Action, Association, ModelRecord
from attractor.specs.base import MemorySpec, ModelSpec, Sizes
from attractor.specs.parse import parse_model
from attractor.specs.registry import require_plugins
from attractor_models.accel.threads import slices
from attractor_models.building import build_memory
from attractor_models.calls import CPU, guarded
from attractor_models.classifiers.answering import answer
from attractor_models.memories.pairs import Pairs
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.conform import Conversion
from attractor_models.protocols import Classifier, Encoder, KeepsPatterns, Memory, Sampler
from attractor_models.registry import Definition, build, definitions_in, using
from attractor_models.run import Array, Run, State
from attractor_models.search import Patterns, search_of

_ACTIONS: dict[Action, type] = {
    "predict": Classifier,
    "recall": Memory,
    "encode": Encoder,
    "decode": Encoder,
    "sample": Sampler,
}
_VALUES = 2**22  # The most values of rows, or of their codes, that are encoded at a time.


class Predictions(NamedTuple):
    """A classifier's answers as NumPy arrays, with its threshold applied and a column for every class."""

    labels: Array
    scores: Array | None = None
    probabilities: Array | None = None

    def of_answers(self) -> dict[str, Array]:
        """The `score` and the `probability` of each row's predicted label. Two classes share one score."""
        rows, named = np.arange(len(self.labels)), {"score": self.scores, "probability": self.probabilities}
        return {
            name: values if values.ndim == 1 else values[rows, self.labels]
            for name, values in named.items()
            if values is not None
        }


@dataclass(kw_only=True)
class Trained:
    """Rows go through `coder`, then `encoder` if there is one, then `model`.

    extras: tensors that are saved with the model but are not its own, such as the stored patterns.
    target_coder: the coder of the targets, for a memory of pairs.
    """

    spec: ModelSpec
    model: Any
    coder: Coder
    rows: int
    classes: list[Label] = field(default_factory=list)
    encoder_spec: ModelSpec | None = None
    encoder: Any = None
    extras: State = field(default_factory=dict)
    association: Association = "auto"
    target_coder: Coder | None = None
    record: ModelRecord | None = None  # Set once the model is saved or loaded.
    plugins: tuple[Definition, ...] = ()  # The versions of the plug-ins that the model was built with.

    def __post_init__(self) -> None:
        self.plugins = self.plugins or definitions_in(self.spec, self.encoder_spec)

    @cached_property
    def patterns(self) -> Tensor | None:
        """A memory's (P, N) float32 patterns, in its coding. `extras["index"]` has their row numbers."""
        patterns = self.extras.get(
            "stored", self.model.patterns if isinstance(self.model, KeepsPatterns) else None
        )
        return None if patterns is None else patterns.float()

    @cached_property
    def search(self) -> Patterns | None:
        memory = self.model.memory if isinstance(self.model, Pairs) else self.model
        return None if self.patterns is None else search_of(memory, self.patterns)

    @property
    def ignores_length(self) -> bool:
        """Whether it compares a table's rows by their cosines, so that a cue may be in any units."""
        is_cosine = isinstance(self.spec, MemorySpec) and self.spec.needs_directions()
        return is_cosine and not self.coder.record.has_pixels

    @property
    def answer_coder(self) -> Coder:
        """The coder of what a memory recalls: its targets if it has any, and otherwise its patterns."""
        return self.target_coder or self.coder

    def answer_conversion(self, of_cues: Conversion) -> Conversion:
        """An answer takes the form of its cue, but a target keeps the form in which it was stored."""
        record = self.answer_coder.record
        return Conversion(record, record.dtype) if self.target_coder else of_cues

    @cached_property
    def for_new_rows(self) -> "Trained":
        """A copy that binarises by threshold, so that a row's answer does not depend on its batch."""
        if self.coder.binarize != "sample":
            return self
        return replace(self, coder=replace(self.coder, binarize="threshold"))

    def inputs(self, x: Array, run: Run) -> Tensor:
        """Turns rows in the user's units into the model's inputs."""
        coded = self.coder.encode(x, run.part("rows") if self.coder.binarize == "sample" else run)
        return self.in_coding(self.encoder.encode(coded)) if self.encoder else coded

    def in_coding(self, codes: Tensor) -> Tensor:
        """Converts an encoder's codes for the classifier. A binary input is on above the code's mean."""
        coding = self.model.coding
        if coding == "real":
            return codes
        low, mean, high = self.extras["code_range"]
        if coding == "unit":
            return torch.clamp((codes - low) / (high - low).clamp_min(1e-30), 0, 1)
        return torch.where(codes > mean, 1.0, -1.0 if coding == "spin" else 0.0)

    def predict(self, x: Array, run: Run) -> Array:
        """The position in `classes` of each row's predicted label."""
        return self.decide(self.inputs(x, run), run, scored=False).labels

    def answer(self, x: Array, run: Run) -> Predictions:
        return self.decide(self.inputs(x, run), run, scored=True)

    @property
    def threshold(self) -> float | None:
        """The score above which the answer is the second of two classes, where one was chosen."""
        return float(self.extras["threshold"]) if "threshold" in self.extras else None

    def decide(self, inputs: Tensor, run: Run, *, scored: bool) -> Predictions:
        if not scored and self.threshold is None:
            return Predictions(self.model.predict(inputs, run).cpu().numpy())
        labels, *numbers = answer(self.model, inputs, run, len(self.classes) if self.threshold is None else 2)
        scores, probabilities = (None if each is None else each.cpu().double().numpy() for each in numbers)
        predicted = labels.cpu().numpy()
        if self.threshold is not None and scores is not None:
            predicted = (scores > self.threshold).astype(np.int64)
        return Predictions(
            predicted, self._for_every_class(scores, -np.inf), self._for_every_class(probabilities, 0)
        )

    def _for_every_class(self, values: Array | None, absent: float) -> Array | None:
        """Adds a column for each of the last classes that had no training rows."""
        if values is None or values.ndim == 1 or values.shape[1] == len(self.classes):
            return values
        return np.pad(values, ((0, 0), (0, len(self.classes) - values.shape[1])), constant_values=absent)

    def inputs_with_gaps(self, x: Array, run: Run) -> Tensor:
        """As `inputs`, but an RBM gets NaN for missing values, so that it can marginalise over them."""
        return with_gaps(self.model, self.inputs(x, run), x, self.coder)

    def log_probabilities(self, rows: Tensor, run: Run) -> Array:
        """ln p of each row from `inputs_with_gaps`. A density is in the user's units."""
        each: Array = self.model.log_likelihoods(rows, run).cpu().numpy()
        if self.coder.coding != "real":
            return each
        is_real = self.model.real_inputs() if hasattr(self.model, "real_inputs") else 1
        logs = np.log(np.abs(self.coder.factor)) * is_real
        scaled = np.flatnonzero(logs)
        return np.asarray(each - logs.sum() + rows.isnan().cpu().numpy()[:, scaled] @ logs[scaled])

    def encode(self, x: Array, run: Run) -> Array:
        coder, codes = self.coder, np.empty((0, 0))
        planned_size = self.spec.code_size(Sizes(rows=self.rows, features=coder.width, classes=[]))
        for part in slices(len(x), max(1, _VALUES // max(coder.width, planned_size))):
            run.progress(part.start / len(x), "Encoding")
            coded = self.model.encode(coder.encode(x[part], run)).cpu().numpy()
            if len(coded) == len(x):
                return np.asarray(coded)
            codes = codes if part.start else np.empty((len(x), coded.shape[1]), coded.dtype)
            codes[part] = coded
        return codes

    def decode(self, codes: Array, run: Run) -> Tensor:
        """Decodes to patterns in the model's coding. A single code may be given as a column."""
        size = self.code_size(run)
        codes = codes.reshape(1, -1) if codes.shape == (size, 1) else codes
        if codes.shape[1] != size or np.isnan(codes).any():
            raise InvalidInput(
                f"This model's codes are {size:,} numbers without gaps, and these rows have "
                f"{codes.shape[1]:,}."
            )
        patterns: Tensor = self.model.decode(torch.tensor(codes.astype(np.float32), device=run.device))
        return patterns

    def code_size(self, run: Run) -> int:
        return int(self.model.encode(torch.zeros(1, self.coder.width, device=run.device)).shape[1])

    def describe(self, model_id: str, **origin: Any) -> ModelRecord:
        return ModelRecord(
            id=model_id,
            type=self.spec.type,
            spec=self.spec.model_dump(mode="json"),
            features=self.encoder_spec.model_dump(mode="json") if self.encoder_spec else None,
            actions=[action for action, protocol in _ACTIONS.items() if isinstance(self.model, protocol)],
            data=self._data.model_copy(update={"places": None, "test_places": None}),
            association=self.association,
            rows=self.rows,
            classes=self.classes,
            plugins=self._plugin_sources,
            **origin,
        )

    @property
    def _data(self) -> DatasetRecord:
        targets = self.target_coder.record if self.target_coder else None
        return self.coder.record.model_copy(update={"targets": targets})

    @property
    def _plugin_sources(self) -> dict[str, str]:
        return {each.offer.name: str(each.offer.source) for each in self.plugins}

    def on(self, device: torch.device) -> "Trained":
        """Returns a copy of the model on that device."""
        with using(self.plugins):
            return self.assemble(self.tensors(), device, **self._description())

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a file would: no caches, and nothing that ties it to a device."""
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self.tensors().items()}
        return _unpickled, (arrays, self._description(), self.plugins, self._plugin_sources)

    def tensors(self) -> State:
        parts = {"model": self.model.state(), "coder": self.coder.state(), "extras": self.extras}
        if self.encoder:
            parts["encoder"] = self.encoder.state()
        if self.target_coder:
            parts["target_coder"] = self.target_coder.state()
        return {f"{part}.{name}": value for part, state in parts.items() for name, value in state.items()}

    def _description(self) -> dict[str, Any]:
        return {
            "spec": self.spec.model_dump(),
            "features": self.encoder_spec and self.encoder_spec.model_dump(),
            "data": self._data,
            "association": self.association,
            "rows": self.rows,
            "classes": self.classes,
            "record": self.record,
        }

    @classmethod
    def assemble(
        cls,
        tensors: State,
        device: torch.device,
        *,
        spec: Any,
        features: Any,
        data: DatasetRecord,
        association: Association = "auto",
        **rest: Any,
    ) -> "Trained":
        parts: dict[str, State] = {"model": {}, "coder": {}, "extras": {}, "encoder": {}, "target_coder": {}}
        for key, tensor in tensors.items():
            part, name = key.split(".", 1)
            parts[part][name] = tensor.to(device)
        spec, encoder_spec = parse_model(spec), parse_model(features) if features else None
        model, encoder = build_memory(spec, association), build(encoder_spec) if encoder_spec else None
        model.load(parts["model"])
        if encoder:
            encoder.load(parts["encoder"])
        coder = Coder.restore(data, (encoder or model).coding, parts["coder"])
        targets = Coder.restore(data.targets, model.coding, parts["target_coder"]) if data.targets else None
        return cls(
            spec=spec,
            model=model,
            coder=coder,
            encoder_spec=encoder_spec,
            encoder=encoder,
            extras=parts["extras"],
            association=association,
            target_coder=targets,
            **rest,
        )


def _unpickled(
    arrays: dict[str, Array],
    description: dict[str, Any],
    plugins: tuple[Definition | None, ...],
    sources: dict[str, str],
) -> Trained:
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    with guarded(), using(plugins):
        require_plugins(sources)
        return Trained.assemble(tensors, CPU, **description)


def with_gaps(model: Any, coded: Tensor, x: Array, coder: Coder) -> Tensor:
    """The coded rows of `x`, with NaN for missing values if the model is an RBM. Others get the means."""
    return model.with_gaps(coded, x, coder) if hasattr(model, "with_gaps") else coded


def kept_patterns(model: Any, patterns: Tensor) -> State:
    """The extras that save a memory's patterns for matching cues, if the model does not keep them itself."""
    if isinstance(model, KeepsPatterns):
        return {}
    return {"stored": patterns.to(torch.int8) if model.coding in ("spin", "bit") else patterns}
