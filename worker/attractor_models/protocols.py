"""The interfaces of a model: a memory, an encoder or a classifier, and some optional abilities.

A model is a keyword-only dataclass whose fields are those of its spec class. It takes and returns float32
tensors on the run's device, with one pattern in each row, in its own `coding`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, Self, runtime_checkable

from torch import Tensor

from attractor_models.run import Cues, Run, State

if TYPE_CHECKING:
    from attractor_models.bounds.theory import Limit

# spin: -1 and +1. bit: 0 and 1. unit: anywhere from 0 to 1. real: as the job's `scale` leaves them.
Coding = Literal["spin", "bit", "unit", "real"]


class ModelError(Exception):
    """The model cannot go on. The message tells the user why, and what to change."""


class Ending(IntEnum):
    SETTLED = 0
    CYCLE = 1
    STEP_LIMIT = 2


@dataclass(frozen=True)
class Recall:
    """The final states of C cues, and the trajectories of the first W of them."""

    states: Tensor  # (C, N)
    endings: Tensor  # (C,) of Ending
    steps: Tensor  # (C,)
    path: Tensor | None = None  # (T + 1, W, N), from the cue on; a finished cue repeats its last state
    energy: Tensor | None = None  # (T + 1, W), where the model has an energy


@dataclass(frozen=True)
class Curve:
    """Named series over one axis, such as training and validation loss by epoch."""

    title: str
    x_label: str
    y_label: str
    x: list[float]
    series: dict[str, list[float]]
    log_y: bool = False


@dataclass(frozen=True)
class Gallery:
    """Rows of the input's width, to be shown as pictures."""

    title: str
    rows: Tensor
    signed: bool = False  # weights around zero, rather than patterns in the model's coding


@dataclass(frozen=True)
class Report:
    """What a model has to say about its own training. It joins the job's result.

    warnings: reasons not to trust the model yet, such as a solver that did not converge.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    curves: dict[str, Curve] = field(default_factory=dict)
    galleries: dict[str, Gallery] = field(default_factory=dict)


class Model(Protocol):
    @property
    def coding(self) -> Coding: ...

    def state(self) -> State:
        """All that was learned. `load` on a model with the same fields gives the same answers."""

    def load(self, state: State) -> None: ...

    def report(self) -> Report:
        """Called after training, never after `load`."""


@runtime_checkable
class Memory(Model, Protocol):
    def store(self, patterns: Tensor, run: Run) -> None:
        """Learn (P, N) patterns. `run.corrupt` draws the damage that the cues will have."""

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        """Complete the cues, holding known values if `clamp`, and keep the path of the first `watch`."""


@runtime_checkable
class Encoder(Model, Protocol):
    def learn(self, rows: Tensor, run: Run) -> None: ...

    def encode(self, rows: Tensor) -> Tensor: ...

    def decode(self, codes: Tensor) -> Tensor: ...


@runtime_checkable
class Classifier(Model, Protocol):
    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        """Learn int64 labels, which count from 0."""

    def predict(self, rows: Tensor, run: Run) -> Tensor: ...


class Answers(NamedTuple):
    """A classifier's labels for Q rows and, if it has them and they were asked for, its other answers.

    scores: (Q, K), or for two classes as a `Scorer` gives them. probabilities: (Q, K).
    """

    labels: Tensor
    scores: Tensor | None = None
    probabilities: Tensor | None = None


@runtime_checkable
class Scorer(Classifier, Protocol):
    def scores(self, rows: Tensor, run: Run) -> Tensor:
        """(Q,): for two classes, how firmly the model prefers label 1 to label 0."""


@runtime_checkable
class Sampler(Model, Protocol):
    def sample(self, count: int, run: Run) -> Tensor: ...


class KeepsPatterns:
    """A memory whose state holds its (P, N) `patterns`, so that a saved model needs no second copy.

    This is a base class rather than a protocol, since a plug-in may use the name `patterns` for something
    else.
    """

    patterns: Tensor


@runtime_checkable
class KnowsSize(Protocol):
    def size_in_bytes(self) -> int:
        """The size of the arrays that recall needs. Without this method, that of `state` is used."""


@runtime_checkable
class ReadsOut(Protocol):
    def read_out(self, cues: Cues, targets: Tensor, run: Run) -> Tensor:
        """(C, M): the (P, M) targets, blended as one step would blend the stored patterns."""


@runtime_checkable
class Incremental(Protocol):
    def store_after(self, before: Self, patterns: Tensor, added: Tensor, removed: Tensor, run: Run) -> None:
        """Like `store`, but by updating a memory whose patterns differ by the `added` and `removed` rows.

        `before` is that memory, and must not be changed.
        """


@runtime_checkable
class KnowsFixedPoints(Protocol):
    def are_fixed(self, patterns: Tensor, run: Run) -> Tensor:
        """Which patterns a step at zero temperature leaves as they are. It is quicker than a recall."""


@runtime_checkable
class KnowsCapacity(Protocol):
    def capacity_limit(self, neurons: int, *, exact: bool, flipped: float) -> "Limit | None":
        """The theoretical capacity for random patterns.

        `exact` asks for recall with no wrong bit, and `flipped` is the share of flipped bits in a cue.
        """


@runtime_checkable
class KnowsOverlap(Protocol):
    def overlap_by_load(self, least: float) -> tuple[list[float], list[float]] | None:
        """Loads from `least` up, and the overlap after recall that theory gives at each."""


@runtime_checkable
class RanksMistakes(Protocol):
    def preference(self, rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """For each row, how firmly a classifier prefers the `first` label to the `second`."""


class Fold(NamedTuple):
    rows: Tensor
    labels: Tensor
    held_out: Tensor
    run: Run


@runtime_checkable
class SharesSearch(Protocol):
    def predict_each(
        self, models: Sequence[Self], folds: Iterable[Fold], scored: bool
    ) -> Iterator[list[Answers]]:
        """For each fold, each model's answers for the held-out rows. The models share what work they can."""
