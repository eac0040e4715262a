"""Hashes of a model's training rows, by which it recognises them if they come back as test rows."""

import numpy as np
import torch

from attractor_models.run import State
from attractor_models.search.fingerprints import fingerprints
from attractor_worker.data.arrays import Array
from attractor_worker.data.rows import Rows


def remember(rows: Rows) -> State:
    """A hash of each row, the number type that was hashed, and how often a new row will repeat one by chance.

    That chance is the Good-Turing estimate: the share of the rows that occur more than once. Equal rows
    within one group count once.
    """
    # Floats are hashed in float32, so that a copy saved in that precision is still recognised.
    x = rows.x.astype(np.float32, copy=False) if rows.x.dtype.kind == "f" else rows.x
    prints = fingerprints(x)
    once = prints if rows.groups is None else np.unique(np.stack([prints, rows.groups]), axis=1)[0]
    counts = np.unique(once, return_counts=True)[1]
    return {
        "seen": torch.from_numpy(np.sort(prints)),
        "seen_type": torch.from_numpy(np.zeros(1, x.dtype)),
        "seen_by_chance": torch.tensor(counts[counts > 1].sum() / len(once)),
    }


def remember_subjects(groups: Array) -> State:
    return {"seen_subjects": torch.from_numpy(np.unique(groups[groups >= 0]))}


def known_subjects(state: State, groups: Array) -> Array:
    """Which rows are of a subject that the model was trained on."""
    return np.isin(groups, state["seen_subjects"].cpu().numpy() if "seen_subjects" in state else [])


def seen_before(state: State, x: Array) -> Array:
    """Marks the rows that equal a training row, unless chance alone would explain that many."""
    nothing = np.zeros(len(x), np.bool_)
    if "seen" not in state:
        return nothing
    known, dtype = state["seen"].cpu().numpy(), state["seen_type"].cpu().numpy().dtype
    with np.errstate(invalid="ignore", over="ignore"):
        alike = x.astype(dtype, copy=False)
    prints = fingerprints(alike)
    found = known[np.searchsorted(known, prints).clip(max=len(known) - 1)] == prints
    if dtype.kind != "f" and alike is not x:
        found &= (alike == x).all(1)
    chance = float(state["seen_by_chance"])
    expected = chance * len(x) + 4 * np.sqrt(chance * (1 - chance) * len(x) * (1 + len(x) / len(known)))
    return found if found.sum() > expected or _holds_all(prints, known) else nothing


def _holds_all(prints: Array, known: Array) -> bool:
    """Whether the rows are the whole training set, with little else. A new sample would lack some of it."""
    if not len(known) <= len(prints) <= 1.5 * len(known):
        return False
    distinct, counts = np.unique(known, return_counts=True)
    ordered = np.sort(prints)
    return bool(
        (np.searchsorted(ordered, distinct, "right") - np.searchsorted(ordered, distinct) >= counts).all()
    )
