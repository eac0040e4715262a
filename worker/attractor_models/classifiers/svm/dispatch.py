"""Sends a training to the CPU's solver or the GPU's, according to where its rows are."""

import numpy as np

from attractor_models.classifiers.one_vs_one import number_pairs
from attractor_models.classifiers.svm.at_once import train_at_once
from attractor_models.classifiers.svm.loops import Indices
from attractor_models.classifiers.svm.pairs import finish_pairs, train_pairs
from attractor_models.classifiers.svm.solutions import Solutions
from attractor_models.classifiers.svm.training import Training
from attractor_models.classifiers.svm.voting import Voters
from attractor_models.run import Folds, Run


def train(trainings: list[Training], run: Run) -> list[Solutions]:
    """The solutions of each training. Pairs that a GPU leaves unsolved are finished on the CPU."""
    if trainings[0].gram.rows.is_cpu:
        return [train_pairs(each, run) for each in trainings]
    found = train_at_once(trainings, run.part("at once", 0, 0.9))
    for turn, each in enumerate(zip(trainings, found, strict=True)):
        finish_pairs(*each, run.part("newton", 0.9, 1).part("", turn / len(found), (turn + 1) / len(found)))
    return found


def cross_validate(training: Training, folds: Folds, run: Run) -> Solutions:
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
    whole, *found = train(trainings, run)
    for each, solutions, (held, classes) in zip(trainings[1:], found, places, strict=True):
        voters, queries = held_out_voters(each, solutions)
        pairs = number_pairs(len(classes))[classes.searchsorted(labels[held])]
        decisions = voters.decisions(queries)[:, 0].numpy()
        held_out[held[:, None], classes] = decisions[pairs, np.arange(len(held))[:, None]]
    return whole._replace(held_out=held_out)


def held_out_voters(training: Training, found: Solutions) -> tuple[Voters, Indices]:
    """The trained machines, and the indices of the held-out rows, which come last in the training's Gram."""
    gram, labels, support = training.gram, training.labels, np.flatnonzero(found.alpha.any((0, 2)))
    voters = Voters(gram, support, labels[support], found.alpha[:, support], found.bias)
    return voters, np.arange(len(labels), len(gram))
