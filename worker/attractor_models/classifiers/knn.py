"""The k-nearest-neighbour classifier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.threads import slices
from attractor_models.classifiers.answering import Answering, as_scores
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Answers, Coding, Fold, ModelError, Report
from attractor_models.run import Run, State
from attractor_models.search import Patterns


class _Neighbours(NamedTuple):
    squares: Tensor  # (Q, k) squared distances, rising
    labels: Tensor  # (Q, k)
    classes: int
    weights: Tensor | None  # (Q, k), where the training rows have any


@dataclass(kw_only=True)
class KNN(Answering):
    """No step looks at a row's position, so the order of the training rows cannot change an answer."""

    k: int = 5
    weights: Literal["uniform", "distance"] = "uniform"
    ties: Literal["lowest", "nearest"] = "lowest"

    coding: ClassVar[Coding] = "real"

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.search, self.labels, self.row_weights = Patterns(rows), labels, run.weights
        run.progress(1.0, "Stored")

    @property
    def rows(self) -> Tensor:
        return self.search.rows

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        return torch.cat([self._winners(found) for found in self._neighbours(rows, run)])

    @property
    def gives_probabilities(self) -> bool:
        return True

    def answer(self, rows: Tensor, run: Run) -> Answers:
        """A label's probability is its share of the vote, and so is its score."""
        parts = [(self._winners(found), self._shares(found)) for found in self._neighbours(rows, run)]
        labels, shares = (torch.cat(each) for each in zip(*parts, strict=True))
        return Answers(labels, as_scores(shares), shares)

    @classmethod
    def predict_each(
        cls, models: Sequence[Self], folds: Iterable[Fold], scored: bool = False
    ) -> Iterator[list[Answers]]:
        """What each model would answer after `fit`, from one search of each fold for the most neighbours."""
        return (cls._answer_each(models, fold, scored) for fold in folds)

    @classmethod
    def _answer_each(cls, models: Sequence[Self], fold: Fold, scored: bool) -> list[Answers]:
        rows, labels, held_out, run = fold
        widest = cls(k=max(model.k for model in models))
        widest.fit(rows, labels, Run(weights=run.weights))
        said = labels.new_empty(len(models), len(held_out))
        shares, done = said.new_empty(said.shape, dtype=torch.float64), 0
        for found in widest._neighbours(held_out, run):
            part, done = slice(done, done + len(found.labels)), done + len(found.labels)
            for at, model in enumerate(models):
                said[at, part] = model._winners(found)
                if scored:
                    shares[at, part] = as_scores(model._shares(found))
        return [Answers(each, scores if scored else None) for each, scores in zip(said, shares, strict=True)]

    def _neighbours(self, rows: Tensor, run: Run) -> Iterator[_Neighbours]:
        """Of some of the rows at a time."""
        if self.k > len(self.rows):
            raise ModelError(
                f"{self.k} neighbours cannot be found among {len(self.rows)} training rows. Lower k."
            )
        classes, keys, weights = int(self.labels.max()) + 1, self.labels, self.row_weights
        if weights is not None:  # Equally near rows enter by lowest label, and then by greatest weight.
            order = weights.argsort(descending=True, stable=True)
            order = order[self.labels[order].argsort(stable=True)]
            keys = order.argsort()
        for part in slices(len(rows), tuning.SEARCH_SCORES // max(self.k, classes) + 1):
            stage = run.part("search", part.start / len(rows), part.stop / len(rows))
            scores, found = self.search.top(rows[part], self.k, stage, keys)
            if weights is None:
                yield _Neighbours(-2 * scores, found, classes, None)
            else:
                yield _Neighbours(-2 * scores, self.labels[order[found]], classes, weights[order[found]])

    def _votes(self, found: _Neighbours) -> Tensor:
        squares, labels = found.squares[:, : self.k], found.labels[:, : self.k]
        weights = torch.ones_like(squares)
        if self.weights == "distance":  # rows at distance zero share the whole vote
            weights = torch.where(squares[:, :1] == 0, squares == 0, squares.rsqrt())
        if found.weights is not None:
            weights = weights * found.weights[:, : self.k]
        return weights.new_zeros(len(labels), found.classes).scatter_add_(1, labels, weights)

    def _shares(self, found: _Neighbours) -> Tensor:
        totals = self._votes(found)
        return totals / totals.sum(1, keepdim=True)

    def _winners(self, found: _Neighbours) -> Tensor:
        totals, labels = self._votes(found), found.labels[:, : self.k]
        if self.ties == "lowest":
            return totals.argmax(1)
        return labels.gather(1, totals.gather(1, labels).argmax(1, keepdim=True))[:, 0]

    def state(self) -> State:
        weights = {} if self.row_weights is None else {"row_weights": self.row_weights}
        return packed(self.rows) | {"labels": self.labels} | weights

    def load(self, state: State) -> None:
        self.fit(unpacked(state), state["labels"], Run(weights=state.get("row_weights")))

    def report(self) -> Report:
        return Report()
