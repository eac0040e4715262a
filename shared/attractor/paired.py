"""Whether two classifiers differ by more than chance, from their answers on the same test rows.

Most rows are easy or hard for both, so this sees differences that two separate intervals would hide.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attractor.records.job import JobRecord
from attractor.records.table import Cell

Array = NDArray[Any]

_LEVEL = 0.05
_LEAST_P = 1e-12  # Below this, the sums that give a p-value are mostly rounding.
_PATTERNS = 10_000  # Random patterns of signs, for the permutation test on real-valued differences.
_MANY_GROUPS = 200  # With this many groups, a normal approximation replaces that test.
_NAMES = {"accuracy": "is_right", "roc_auc": "roc_auc_influence"}


def paired_tests(
    jobs: Sequence[JobRecord], letters: Sequence[str], array: Callable[[Any, str], Array]
) -> list[dict[str, Cell]]:
    """For each job, its differences from the first classifier among them, by name."""
    found: list[dict[str, Cell]] = [{} for _ in jobs]
    results = {
        at: job.result for at, job in enumerate(jobs) if job.result and "is_right" in job.result.arrays
    }
    if len(results) < 2:
        return found
    first, *others = results
    rows = array(jobs[first], "test_index")
    groups = (
        array(jobs[first], "test_groups") if "test_groups" in results[first].arrays else np.arange(len(rows))
    )
    paired = []
    for at in others:
        is_same_set = results[at].provenance.get("data") == results[first].provenance.get("data")
        if is_same_set and np.array_equal(array(jobs[at], "test_index"), rows):
            paired.append(at)
            found[at]["against"] = letters[first]
        else:
            found[at]["against"] = f"none: {letters[first]} has other test rows"
    for metric, name in _NAMES.items():
        tested = [at for at in paired if name in results[at].arrays and name in results[first].arrays]
        own = array(jobs[first], name).astype(np.float64) if tested else np.empty(0)
        for at in tested:
            gain = results[at].metrics[metric] - results[first].metrics[metric]
            by_row = array(jobs[at], name) - own
            if metric == "accuracy":
                p = exact_p(np.bincount(groups, by_row).round().astype(np.int64))
            else:
                p = approximate_p(np.bincount(groups, by_row + gain))
            # The level is divided among the comparisons (Bonferroni's correction).
            verdict = ("better" if gain > 0 else "worse") if p < _LEVEL / len(tested) else "within noise"
            found[at] |= {f"{metric} difference": gain, f"{metric} p-value": p, f"{metric} verdict": verdict}
    return found


def exact_p(differences: Array) -> float:
    """The chance of a sum this far from 0, if each group's whole-number difference had a random sign.

    With one row in each group, this is McNemar's exact test. The sum's distribution is the inverse Fourier
    transform of a product of cosines.
    """
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    period, observed = 2 * int(sizes @ counts) + 1, abs(int(differences.sum()))
    if not observed:
        return 1.0
    angles, transform = 2 * np.pi * np.arange(period) / period, np.ones(period)
    for size, count in zip(sizes, counts, strict=True):
        transform *= np.cos(size * angles) ** count
    return float(np.clip(np.fft.ifft(transform).real[observed : period - observed + 1].sum(), _LEAST_P, 1))


def approximate_p(differences: Array) -> float:
    """The same for real numbers. On many groups it comes to DeLong's test."""
    observed, length = abs(float(differences.sum())), float(np.linalg.norm(differences))
    if observed < 1e-9:
        return 1.0
    if len(differences) >= _MANY_GROUPS:
        return max(math.erfc(observed / length / math.sqrt(2)), _LEAST_P)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PATTERNS, len(differences)))
    return (1 + int((np.abs(signs @ differences) >= observed - 1e-9).sum())) / (1 + _PATTERNS)
