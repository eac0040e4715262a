"""Cross-validation inside the training rows. Scaling and features are fitted anew in every fold."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from attractor.errors import InvalidInput
from attractor.plan.search import Candidate
from attractor.plan.search import candidates as list_candidates
from attractor.specs.classify import RANKING_METRICS, Classify, Grid, Metric
from attractor_models.classifiers.answering import answer
from attractor_models.protocols import Answers, Fold, SharesSearch
from attractor_models.run import Run
from attractor_worker.data.arrays import Array
from attractor_worker.data.selection import Selection
from attractor_worker.data.splits import learning, make_folds
from attractor_worker.experiments.classify import measures
from attractor_worker.experiments.classify.pipeline import classifier, prepare
from attractor_worker.experiments.context import Context


@dataclass(frozen=True)
class Search:
    grid: Grid
    candidates: list[Candidate]
    metric: Metric
    by_fold: Array  # (candidates, folds) of the metric, with NaN where a fold lacks a class that it needs.
    accuracies: Array  # (candidates, folds)
    held: Array  # (folds,)
    held_rows: Array  # The positions of all the held-out rows, fold after fold.
    scores: Array  # (candidates, those rows), where a threshold is to be chosen from them.

    @property
    def means(self) -> Array:
        """Each fold weighs as many rows as it holds. The rounding lets equal candidates tie."""
        scored = ~np.isnan(self.by_fold[0])
        return np.asarray(np.average(self.by_fold[:, scored], 1, self.held[scored]).round(12))

    @property
    def best(self) -> int:
        """The first of the best."""
        return int(self.means.argmax())


def cross_validate(
    spec: Classify, metric: Metric, grid: Grid, selection: Selection, context: Context, run: Run
) -> Search:
    assert spec.folds and selection.train.y is not None
    folds, candidates = make_folds(selection.train, spec.folds, run.seed), list_candidates(spec, grid)
    models = [classifier(candidate.spec, selection, context) for candidate in candidates]
    alike = defaultdict(list)  # Groups the candidates that have the same inputs and the same type of model.
    for index, ((_, each), model) in enumerate(zip(candidates, models, strict=True)):
        parent = each.model.borrows_from()
        traits = each.data.scale, each.data.binarize, each.features, parent, model.coding, type(model)
        alike[repr(traits)].append(index)

    unscored = torch.full((len(candidates), len(folds), 2), -1, dtype=torch.float64)
    sizes, saved = np.array([len(held) for _, held in folds]), run.resume() or {}
    table = saved.get("scores", unscored).numpy()  # The metric, and the accuracy.
    kept = saved.get("held_out", torch.zeros(len(candidates), sizes.sum() if spec.threshold else 0))
    is_scored, positive = (
        bool(spec.threshold) or metric in RANKING_METRICS,
        measures.positive_of(spec, selection),
    )
    turns = len(folds) * len(alike)

    def prepared(candidate: Candidate, fold: int, turn: int) -> Fold:
        stage = replace(run.part(f"fold {fold}", turn / turns, (turn + 1) / turns), checkpoints=None)
        train, held = map(selection.train.take, folds[fold])
        trained, x = prepare(candidate.spec, selection, train, context, stage.part("inputs", 0, 0.2))
        held_x, labels = (
            trained.inputs(held.x, stage.part("held out")),
            torch.tensor(train.y, device=run.device),
        )
        return Fold(x, labels, held_x, learning(train, stage.part("fit", 0.2, 1)))

    for place, indices in enumerate(alike.values()):
        left = [fold for fold in range(len(folds)) if table[indices[0], fold, 1] < 0]
        inputs = map(
            partial(prepared, candidates[indices[0]]), left, [place * len(folds) + fold for fold in left]
        )
        answers = _answer_each([models[at] for at in indices], inputs, is_scored)
        for fold, of_fold in zip(left, answers, strict=True):
            truth = selection.train.y[folds[fold][1]]
            for index, (predicted, scores, _) in zip(indices, of_fold, strict=True):
                found = measures.of_labels(truth, predicted.cpu().numpy())
                if scores is not None:
                    found |= measures.of_scores(truth, scores.cpu().numpy(), positive)
                    if spec.threshold:
                        kept[index].split(sizes.tolist())[fold].copy_(scores.cpu())
                table[index, fold] = found.get(metric, np.nan), found["accuracy"]
            run.checkpoint(lambda: {"scores": torch.from_numpy(table), "held_out": kept})
    if np.isnan(table[0, :, 0]).all():
        raise InvalidInput(
            f"No fold holds both classes, as `{metric}` needs. Use fewer folds.", field="folds"
        )
    held_rows = np.concatenate([held for _, held in folds])
    return Search(
        grid, candidates, metric, table[..., 0], table[..., 1], sizes, held_rows, kept.double().numpy()
    )


def _answer_each(models: list[Any], folds: Iterable[Fold], scored: bool) -> Iterator[list[Answers]]:
    if isinstance(models[0], SharesSearch):
        return models[0].predict_each(models, folds, scored)
    return (_fit_each(models, fold, scored) for fold in folds)


def _fit_each(models: list[Any], fold: Fold, scored: bool) -> list[Answers]:
    rows, labels, held_out, run = fold
    answers = []
    for turn, settings in enumerate(models):
        # Every model draws the same random numbers, so that only its settings set it apart.
        stage, model = run.part("model", turn / len(models), (turn + 1) / len(models)), copy.copy(settings)
        model.fit(rows, labels, stage.part("fit", 0, 0.8))
        stage = stage.part("predict", 0.8, 1)
        answers.append(
            answer(model, held_out, stage, 2) if scored else Answers(model.predict(held_out, stage))
        )
    return answers
