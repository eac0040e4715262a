"""Weights that make a crowded branch of a sequence family count about as much as a single sequence."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from attractor_models.encoders.rbm.gaps import mean_filled
from attractor_models.encoders.rbm.units import BINARY, Categorical, Units, is_discrete, parts_of
from attractor_models.preprocessing.sequences import Neighbours, neighbours
from attractor_models.protocols import ModelError
from attractor_models.run import Run


def neighbours_among(units: Units, rows: Tensor, identity: float, run: Run) -> Neighbours:
    if not is_discrete(units):
        raise ModelError("`identity` counts equal values, and Gaussian columns have none. Leave it out.")
    codes, rows = [], mean_filled(rows)
    for part, places in parts_of(units):
        if isinstance(part, Categorical):
            codes.append(part.chosen(rows[:, places]))
        elif part is BINARY:
            codes.append(rows[:, places].round().long())
    return neighbours(torch.cat(codes, 1).short().cpu().numpy(), identity, run)


def weights_of(found: Neighbours, like: Tensor) -> Tensor:
    """One over each row's number of near copies, itself included."""
    return like.new_tensor(1 / found.counts)


def sequence_weights(units: Units, rows: Tensor, identity: float, run: Run) -> tuple[Tensor, Run]:
    """The rows' weights, and a run that holds near copies out together, unless it has a rule of its own."""
    found = neighbours_among(units, rows, identity, run.part("neighbours", 0, 0))

    def set_aside(count: int, seed: int) -> Tensor | None:
        if run.set_aside and (mask := run.set_aside(count, seed)) is not None:
            return mask
        clusters, sizes = np.unique(found.clusters, return_counts=True)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= count))
        taken = order[np.cumsum(sizes[order]) - sizes[order] / 2 < count]
        is_enough = 2 * sizes[taken].sum() >= count  # Variants of a single sequence are all one cluster.
        return torch.from_numpy(np.isin(found.clusters, clusters[taken])) if is_enough else None

    return weights_of(found, rows), replace(run, set_aside=set_aside)
