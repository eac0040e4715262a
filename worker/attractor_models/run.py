"""The context that a model gets for one piece of work: device, randomness, progress and checkpoints."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
State = dict[str, Tensor]


class Cues(NamedTuple):
    """Damaged patterns in the model's coding.

    values: (C, N) float32, with 0 wherever a value is unknown.
    known: (C, N) bool, or None if the damaged values are not marked, as with flips and noise.
    """

    values: Tensor
    known: Tensor | None = None


def take(cues: Cues, which: Tensor | slice) -> Cues:
    return Cues(cues.values[which], None if cues.known is None else cues.known.expand_as(cues.values)[which])


def shared(mask: Tensor) -> Tensor:
    """The mask as a single row, if all its rows are the same."""
    return mask[:1] if mask.stride(0) == 0 or torch.equal(mask[1:], mask[:-1]) else mask


Corrupt = Callable[[Tensor, torch.Generator], Cues]


# Takes a count and a seed. Returns a mask of about that many validation rows, or None if any rows will do.
SetAside = Callable[[int, int], Tensor | None]


class Folds(NamedTuple):
    """(F, P) masks: the rows that each fold trains on, and those that it holds out."""

    trains: Array
    holds: Array

    @classmethod
    def of(cls, positions: Sequence[tuple[Array, Array]], rows: int) -> "Folds":
        trains, holds = np.zeros((2, len(positions), rows), np.bool_)
        for fold, (train, held) in enumerate(positions):
            trains[fold, train] = holds[fold, held] = True
        return cls(trains, holds)


class Checkpoints(Protocol):
    def restore(self, name: str) -> State | None: ...

    def offer(self, name: str, state: Callable[[], State]) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Run:
    seed: int = 0
    device: torch.device = torch.device("cpu")  # noqa: RUF009 - devices are immutable
    corrupt: Corrupt | None = None
    set_aside: SetAside | None = None
    folds: Callable[[int, int], Folds] | None = None  # Takes the number of folds and a seed.
    weights: Tensor | None = None  # (P,) float64 and positive: how much each training row counts.
    on_progress: Callable[[float, str], None] | None = None
    checkpoints: Checkpoints | None = None
    name: str = ""
    span: tuple[float, float] = (0.0, 1.0)

    def part(self, name: str, start: float = 0.0, end: float = 1.0) -> "Run":
        """One stage of this work, with its own random stream, checkpoint and share of the progress.

        Stages draw independently, so one that resumes does not disturb the next.
        """
        digest = hashlib.blake2b(f"{self.seed}/{name}".encode(), digest_size=7).digest()
        span = (self._overall(start), self._overall(end))
        return replace(self, seed=int.from_bytes(digest), name=f"{self.name}/{name}", span=span)

    def generator(self) -> torch.Generator:
        """A new generator at the start of this stage's random stream."""
        return torch.Generator(self.device).manual_seed(self.seed)

    def progress(self, fraction: float, message: str = "") -> None:
        """Report 0 to 1. Cheap enough for every step; raises when the job must stop."""
        if self.on_progress:
            self.on_progress(self._overall(fraction), message)

    def checkpoint(self, state: Callable[[], State]) -> None:
        """Offer all that a retry needs, generator states included. `state` is called only now and then."""
        if self.checkpoints:
            self.checkpoints.offer(self.name, state)

    def resume(self) -> State | None:
        """This stage's last checkpoint from an earlier attempt, on the CPU."""
        return self.checkpoints.restore(self.name) if self.checkpoints else None

    def _overall(self, fraction: float) -> float:
        start, end = self.span
        return start + (end - start) * fraction
