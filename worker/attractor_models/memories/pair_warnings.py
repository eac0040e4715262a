"""Pairs that no memory can give back as they came."""

import numpy as np
import torch

from attractor_models.memories.pairs import Pairs
from attractor_models.run import Array
from attractor_models.search.fingerprints import first_equal

CHECKED_TARGETS = 1000  # The first rows, among which lost digits are looked for.
_SAFE = 1e5  # Whole numbers below this survive scaling in float32.


def of_repeated_keys(model: object) -> list[str]:
    """A warning, if the model holds pairs or a sequence in which one key has two targets."""
    if not isinstance(model, Pairs):
        return []
    firsts = torch.from_numpy(first_equal(model.patterns.cpu().numpy())).to(model.targets.device)
    repeats = (firsts != torch.arange(len(firsts), device=firsts.device)).nonzero()[:, 0]
    clashes = int((model.targets[repeats] != model.targets[firsts[repeats]]).any(1).sum())
    what = "next element" if model.is_sequence else "target"
    return bool(clashes) * [
        f"Of the {len(firsts):,} rows, {clashes:,} equal an earlier one once coded, but have another "
        f"{what}. No memory can recall both."
    ]


def of_lost_digits(given: Array, held: Array) -> list[str]:
    """A warning, if a column of whole numbers, such as ids, differs from what the memory holds of it."""
    given = given.astype(np.float64)
    is_large = (given == given.round()).all(0) & (np.abs(given).max(0) >= _SAFE)
    rows, columns = (is_large & (np.abs(given - held) >= 0.5)).nonzero()
    return [
        f"A memory keeps about six digits, so the target {given[row, column]:.0f} comes back as "
        f"{held[row, column]:.0f}. To look up exact numbers, give them as ids and use `search`."
        for row, column in zip(rows[:1], columns[:1], strict=True)
    ]
