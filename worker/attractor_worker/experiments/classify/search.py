"""Cross-validation inside the training rows. Scaling and features are fitted anew in every fold."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.plan.search import Candidate
from attractor.specs.classify import Grid
from attractor_worker.data.arrays import Array
from attractor_worker.data.selection import Rows, Selection, copies
from attractor_worker.experiments.classify.pipeline import classifier, inputs, prepare
from attractor_worker.experiments.context import Context
from attractor_worker.models.run import Run


@dataclass(frozen=True)
class Search:
    grid: Grid
    candidates: list[Candidate]
    correct: Array  # (candidates, folds)
    held: Array  # (folds,)

    @property
    def accuracies(self) -> Array:
        return np.asarray(self.correct.sum(1) / self.held.sum())

    @property
    def best(self) -> int:
        """The first of the most accurate."""
        return int(self.accuracies.argmax())


def assign_folds(rows: Rows, folds: int, seed: int) -> Array:
    """Each row's fold. Classes are dealt out evenly, and copies of a row stay together."""
    assert rows.y is not None
    leaders, group = np.unique(copies(rows.x), return_inverse=True)
    if len(leaders) < folds:
        message = f"The training rows hold only {len(leaders)} distinct ones, fewer than the {folds} folds."
        raise InvalidInput(f"{message} Use fewer folds.", field="folds")
    order = np.lexsort((np.random.default_rng(seed).random(len(leaders)), rows.y[leaders]))
    return np.asarray((np.argsort(order) % folds)[group])


def cross_validate(
    grid: Grid, candidates: list[Candidate], folds: int, selection: Selection, context: Context, run: Run
) -> Search:
    fold_of = assign_folds(selection.train, folds, run.seed)
    models = [classifier(candidate.spec, selection, context) for candidate in candidates]
    alike = defaultdict(list)  # Candidates that get the same inputs, and are of one class.
    for index, ((_, spec), model) in enumerate(zip(candidates, models, strict=True)):
        parent = getattr(spec.model, "start_from", None)
        traits = spec.data.scale, spec.data.binarize, spec.features, parent, model.coding, type(model)
        alike[repr(traits)].append(index)

    saved = run.resume()
    correct = saved["correct"].numpy() if saved else np.full((len(candidates), folds), -1)
    tasks = [(fold, indices) for fold in range(folds) for indices in alike.values()]
    for turn, (fold, indices) in enumerate(tasks):
        if correct[indices[0], fold] >= 0:
            continue
        stage = replace(
            run.part(f"fold {fold}", turn / len(tasks), (turn + 1) / len(tasks)), checkpoints=None
        )
        train, held = (
            selection.train.take(np.flatnonzero(mask)) for mask in (fold_of != fold, fold_of == fold)
        )
        trained, x = prepare(
            candidates[indices[0]].spec, selection, train, context, stage.part("inputs", 0, 0.2)
        )
        held_x = inputs(trained, held.x, stage.part("held out"))
        labels = torch.tensor(train.y, device=run.device)
        answers = _predict_each(
            [models[index] for index in indices], x, labels, held_x, stage.part("fit", 0.2, 1)
        )
        correct[indices, fold] = [(answer.cpu().numpy() == held.y).sum() for answer in answers]
        run.checkpoint(lambda: {"correct": torch.from_numpy(correct)})
    return Search(grid, candidates, correct, np.bincount(fold_of))


def _predict_each(
    models: list[Any], rows: Tensor, labels: Tensor, held_out: Tensor, run: Run
) -> list[Tensor]:
    """A model class with a `predict_each` of its own shares work between its settings."""
    if hasattr(models[0], "predict_each"):
        return list(models[0].predict_each(models, rows, labels, held_out, run))
    answers = []
    for turn, settings in enumerate(models):
        # Every model draws the same random numbers, so that only its settings set it apart.
        stage, model = run.part("model", turn / len(models), (turn + 1) / len(models)), replace(settings)
        model.fit(rows, labels, stage.part("fit", 0, 0.8))
        answers.append(model.predict(held_out, stage.part("predict", 0.8, 1)))
    return answers
