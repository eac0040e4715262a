"""Trains a classifier on the training rows, choosing its settings among them if asked, and tests it once."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from attractor.plan.classify import classify_work, fold_sizes
from attractor.plan.search import main_metric, search_grid
from attractor.specs.classify import Classify, Metric
from attractor_models.classifiers.answering import gives_probabilities
from attractor_models.classifiers.svm import scale_gamma
from attractor_models.protocols import RanksMistakes, Report
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.data.arrays import Array
from attractor_worker.data.seen import remember, remember_subjects
from attractor_worker.data.selection import Selection
from attractor_worker.data.splits import learning
from attractor_worker.experiments.classify.boundary import boundary
from attractor_worker.experiments.classify.caveats import borrowed_leaks, caveats
from attractor_worker.experiments.classify.measures import positive_of
from attractor_worker.experiments.classify.pipeline import classifier, prepare
from attractor_worker.experiments.classify.scoring import add_mistakes, score
from attractor_worker.experiments.classify.search import Search, cross_validate
from attractor_worker.experiments.classify.search_report import add_search
from attractor_worker.experiments.classify.threshold import add_threshold, choose
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.tables import add_test_rows

__all__ = ["run", "training_inputs"]

_MOST_RANKED = 500  # Only this many mistakes are ranked. The rest stay in the order of their rows.
# The most probabilities that a result holds. More could take more memory than the rows do.
_MOST_PROBABILITIES = 2**22


def run(spec: Classify, context: Context) -> Output:
    selection = context.select(spec.data, split=True)
    train, test = selection.train, selection.test
    assert train.y is not None and test is not None
    classify_work(spec, selection.sizes, context.lookup)
    asked = spec  # A search puts its best candidate in the spec's place.

    metric, positive, aim = main_metric(spec, selection.sizes), positive_of(spec, selection), spec.threshold
    search, choice, prepared, start = None, None, None, 0.0
    if spec.folds:
        # The range of gamma depends on the prepared inputs, which are the same for every candidate.
        if spec.search == "auto":
            prepared = _prepare(spec, selection, context, 0, 0.1)
        with context.timed("search"):
            search = _search(spec, metric, selection, prepared[1] if prepared else None, context)
        if aim:
            choice = choose(aim, train.y[search.held_rows], search.scores[search.best], positive)
        spec, start = search.candidates[search.best].spec, 0.85
    split = start + (1 - start) * (0.5 if spec.features else 0.02)
    trained, x = prepared or _prepare(spec, selection, context, start, split)
    if prepared:
        trained = replace(trained, spec=spec.model, model=classifier(spec, selection, context))
    if choice:
        trained.extras["threshold"] = torch.tensor(choice.threshold, dtype=torch.float64)

    end = split + (1 - split) * (0.1 if spec.model.type == "knn" else 0.85)
    labels = torch.tensor(train.y, device=context.run.device)
    with context.timed("fit"):
        trained.model.fit(x, labels, learning(train, context.run.part("fit", split, end)))
    with context.timed("predict"):
        stage = context.run.part("test", end, 1)
        test_x = trained.inputs(test.x, stage)
        fits = len(test) * len(trained.classes) <= _MOST_PROBABILITIES
        is_judged = train.y.max() == 1 or (fits and gives_probabilities(trained.model))
        said = trained.decide(test_x, stage, scored=is_judged)
    predicted = said.labels

    name = trained.spec.type + (f" on {trained.encoder_spec.type} features" if trained.encoder_spec else "")
    if test.y is None:
        output = Output(
            summary=f"{name} predicted {len(test):,} test rows, which have no labels to score against."
        )
    else:
        output = score(selection, said, metric, positive, name)
        output.warnings += caveats(output, selection, metric, asked)
        wrong = _worst_first(trained, x, labels, test_x, test.y, predicted)
        add_mistakes(output, selection, predicted, wrong, trained.coder)
    output.notes = selection.notes + output.notes
    output.arrays |= {"predictions": np.array(selection.classes)[predicted], "test_index": test.index}
    truth = {} if test.y is None else {"true": np.array(selection.classes)[test.y]}
    add_test_rows(output, selection, **truth, predicted=output.arrays["predictions"], **said.of_answers())
    output.arrays |= {
        name: each
        for name, each in zip(("scores", "probabilities"), said[1:], strict=True)
        if each is not None
    }
    _add_reports(output, spec, trained)
    if aim and choice:
        add_threshold(output, aim, choice, [repr(label) for label in selection.classes], positive)
    if train.weights is not None:
        _note_weights(output, spec, selection)
    if figure := boundary(trained, x, selection, context.run.part("boundary", 1, 1)):
        output.figures["boundary"] = figure
    output.warnings += borrowed_leaks(spec, selection, context)
    trained.extras |= remember(train)
    if (subjects := selection.subjects(train)) is not None:
        trained.extras |= remember_subjects(subjects)
    if search:
        add_search(output, search, choice)
    if spec.model.type == "svm":  # The `generalization` bound needs to find the training rows again.
        trained.extras |= {"index": torch.tensor(train.index), "labels": labels}
    output.model = trained
    return output


def training_inputs(trained: Trained, x: Array, seed: int, device: torch.device) -> Tensor:
    """The training rows as the classifier saw them, random binarisation included."""
    return trained.inputs(x, Run(seed=seed, device=device).part("inputs"))


def _prepare(
    spec: Classify, selection: Selection, context: Context, start: float, end: float
) -> tuple[Trained, Tensor]:
    with context.timed("features" if spec.features else "data"):
        return prepare(spec, selection, selection.train, context, context.run.part("inputs", start, end))


def _search(
    spec: Classify, metric: Metric, selection: Selection, x: Tensor | None, context: Context
) -> Search:
    assert spec.folds
    scale = 1.0 if x is None else scale_gamma(x)
    grid = search_grid(spec, metric, fold_sizes(selection.sizes, spec.folds), scale)
    stage = context.run.part("search", 0 if x is None else 0.1, 0.85)
    return cross_validate(spec, metric, grid, selection, context, stage)


def _worst_first(
    trained: Trained, x: Tensor, labels: Tensor, test_x: Tensor, truth: Array, said: Array
) -> Array:
    """The mistaken rows, by how firmly the model prefers its answer to the truth.

    For a model that cannot tell, it is how much nearer the row lies to the mean of the wrong class.
    """
    wrong = np.flatnonzero(said != truth)
    ranked, rest = wrong[:_MOST_RANKED], wrong[_MOST_RANKED:]
    if not len(ranked):
        return wrong
    rows, true, answer = (torch.as_tensor(part[ranked], device=x.device) for part in (test_x, truth, said))
    if isinstance(trained.model, RanksMistakes):
        firmness = trained.model.preference(rows, answer, true)
    else:
        step, count = max(1, len(x) // 5000), len(trained.classes)
        sums = x.new_zeros(count, x.shape[1]).index_add_(0, labels[::step], x[::step])
        means = sums / labels[::step].bincount(minlength=count).clamp_min(1)[:, None]
        firmness = (rows - means[true]).square().sum(1) - (rows - means[answer]).square().sum(1)
    return np.concatenate([ranked[np.argsort(-firmness.cpu().numpy(), kind="stable")], rest])


def _note_weights(output: Output, spec: Classify, selection: Selection) -> None:
    if not spec.model.takes_weights:
        output.warnings.append(spec.model.unused_weights())
        return
    output.notes.append(
        f"The model learned each row with its weight in {selection.record.weights!r}. The search, the "
        "threshold and every metric but `weighted_accuracy` count each row once."
    )


def _add_reports(output: Output, spec: Classify, trained: Trained) -> None:
    report: Report = trained.model.report()
    # Behind an encoder, the classifier's rows are codes, which do not make pictures.
    output.add_report(replace(report, galleries={}) if trained.encoder else report, trained.coder)
    if isinstance(spec.features, str):
        output.notes.append("The saved encoder brought its own scaling.")
    elif trained.encoder:
        own: Report = trained.encoder.report()
        renamed = Report(
            metrics={f"features_{name}": value for name, value in own.metrics.items()},
            warnings=own.warnings,
            notes=own.notes,
            curves={f"features_{name}": curve for name, curve in own.curves.items()},
            galleries={f"features_{name}": gallery for name, gallery in own.galleries.items()},
        )
        output.add_report(renamed, trained.coder)
