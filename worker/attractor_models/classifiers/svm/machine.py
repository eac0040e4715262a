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
from attractor_models.classifiers.one_vs_one import number_classes, scores_of_votes
from attractor_models.classifiers.svm import calibration, diagnostics, dispatch
from attractor_models.classifiers.svm.folds import choose_folds
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.kernels import Description, Kernel, build_kernel
from attractor_models.classifiers.svm.loops import Floats, Indices
from attractor_models.classifiers.svm.pairs import train_pairs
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
            self._found = dispatch.cross_validate(training, choose_folds(rows, numbers, run), run)
            weights = np.ones(len(rows)) if self.row_weights is None else self.row_weights
            self.sigmoids, self._uncalibrated = calibration.fit_sigmoids(
                self._found.held_out, numbers, weights
            )
        else:
            self._found = dispatch.train([training], run)[0]
        support = self._found.alpha[0].any(1).nonzero()[0]
        self.support = support[numbers[support].argsort(kind="stable")]  # `Voters` needs them in class order.
        self.vectors = rows.index_select(0, torch.from_numpy(self.support).to(rows.device))
        self.labels, self.alpha = numbers[self.support], self._found.alpha[0, self.support]
        self.bias = self._found.bias[0]

    @property
    def limits(self) -> Floats:
        """Each support vector's own C, reduced very slightly so that `alpha >= limits` survives rounding."""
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
        """The predicted labels, then the tensors that `reading` derives from the same decision values."""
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
        """(Q,): f(x) of each row's pair of labels, positive in favour of `chosen`.

        It is infinite where the rejected label was not among the training labels.
        """
        classes, others = self.classes.numpy(), rejected.cpu().numpy()
        a, b = np.searchsorted(classes, [chosen.cpu().numpy(), others]).clip(max=len(classes) - 1)
        voters, queries = self._voters(rows)
        return torch.from_numpy(np.where(classes[b] == others, voters.preference(queries, a, b), np.inf))

    def gram(self, rows: Tensor, typical: int | None = None) -> Gram:
        """The kernel matrix of any rows under the fitted kernel. See `Gram.of` for `typical`."""
        origin = None if self.origin is None else self.origin.to(rows.device)
        return Gram.of(self._kernel(rows), rows, origin, typical)

    @classmethod
    def predict_each(
        cls, models: Sequence[Self], folds: Iterable[Fold], scored: bool = False
    ) -> Iterator[list[Answers]]:
        """For each fold, what each model would answer for the held-out rows after a `fit` on the others.

        Models that differ only in C share their kernel values. The CPU trains one kernel on one fold at a
        time, while a GPU trains them all at once.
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
                found = dispatch.train([each.training for each in all_series], stage)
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
        """One training for each list of model indices in `series`. They share prepared rows if they can."""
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
        kernel, at_bound = self._kernel(self.vectors), (self.alpha >= self.limits[:, None]).any(1)
        counts = {"support_vectors": len(self.support), "bounded_support_vectors": int(at_bound.sum())}
        warnings = diagnostics.solver_warnings(self._found, self.tol)
        if self.probability:
            warnings += diagnostics.calibration_warnings(self.sigmoids, self._uncalibrated)
        heaviest = torch.from_numpy(np.argsort(-self.alpha.sum(1), kind="stable")[:24])
        gallery = Gallery(
            "The support vectors that weigh most",
            self.vectors.index_select(0, heaviest.to(self.vectors.device)),
        )
        return Report(
            metrics=counts | diagnostics.metrics(self._found, kernel),
            warnings=warnings,
            notes=diagnostics.kernel_notes(kernel),
            galleries={"support_vectors": gallery},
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
        """The fitted machine on a Gram of its support vectors and `rows`, and the indices of the latter."""
        count = len(self.support)
        gram = self.gram(torch.cat([self.vectors.to(rows.device), rows]), count)
        voters = Voters(gram, np.arange(count), self.labels, self.alpha[None], self.bias[None])
        return voters, count + np.arange(len(rows))


class _Series(NamedTuple):
    """Models that differ only in C, on one fold. Its Gram has the training rows, then the held-out ones."""

    training: Training
    classes: Tensor

    def answers(self, found: Solutions, scored: bool) -> list[Answers]:
        voters, queries = dispatch.held_out_voters(self.training, found)
        said = self.classes[voters.winners(queries)].to(self.training.gram.rows.device)
        scores = -voters.decisions(queries)[0] if scored else [None] * len(said)
        return list(map(Answers, said, scores))


def scale_gamma(rows: Tensor) -> float:
    """1 / (features x the variance of all values), or 1 for constant rows, as in scikit-learn."""
    mean_square, mean = (float(each.sum()) / rows.numel() for each in measure(rows, np.ones(rows.shape[1])))
    variance = mean_square - mean**2
    if variance < 1e-6 * mean_square:  # The one-pass formula has lost its digits to cancellation.
        variance = float(rows.double().var(correction=0))
    return float(1 / (rows.shape[1] * variance)) if variance else 1.0


def _origin(kernel: Kernel, rows: Tensor) -> Tensor | None:
    """The point to measure rows from. A linear SVM does not depend on it, but centred rows round less."""
    return rows[:: max(1, len(rows) // 2000)].mean(0).double() if kernel.type == "linear" else None
