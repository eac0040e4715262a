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
from attractor_models.classifiers.answering import Answering, by_label
from attractor_models.classifiers.one_vs_one import number_classes, number_pairs, scores_of_votes
from attractor_models.classifiers.svm import calibration
from attractor_models.classifiers.svm.at_once import train_at_once
from attractor_models.classifiers.svm.folds import choose_folds
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.kernels import Description, Kernel, build_kernel
from attractor_models.classifiers.svm.loops import Floats, Indices
from attractor_models.classifiers.svm.pairs import finish_pairs, train_pairs
from attractor_models.classifiers.svm.points import measure
from attractor_models.classifiers.svm.solutions import Solutions
from attractor_models.classifiers.svm.training import Training
from attractor_models.classifiers.svm.voting import Reading, Voters
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Answers, Coding, Fold, Gallery, Report
from attractor_models.run import Folds, Run, State


@dataclass(kw_only=True)
class SVM(Answering):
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
    probability: bool = False

    coding: ClassVar[Coding] = "real"

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.classes, numbers = number_classes(labels)
        self.scale = scale_gamma(rows) if self._uses_scale else 1.0
        kernel = self._kernel(rows)
        self.origin = _origin(kernel, rows)
        self.costs = self.C * self._class_weights(self.classes, numbers)
        self.row_weights = None if run.weights is None else run.weights.cpu().numpy()
        training = self._training(Gram.of(kernel, rows, self.origin), numbers, [self.C], run)
        if self.probability:
            self._found = _cross_validate(training, choose_folds(rows, numbers, run), run)
            weights = np.ones(len(rows)) if self.row_weights is None else self.row_weights
            self.sigmoids, self._uncalibrated = calibration.fit_sigmoids(
                self._found.held_out, numbers, weights
            )
        else:
            self._found = _train([training], run)[0]
        support = self._found.alpha[0].any(1).nonzero()[0]
        self.support = support[numbers[support].argsort(kind="stable")]  # `Voters` takes them by class.
        self.vectors = rows.index_select(0, torch.from_numpy(self.support).to(rows.device))
        self.labels, self.alpha = numbers[self.support], self._found.alpha[0, self.support]
        self.bias = self._found.bias[0]

    @property
    def limits(self) -> Floats:
        """Each support vector's own C, lowered by a rounding so that a multiplier at its bound reaches it."""
        weights = 1.0 if self.row_weights is None else self.row_weights[self.support]
        return np.asarray(self.costs[self.labels] * weights * (1 - 1e-14))

    @property
    def gives_probabilities(self) -> bool:
        return self.probability

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        return self._read(rows, run, lambda _: ())[0]

    def answer(self, rows: Tensor, run: Run) -> Answers:
        count = len(self.classes)

        def reading(decisions: Tensor) -> tuple[Tensor, ...]:
            decisions = decisions.cpu()
            scores = by_label(scores_of_votes(decisions, count), self.classes, -torch.inf)
            if not self.probability:
                return (scores,)
            shares = calibration.probabilities(decisions, torch.from_numpy(self.sigmoids), count)
            return scores, by_label(shares, self.classes, 0.0)

        return Answers(*self._read(rows, run, reading))

    def _read(self, rows: Tensor, run: Run, reading: Reading) -> list[Tensor]:
        """The labels, and then whatever is read from the same decisions."""
        each, parts = len(self.support) * (rows.shape[1] + 4 * len(self.classes)), []
        for part in slices(len(rows), min(max(tuning.TERMS_A_REPORT // max(each, 1), 256), 16_384)):
            run.progress(part.start / len(rows), "Predicting")
            voters, queries = self._voters(rows[part])
            winners, values = voters.read(queries, reading)
            parts.append([torch.from_numpy(self.classes.numpy()[winners[0]]).to(rows.device), *values])
        return [torch.cat(each) for each in zip(*parts, strict=True)]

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
            yield _Series(
                model._training(gram, numbers, [models[index].C for index in indices], fold.run), classes
            )

    def state(self) -> State:
        arrays = {name: getattr(self, name) for name in ("support", "labels", "alpha", "bias", "costs")}
        arrays |= {"sigmoids": self.sigmoids} if self.probability else {}
        arrays |= {} if self.row_weights is None else {"training_weights": self.row_weights}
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
        self.row_weights = state["training_weights"].cpu().numpy() if "training_weights" in state else None
        if self.probability:
            self.sigmoids = state["sigmoids"].cpu().numpy()

    def report(self) -> Report:
        found, kernel = self._found, self._kernel(self.vectors)
        at_bound = (self.alpha >= self.limits[:, None]).any(1)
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
        warnings = [self._failure()] if found.failed.any() else []
        if self.probability and self._uncalibrated:
            warnings.append(
                f"The probabilities are not calibrated for {self._uncalibrated} of {len(self.sigmoids)} "
                "class pairs, since no fold both learned a class and held rows of it out. Add rows of the "
                "rarest classes."
            )
        if self.probability and not self.sigmoids[:, 0].any():
            warnings.append(
                "Every row gets the same probabilities, since the scores did not tell the classes apart on "
                "the rows that the folds held out. Add rows of the rarest classes, or try other settings."
            )
        return Report(
            metrics=metrics,
            warnings=warnings,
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

    def _training(self, gram: Gram, numbers: Indices, costs: list[float], run: Run) -> Training:
        weights = self._class_weights(self.classes, numbers)[numbers]
        if run.weights is not None:
            weights *= run.weights.cpu().numpy()
        room, no_folds = int(self.cache_mb * 2**20), Folds.of([], len(numbers))
        return Training(gram, numbers, weights, costs, self.tol, self.max_iter, room, no_folds)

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
        voters, queries = _held_out_voters(self.training, found)
        said = self.classes[voters.winners(queries)].to(self.training.gram.rows.device)
        scores = -voters.decisions(queries)[0] if scored else [None] * len(said)
        return list(map(Answers, said, scores))


def _train(trainings: list[Training], run: Run) -> list[Solutions]:
    if trainings[0].gram.rows.is_cpu:
        return [train_pairs(each, run) for each in trainings]
    found = train_at_once(trainings, run.part("at once", 0, 0.9))
    for turn, each in enumerate(zip(trainings, found, strict=True)):
        finish_pairs(*each, run.part("newton", 0.9, 1).part("", turn / len(found), (turn + 1) / len(found)))
    return found


def _cross_validate(training: Training, folds: Folds, run: Run) -> Solutions:
    """The solutions on all rows, with each fold's decisions in `held_out`.

    The CPU starts each fold from the solution on all rows. A GPU solves all folds at once.
    """
    gram, labels = training.gram, training.labels
    if gram.rows.is_cpu:
        return train_pairs(training._replace(folds=folds), run)
    held_out, trainings, places = training._replace(folds=folds).empty_solutions().held_out, [training], []
    for trains, holds in zip(*folds, strict=True):
        classes, numbers = np.unique(labels[trains], return_inverse=True)
        held = np.flatnonzero(holds & np.isin(labels, classes))
        if len(classes) > 1 and len(held):
            own = gram.take(np.concatenate([np.flatnonzero(trains), held]))
            trainings.append(training._replace(gram=own, labels=numbers, weights=training.weights[trains]))
            places.append((held, classes))
    whole, *found = _train(trainings, run)
    for each, solutions, (held, classes) in zip(trainings[1:], found, places, strict=True):
        voters, queries = _held_out_voters(each, solutions)
        pairs = number_pairs(len(classes))[classes.searchsorted(labels[held])]
        decisions = voters.decisions(queries)[:, 0].numpy()
        held_out[held[:, None], classes] = decisions[pairs, np.arange(len(held))[:, None]]
    return whole._replace(held_out=held_out)


def _held_out_voters(training: Training, found: Solutions) -> tuple[Voters, Indices]:
    """The trained machines, and the places of the held-out rows, which follow the others in the Gram."""
    gram, labels, support = training.gram, training.labels, np.flatnonzero(found.alpha.any((0, 2)))
    voters = Voters(gram, support, labels[support], found.alpha[:, support], found.bias)
    return voters, np.arange(len(labels), len(gram))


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
