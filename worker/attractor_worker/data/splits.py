"""Chooses held-out rows and folds.

A unit is the rows of one subject, or the copies of one row. It always stays on one side.
"""

from dataclasses import replace

import numpy as np
import torch

from attractor.errors import InvalidInput
from attractor_models.run import Folds, Run
from attractor_models.search.fingerprints import fingerprints, first_equal, rank_among_equals
from attractor_worker.data.arrays import Array
from attractor_worker.data.copies import originals
from attractor_worker.data.rows import Rows

Fold = tuple[Array, Array]  # The positions of its training rows, and of its held-out rows.


def units_of(rows: Rows) -> Array:
    """For each row, the position of the first row of its unit."""
    if rows.times is not None:  # Joining copies would put late rows among the early ones.
        return first_equal(rows.index if rows.groups is None else rows.groups)
    if rows.groups is None:
        return originals(rows.x, rows.y)
    subjects = first_equal(rows.groups)
    # A subject may well repeat itself. Only a copy under another subject joins the two.
    once = np.unique(first_equal(np.stack([subjects, fingerprints(rows.x)], 1)))
    sources = once[originals(rows.x[once], None if rows.y is None else rows.y[once])]
    if (sources == once).all():
        return subjects
    from scipy.sparse import coo_array, csgraph  # Slow to import, and seldom needed.

    links = coo_array((np.ones(len(once)), (subjects[once], subjects[sources])), (len(rows),) * 2)
    return first_equal(csgraph.connected_components(links, directed=False)[1][subjects])


def hold_out(rows: Rows, units: Array, count: int, seed: int) -> Array:
    """A mask of about `count` rows: the latest, or else a random sample in the classes' proportions."""
    if rows.times is not None:
        starts = _starts(rows, units, seed)
        return np.asarray(starts >= _cuts(starts, np.array([len(rows) - count]))[0])
    leaders, sizes = np.unique(units, return_counts=True)
    shuffle = np.random.default_rng(seed).permutation(len(leaders))
    leaders, sizes = leaders[shuffle], sizes[shuffle]
    classes = _classes(rows, units)[leaders]
    # Each unit's place in its own class, from 0 to 1. One cut through these is a stratified sample.
    ranks, totals = rank_among_equals(classes), np.bincount(classes)[classes]
    order = np.argsort((ranks + 0.5) / totals, kind="stable")
    order = order[(ranks < totals - 1)[order]]  # Every class keeps a unit to train on.
    if (fitting := order[sizes[order] <= 1.5 * count]).size:
        order = fitting
    taken = order[np.cumsum(sizes[order]) - sizes[order] / 2 < count]
    return np.isin(units, leaders[taken if taken.size else order[:1]])


def learning(rows: Rows, run: Run) -> Run:
    """The `Run` for a model that learns these rows. It picks validation rows as test rows are picked."""

    def set_aside(count: int, seed: int) -> torch.Tensor | None:
        units = units_of(rows)
        is_ordered = rows.times is not None and np.ptp(rows.times) > 0
        if not is_ordered and (units == np.arange(len(rows))).all():
            return None
        return torch.from_numpy(
            hold_out(rows if is_ordered else replace(rows, times=None), units, count, seed)
        )

    def folds(count: int, seed: int) -> Folds:
        possible = max(2, len(np.unique(units_of(rows))))
        return Folds.of(make_folds(rows, min(count, possible), seed), len(rows))

    weights = None if rows.weights is None else torch.tensor(rows.weights, device=run.device)
    return replace(run, set_aside=set_aside, folds=folds, weights=weights)


def make_folds(rows: Rows, count: int, seed: int) -> list[Fold]:
    """Spreads each class evenly over the folds.

    Rows with times are cut into periods instead, and each period is validated after training on the earlier
    ones.
    """
    assert rows.y is not None
    units = units_of(rows)
    leaders, unit = np.unique(units, return_inverse=True)
    if len(leaders) < count:
        what = "distinct ones" if rows.groups is None else "groups, of one subject's rows or one row's copies"
        message = f"The training rows hold only {len(leaders)} {what}, fewer than the {count} folds."
        raise InvalidInput(f"{message} Use fewer folds.", field="folds")
    if rows.times is None:
        order = np.lexsort((np.random.default_rng(seed).random(len(leaders)), _classes(rows, units)[leaders]))
        fold_of = (np.argsort(order) % count)[unit]
        masks = [(fold_of != fold, fold_of == fold) for fold in range(count)]
    else:
        starts = _starts(rows, units, seed)
        cuts = np.unique(_cuts(starts, len(rows) * np.arange(1, count + 1) / (count + 1)))
        period = np.searchsorted(cuts, starts, side="right")
        masks = [(period < later, period == later) for later in range(1, period.max() + 1)]
    folds = [(np.flatnonzero(train), np.flatnonzero(held)) for train, held in masks if np.ptp(rows.y[train])]
    if not folds:
        raise InvalidInput("No fold has two classes to train on. Select more rows.", field="folds")
    return folds


def _classes(rows: Rows, units: Array) -> Array:
    """At each unit's first row, the rarest class in the unit, which is the one that needs sharing out."""
    if rows.y is None:
        return np.zeros(len(rows), np.int64)
    by_rarity = np.argsort(np.bincount(rows.y), kind="stable")
    ranks = np.argsort(by_rarity)[rows.y]
    np.minimum.at(ranks, units, ranks.copy())
    return np.asarray(by_rarity[ranks])


def _starts(rows: Rows, units: Array, seed: int) -> Array:
    """For each row, when its unit began. Subjects that began together are put in a random order."""
    assert rows.times is not None
    starts = rows.times.astype(np.float64)
    np.minimum.at(starts, units, starts.copy())
    if len(np.unique(starts[units])) < len(np.unique(rows.times)) / 2:
        starts += np.random.default_rng(seed).random(len(rows))
    return np.asarray(starts[units])


def _cuts(starts: Array, wanted: Array) -> Array:
    """The times at which to cut, to get as near to these counts as possible without splitting equal times."""
    moments, earlier = np.unique(np.sort(starts), return_index=True)
    if len(moments) < 2:
        raise InvalidInput("All the selected rows have the same `time`, so none of them is later.")
    return np.asarray(moments[1:][np.abs(earlier[1:, None] - wanted).argmin(0)])
