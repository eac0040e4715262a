"""The SVM as a classifier."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.threads import slices
from attractor_models.classifiers.one_vs_one import number_classes
from attractor_models.classifiers.svm.at_once import train_at_once
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.kernels import Description, Kernel, build_kernel
from attractor_models.classifiers.svm.loops import Floats, Indices
from attractor_models.classifiers.svm.pairs import finish_pairs, train_pairs
from attractor_models.classifiers.svm.points import measure
from attractor_models.classifiers.svm.solutions import Solutions
from attractor_models.classifiers.svm.training import Training
from attractor_models.classifiers.svm.voting import Voters
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Answers, Coding, Fold, Gallery, Report
from attractor_models.run import Run, State


@dataclass(kw_only=True)
class SVM:
    """Minimise |w|^2 / 2 + C sum(slack) for each pair of classes, through the dual.

    `class_weight` is "balanced", or maps label numbers to factors of C.
    """

    kernel: Description = "rbf"
    C: float = 1.0
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    class_weight: str | Mapping[int, float] | None = None
    max_iter: int | None = None
    cache_mb: float = 1024

    coding: ClassVar[Coding] = "real"

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.classes, numbers = number_classes(labels)
        self.scale = scale_gamma(rows) if self._uses_scale else 1.0
        kernel = self._kernel(rows)
        self.origin = _origin(kernel, rows)
        self.costs = self.C * self._class_weights(self.classes, numbers)
        self._found = _train([self._training(Gram.of(kernel, rows, self.origin), numbers, [self.C])], run)[0]
        support = self._found.alpha[0].any(1).nonzero()[0]
        self.support = support[numbers[support].argsort(kind="stable")]  # as `Voters` will want them
        self.vectors = rows.index_select(0, torch.from_numpy(self.support).to(rows.device))
        self.labels, self.alpha = numbers[self.support], self._found.alpha[0, self.support]
        self.bias = self._found.bias[0]

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        each = len(self.support) * (rows.shape[1] + 4 * len(self.classes))
        winners = np.empty(len(rows), np.int64)
        for part in slices(len(rows), min(max(tuning.TERMS_A_REPORT // max(each, 1), 256), 16_384)):
            run.progress(part.start / len(rows), "Predicting")
            voters, queries = self._voters(rows[part])
            winners[part] = voters.winners(queries)[0]
        return torch.from_numpy(self.classes.numpy()[winners]).to(rows.device)

    def scores(self, rows: Tensor, run: Run) -> Tensor:
        return -self.pair_decisions(rows, run)[:, 0]

    def pair_decisions(self, rows: Tensor, run: Run) -> Tensor:
        """(Q, D) in float64: f(x) for every pair of classes, positive for the pair's first class."""
        voters, queries = self._voters(rows)
        return voters.decisions(queries)[:, 0].T

    def preference(self, rows: Tensor, chosen: Tensor, rejected: Tensor) -> Tensor:
        """f(x) of each row between two labels. It is infinite against a label that was never learned."""
        classes, others = self.classes.numpy(), rejected.cpu().numpy()
        a, b = np.searchsorted(classes, [chosen.cpu().numpy(), others]).clip(max=len(classes) - 1)
        voters, queries = self._voters(rows)
        return torch.from_numpy(np.where(classes[b] == others, voters.preference(queries, a, b), np.inf))

    def gram(self, rows: Tensor, typical: int | None = None) -> Gram:
        """The fitted kernel on any rows."""
        origin = None if self.origin is None else self.origin.to(rows.device)
        return Gram.of(self._kernel(rows), rows, origin, typical)

    @classmethod
    def predict_each(
        cls, models: Sequence[Self], folds: Iterable[Fold], scored: bool = False
    ) -> Iterator[list[Answers]]:
        """What each model would answer after `fit`. Those that differ only in C share their kernel values.

        The CPU takes one kernel of one fold at a time, and a GPU takes them all at once.
        """
        by_settings = defaultdict(list)
        for index in sorted(range(len(models)), key=lambda index: models[index].C):
            by_settings[repr(replace(models[index], C=1.0))].append(index)
        series, folds = list(by_settings.values()), iter(folds)
        for first in folds:
            if first.rows.is_cpu:
                answers: list[Answers] = []
                for turn, each in enumerate(cls._series(models, series, first)):
                    stage = first.run.part(str(turn), turn / len(series), (turn + 1) / len(series))
                    answers += each.answers(
                        train_pairs(each.training, replace(stage, checkpoints=None)), scored
                    )
            else:
                together = [first, *folds]
                all_series = [each for fold in together for each in cls._series(models, series, fold)]
                stage = replace(first.run, span=(first.run.span[0], together[-1].run.span[1]))
                found = _train([each.training for each in all_series], stage)
                answers = [
                    a
                    for pair in zip(all_series, found, strict=True)
                    for a in pair[0].answers(pair[1], scored)
                ]
            places = np.argsort(np.concatenate(series))
            for start in range(0, len(answers), len(models)):
                yield [answers[start + place] for place in places]

    @classmethod
    def _series(cls, models: Sequence[Self], series: list[list[int]], fold: Fold) -> Iterator["_Series"]:
        rows, (classes, numbers), gram = fold.rows, number_classes(fold.labels), None
        both = torch.cat([rows, fold.held_out])
        scale = scale_gamma(rows) if any(model._uses_scale for model in models) else 1.0
        for indices in series:
            model = replace(models[indices[0]])
            model.classes, model.scale = classes, scale
            kernel = model._kernel(rows)
            origin = _origin(kernel, rows)
            reusable = gram is not None and not gram.is_precise and (origin is None) == (gram.origin is None)
            gram = gram.using(kernel) if gram and reusable else Gram.of(kernel, both, origin, len(rows))
            yield _Series(model._training(gram, numbers, [models[index].C for index in indices]), classes)

    def state(self) -> State:
        arrays = {name: getattr(self, name) for name in ("support", "labels", "alpha", "bias", "costs")}
        return {name: torch.from_numpy(np.ascontiguousarray(value)) for name, value in arrays.items()} | {
            **packed(self.vectors),
            "classes": self.classes,
            "scale": torch.tensor(self.scale, dtype=torch.float64),
            **({} if self.origin is None else {"origin": self.origin}),
        }

    def load(self, state: State) -> None:
        self.support, self.labels = state["support"].cpu().numpy(), state["labels"].cpu().numpy()
        self.alpha, self.bias = state["alpha"].cpu().numpy(), state["bias"].cpu().numpy()
        self.vectors = unpacked(state)
        self.classes, self.origin = state["classes"].cpu(), state.get("origin")
        self.costs, self.scale = state["costs"].cpu().numpy(), float(state["scale"])

    def report(self) -> Report:
        found, kernel = self._found, self._kernel(self.vectors)
        at_bound = (self.alpha >= self.costs[self.labels, None]).any(1)
        metrics = {
            "support_vectors": len(self.support),
            "bounded_support_vectors": int(at_bound.sum()),
            "objective": -float(found.objective.sum()),
            "kkt_gap": float(found.gap.max()),
            "converged": int(not found.failed.any()),
            "iterations": int(found.steps.sum()),
        }
        if kernel.is_inner_product and found.square_norm.max() > 0:
            metrics["margin"] = float(found.square_norm.max() ** -0.5)
        gammas = {leaf.gamma for leaf in kernel.leaves() if leaf.type != "linear"}
        if len(gammas) == 1:
            metrics["gamma"] = gammas.pop()
        notes = []
        if len(gammas) > 1:
            used = (f"{leaf.type} {leaf.gamma:.4g}" for leaf in kernel.leaves() if leaf.type != "linear")
            notes.append(f"The gamma of each kernel in the mix: {', '.join(used)}.")
        if not kernel.is_inner_product:
            notes.append(
                "This kernel need not be positive definite, so the solution may be a local optimum and "
                "no margin is given."
            )
        heaviest = torch.from_numpy(np.argsort(-self.alpha.sum(1), kind="stable")[:24])
        gallery = Gallery(
            "The support vectors that weigh most",
            self.vectors.index_select(0, heaviest.to(self.vectors.device)),
        )
        return Report(
            metrics=metrics,
            warnings=[self._failure()] if found.failed.any() else [],
            notes=notes,
            galleries={"support_vectors": gallery},
        )

    def _failure(self) -> str:
        found, classes = self._found, len(self.classes)
        gap = found.gap.max()
        cause = (
            f"it stopped at its limit of steps with a KKT gap of {gap:.3g}, where tol is {self.tol:g}"
            if gap >= self.tol
            else f"the kernel's values are so large that their rounding exceeds tol ({self.tol:g})"
        )
        return (
            f"The solver did not converge on {int(found.failed.sum())} of {classes * (classes - 1) // 2} "
            f"class pairs: {cause}. Scale the features (data.scale), lower C, gamma or degree, or raise "
            "max_iter or tol."
        )

    @property
    def _uses_scale(self) -> bool:
        return self.kernel != "linear" and (self.gamma == "scale" or not isinstance(self.kernel, str))

    def _kernel(self, rows: Tensor) -> Kernel:
        named = {"auto": 1 / rows.shape[1], "scale": self.scale}
        gamma = named[self.gamma] if isinstance(self.gamma, str) else self.gamma
        defaults = Kernel(type="rbf", gamma=gamma, degree=self.degree, coef0=self.coef0)
        return build_kernel(self.kernel, defaults, named)

    def _class_weights(self, classes: Tensor, numbers: Indices) -> Floats:
        if isinstance(self.class_weight, str):
            return len(numbers) / (len(classes) * np.bincount(numbers).astype(np.float64))
        return np.array([(self.class_weight or {}).get(label, 1.0) for label in classes.tolist()], np.float64)

    def _training(self, gram: Gram, numbers: Indices, costs: list[float]) -> Training:
        weights = self._class_weights(self.classes, numbers)
        return Training(gram, numbers, weights, costs, self.tol, self.max_iter, int(self.cache_mb * 2**20))

    def _voters(self, rows: Tensor) -> tuple[Voters, Indices]:
        """The fitted machine on a Gram of its support vectors and `rows`, and the places of those in it."""
        count = len(self.support)
        gram = self.gram(torch.cat([self.vectors.to(rows.device), rows]), count)
        voters = Voters(gram, np.arange(count), self.labels, self.alpha[None], self.bias[None])
        return voters, count + np.arange(len(rows))


