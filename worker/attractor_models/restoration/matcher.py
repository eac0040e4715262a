"""For cues of unknown origin: which stored pattern each one is, if any."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_models.accel.selection import unit_rows
from attractor_models.accel.threads import slices
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import TOLERANCE, as_spins
from attractor_models.restoration import noise
from attractor_models.run import Cues, Run, take
from attractor_models.search import Patterns

_FALSE_MATCHES = 0.01  # The chance that noise correlates enough with some stored pattern.
# On the line from the rival (-1) to the pattern (+1), how far along a copy must lie. Lookalikes lie near 0.
_SIDING = 1 / 3
_FIRMLY = 1.3  # Times as far along, where lookalikes hardly ever lie.
_PLAINLY = 1.8  # The same, for a cue whose differences give no sign of being noise.
_ALL_BUT_EQUAL = 0.99  # A correlation that only a change of brightness or a compression leaves.
_ALIKE = 0.4  # Pictures are smooth, so unrelated ones correlate far better than noise does: up to about this.
_NEAR = 0.25  # Of the mean squared distance between two stored rows of a table.
_MANY = 20  # Rows of a table, from which their mean is known well enough to compare deviations from it.
_SAMPLE = 256  # At least so many patterns give the mean and the variance of each value.
_TWINS = 1e-5  # The mean squared difference, as spins, up to which two patterns count as one.
_VALUES = 1 << 22  # In one tensor at a time.

VERDICTS = ("none", "similar", "copy")
NONE, SIMILAR, COPY = range(3)


class Matches(NamedTuple):
    """Each (C,)."""

    nearest: Tensor  # The nearest stored pattern on the known values.
    matched: Tensor  # Whether the cue is clearly that pattern rather than any other.
    runner_up: Tensor  # The next nearest or, where the verdict is NONE, the nearest.
    verdict: Tensor  # An index of VERDICTS.

    def updated(self, rows: Tensor, retried: "Matches") -> "Matches":
        """With the new verdict for those of `rows` that matched when they were tried again."""
        hit = retried.matched
        return Matches(
            *(old.index_put((rows[hit],), new[hit]) for old, new in zip(self, retried, strict=True))
        )


class Matcher:
    def __init__(self, search: Patterns, coder: Coder) -> None:
        self.search, self.patterns, self.coder = search, search.rows, coder
        off, on = coder.levels(search.rows.device)
        spans = (on - off).abs()
        self._is_table = not coder.record.scale and len(self.patterns) >= _MANY
        self._span, self._stretch = (
            spans.max(),
            torch.ones_like(spans) if self._is_table else spans.max() / spans,
        )

    def match(self, cues: Cues, run: Run, nearest: Tensor | None = None) -> Matches:
        """A cue is `similar` to its nearest pattern if they correlate better than noise would with any.

        It is `matched` if it also sides with that pattern where the next nearest differs from it. It is a
        `copy` if it sides with the pattern and what sets it apart is like noise, or if it equals the pattern.
        """
        runner_up = None
        if nearest is None and self.in_full_scales is self.search and not self.search.two_valued:
            ranked = self.search.ranking(cues, 2, run.part("nearest", 0, 0.5)).indices
            nearest, runner_up = ranked[:, 0], ranked[:, -1]
        elif nearest is None:
            nearest = self.search.nearest(cues, run.part("nearest", 0, 0.5))
        count, judged = max(1, len(nearest)), []
        for part in slices(count, max(256, _VALUES // self.patterns.shape[1])):
            stage = run.part("judge", 0.5 + part.start / count / 2, 0.5 + part.stop / count / 2)
            rivals = None if runner_up is None else runner_up[part]
            judged.append(self._judge(take(cues, part), nearest[part], rivals, stage))
        return Matches(*map(torch.cat, zip(*judged, strict=True)))

    def _judge(self, cues: Cues, nearest: Tensor, runner_up: Tensor | None, run: Run) -> Matches:
        known = torch.ones_like(cues.values) if cues.known is None else cues.known.float()
        values, patterns, count = cues.values, self.patterns[nearest], known.sum(1)
        if self.search.similarity == "cosine":  # The length of a cue says nothing.
            values = unit_rows(values) * torch.linalg.vector_norm(patterns * known, dim=1, keepdim=True)
        differences = (as_spins(values, self.coder) - as_spins(patterns, self.coder)).mul_(known)
        equal = (differences.abs().amax(1) <= 2 * TOLERANCE) & (count > 0)

        q, x = self._comparable(values) * known, self._comparable(patterns) * known
        u, v = ((rows - rows.sum(1, keepdim=True) / count[:, None].clamp(min=1)) * known for rows in (q, x))
        chance = (2 * math.log(len(self.patterns) / _FALSE_MATCHES) / count).sqrt().clamp(max=0.9)
        correlation = torch.cosine_similarity(u, v)
        likely = similar = equal | (correlation > chance)
        if self._is_table:  # A few columns are too few for a correlation.
            similar = likely | ((q - x).square().sum(1) < _NEAR * 2 * known @ self._variances)
        if not similar.any():
            return Matches(nearest, likely, nearest, torch.full_like(nearest, NONE))

        # Flips and clipped noise also fade a picture, and leave this share of it.
        share = (u * v).sum(1) / v.square().sum(1).clamp(min=1e-30)
        shape = self.coder.record.shape
        is_white = noise.is_white(u - share[:, None] * v, known, shape) if shape else likely
        is_noise = (is_white & noise.falls_evenly(q - x, known, self._quiet)) | (correlation > _ALL_BUT_EQUAL)
        alike = similar & (correlation > _ALIKE) if shape else similar
        if len(self.patterns) == 1:
            is_copy = equal | (likely & is_noise)
            return Matches(nearest, likely, nearest, (alike | is_copy).long() + is_copy)

        stretched = Cues(cues.values * self._stretch, cues.known)
        if runner_up is None:
            found = self.in_full_scales.nearest(take(stretched, similar), run, besides=nearest[similar])
            runner_up = nearest.index_put((similar,), found)

        def gaps(rivals: Tensor) -> tuple[Tensor, Tensor]:
            """From the pattern to its rival; and how much further the cue is from the rival."""
            y = self._comparable(self.patterns[rivals]) * known
            return (x - y).square_().sum(1), ((x - y) * (2 * q - x - y)).sum(1)

        apart, lead = gaps(runner_up)
        if (twinned := likely & ~equal & (apart <= _TWINS * count)).any():
            unlike = self._nearest_unlike(take(stretched, twinned), nearest[twinned], count[twinned], run)
            apart, lead = gaps(runner_up.index_put((twinned,), unlike))

        def sides(strength: Tensor | float) -> Tensor:
            return likely & ((lead >= _SIDING * strength * apart) | (apart <= _TWINS * count))

        if shape and self.coder.binarize:
            # Grey noise flips most the pixels near the threshold, which lie along the ink.
            is_noise |= is_white & sides(_FIRMLY)
            # In a small picture, a lookalike differs in too few pixels to fail the tests for noise.
            is_noise &= ~noise.misses_the_quiet_values(q - x, known, self._quiet) | sides(_PLAINLY)
        is_copy = equal | (is_noise & sides(share.clamp(max=1) if self.coder.record.scale else 1))
        matched = equal | sides(1)
        alike = alike | matched | is_copy
        return Matches(nearest, matched, runner_up.where(alike, nearest), alike.long() + is_copy)

    def _comparable(self, coded: Tensor) -> Tensor:
        """As spins. The rows of a table are taken as the memory has them, less their mean."""
        return (coded - self._mean).mul_(2 / self._span) if self._is_table else as_spins(coded, self.coder)

    @cached_property
    def _mean(self) -> Tensor:
        return self._sample.mean(0)

    @cached_property
    def _sample(self) -> Tensor:
        return self.patterns[:: max(1, len(self.patterns) // _SAMPLE)]

    @cached_property
    def _variances(self) -> Tensor:
        sample = self._comparable(self._sample)
        return (sample - sample.mean(0)).square_().mean(0)

    @cached_property
    def _quiet(self) -> Tensor:
        return noise.quiet_values(self._variances.sqrt())

    @cached_property
    def in_full_scales(self) -> Patterns:
        """A search in which every input has the same full scale, as the pixels of a picture already do."""
        return self.search if (self._stretch == 1).all() else Patterns(self.patterns * self._stretch)

    def _nearest_unlike(self, cues: Cues, nearest: Tensor, count: Tensor, run: Run) -> Tensor:
        """The nearest pattern that differs from `nearest` on the known values, if there is one."""
        search, least, found = self.in_full_scales, _TWINS * count * self._span.square() / 8, []
        for part in slices(len(nearest), max(64, _VALUES // len(self.patterns))):
            run.progress(1, "Matching")
            some, own = take(cues, part), nearest[part]
            likeness = search.scorer(Cues(search.rows[own], some.known))(slice(None))
            twins = likeness >= likeness.gather(1, own[:, None]) - least[part, None]
            found.append(search.scorer(some)(slice(None)).masked_fill_(twins, -torch.inf).argmax(1))
        return torch.cat(found)
