"""The k-nearest-neighbour classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor

from attractor_models.accel.threads import slices
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Answers, Coding, ModelError, Report
from attractor_models.run import Run, State
from attractor_models.search.neighbours import nearest

_NEIGHBOURS_AT_ONCE = 1 << 23


@dataclass(kw_only=True)
class KNN:
    """No step looks at a row's position, so the order of the training rows cannot change an answer."""

    k: int = 5
    weights: Literal["uniform", "distance"] = "uniform"
    ties: Literal["lowest", "nearest"] = "lowest"

    coding: ClassVar[Coding] = "real"

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.rows, self.labels = rows, labels
        run.progress(1.0, "Stored")

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        return self.predict_each([self], self.rows, self.labels, rows, run)[0].labels

    def scores(self, rows: Tensor, run: Run) -> Tensor:
        """Label 1's share of the vote."""
        scores = self.predict_each([self], self.rows, self.labels, rows, run, scored=True)[0].scores
        assert scores is not None
        return scores

    @classmethod
    def predict_each(
        cls,
        models: Sequence[Self],
        rows: Tensor,
        labels: Tensor,
        held_out: Tensor,
        run: Run,
        scored: bool = False,
    ) -> list[Answers]:
        """What each model would answer after `fit`, from one search for the most neighbours."""
        most, classes = max(model.k for model in models), int(labels.max()) + 1
        if most > len(rows):
            raise ModelError(f"{most} neighbours cannot be found among {len(rows)} training rows. Lower k.")
        said = torch.empty(len(models), len(held_out), dtype=torch.int64)
        shares = torch.empty(said.shape, dtype=torch.float64)
        for part in slices(len(held_out), _NEIGHBOURS_AT_ONCE // max(most, classes)):
            stage = run.part("search", part.start / len(held_out), part.stop / len(held_out))
            squares, found = nearest(rows, labels, held_out[part], most, stage)
            for at, model in enumerate(models):
                totals = model._votes(squares[:, : model.k], found[:, : model.k], classes)
                said[at, part] = model._winners(totals, found[:, : model.k])
                if scored:
                    shares[at, part] = totals[:, 1] / totals.sum(1)
        pairs = zip(said.to(held_out.device), shares, strict=True)
        return [Answers(each, scores if scored else None) for each, scores in pairs]

    def _votes(self, squares: Tensor, labels: Tensor, classes: int) -> Tensor:
        weights = torch.ones_like(squares)
        if self.weights == "distance":  # rows at distance zero share the whole vote
            weights = torch.where(squares[:, :1] == 0, squares == 0, squares.rsqrt())
        return weights.new_zeros(len(labels), classes).scatter_add_(1, labels, weights)

    def _winners(self, totals: Tensor, labels: Tensor) -> Tensor:
        if self.ties == "lowest":
            return totals.argmax(1)
        return labels.gather(1, totals.gather(1, labels).argmax(1, keepdim=True))[:, 0]

    def state(self) -> State:
        return packed(self.rows) | {"labels": self.labels}

    def load(self, state: State) -> None:
        self.rows, self.labels = unpacked(state), state["labels"]

    def report(self) -> Report:
        return Report()