class _Series(NamedTuple):
    """Models that differ only in C, on one fold, whose held-out rows follow the labelled ones in the Gram."""

    training: Training
    classes: Tensor

    def answers(self, found: Solutions, scored: bool) -> list[Answers]:
        gram, labels = self.training.gram, self.training.labels
        support, queries = np.flatnonzero(found.alpha.any((0, 2))), np.arange(len(labels), len(gram))
        voters = Voters(gram, support, labels[support], found.alpha[:, support], found.bias)
        said = self.classes[voters.winners(queries)].to(gram.rows.device)
        scores = -voters.decisions(queries)[0] if scored else [None] * len(said)
        return list(map(Answers, said, scores))


def _train(trainings: list[Training], run: Run) -> list[Solutions]:
    if trainings[0].gram.rows.is_cpu:
        return [train_pairs(each, run) for each in trainings]
    found = train_at_once(trainings, run.part("at once", 0, 0.9))
    for turn, each in enumerate(zip(trainings, found, strict=True)):
        finish_pairs(*each, run.part("newton", 0.9, 1).part("", turn / len(found), (turn + 1) / len(found)))
    return found


def scale_gamma(rows: Tensor) -> float:
    """1 / (features x the variance of all values), or 1 for constant rows, as in scikit-learn."""
    mean_square, mean = (float(each.sum()) / rows.numel() for each in measure(rows, np.ones(rows.shape[1])))
    variance = mean_square - mean**2
    if variance < 1e-6 * mean_square:  # the quick formula has cancelled
        variance = float(rows.double().var(correction=0))
    return float(1 / (rows.shape[1] * variance)) if variance else 1.0


def _origin(kernel: Kernel, rows: Tensor) -> Tensor | None:
    """A linear SVM is the same from any origin, and best conditioned from the middle of its rows."""
    return rows[:: max(1, len(rows) // 2000)].mean(0).double() if kernel.type == "linear" else None
