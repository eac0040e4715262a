"""For cues of unknown origin: which stored pattern each one is, if any."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_models.accel.threads import slices
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import TOLERANCE, as_spins
from attractor_models.run import Cues, Run, take
from attractor_models.search import Patterns

_FALSE_MATCHES = 0.01  # The chance that noise correlates enough with some stored pattern.
_SIDING = 1 / 3  # Two thirds for a pattern, less one third for its rival.
_TWINS = 1e-5  # The mean squared difference, as spins, up to which two patterns count as one.
_VALUES = 1 << 22  # In one tensor at a time.


class Matches(NamedTuple):
    """Each (C,)."""

    nearest: Tensor  # The nearest stored pattern on the known values.
    matched: Tensor  # Whether the cue can be taken for a damaged copy of it.
    runner_up: Tensor  # The next nearest or, where nothing matches, the nearest.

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
        self._span, self._stretch = spans.max(), spans.max() / spans

    def match(self, cues: Cues, run: Run, nearest: Tensor | None = None) -> Matches:
        """A cue matches its nearest pattern if it equals it wherever it is known, or else passes two tests.

        It must correlate with the pattern better than noise would with any. And where the pattern differs
        from the next nearest, the cue must side with it two times in three: most lookalikes split evenly.
        A stricter share would also turn away blurred and shifted copies.
        """
        if nearest is None:
            nearest = self.search.nearest(cues, run.part("nearest", 0, 0.5))
        count, judged = max(1, len(nearest)), []
        for part in slices(count, max(256, _VALUES // self.patterns.shape[1])):
            stage = run.part("judge", 0.5 + part.start / count / 2, 0.5 + part.stop / count / 2)
            judged.append(self._judge(take(cues, part), nearest[part], stage))
        return Matches(*map(torch.cat, zip(*judged, strict=True)))

    def _judge(self, cues: Cues, nearest: Tensor, run: Run) -> Matches:
        known = torch.ones_like(cues.values) if cues.known is None else cues.known.float()
        q, x = (as_spins(rows, self.coder) * known for rows in (cues.values, self.patterns[nearest]))
        count = known.sum(1)
        equal = ((q - x).abs().amax(1) <= 2 * TOLERANCE) & (count > 0)

        u, v = ((rows - rows.sum(1, keepdim=True) / count[:, None].clamp(min=1)) * known for rows in (q, x))
        chance = (2 * math.log(len(self.patterns) / _FALSE_MATCHES) / count).sqrt().clamp(max=0.9)
        likely = equal | (torch.cosine_similarity(u, v) > chance)
        if len(self.patterns) == 1 or not likely.any():
            return Matches(nearest, likely, nearest)

        stretched, runner_up = Cues(cues.values * self._stretch, cues.known), nearest.clone()
        runner_up[likely] = self._in_full_scales.nearest(
            take(stretched, likely), run, besides=nearest[likely]
        )

        def gaps(rivals: Tensor) -> tuple[Tensor, Tensor]:
            """From the pattern to its rival; and how much further the cue is from the rival."""
            y = as_spins(self.patterns[rivals], self.coder) * known
            return (x - y).square_().sum(1), ((x - y) * (2 * q - x - y)).sum(1)

        apart, lead = gaps(runner_up)
        if (twinned := likely & ~equal & (apart <= _TWINS * count)).any():
            unlike = self._nearest_unlike(take(stretched, twinned), nearest[twinned], count[twinned], run)
            apart, lead = gaps(runner_up.index_put((twinned,), unlike))
        matched = equal | (likely & ((lead >= _SIDING * apart) | (apart <= _TWINS * count)))
        return Matches(nearest, matched, runner_up.where(matched, nearest))

    @cached_property
    def _in_full_scales(self) -> Patterns:
        """A search in which every input has the same full scale, as the pixels of a picture already do."""
        return self.search if (self._stretch == 1).all() else Patterns(self.patterns * self._stretch)

    def _nearest_unlike(self, cues: Cues, nearest: Tensor, count: Tensor, run: Run) -> Tensor:
        """The nearest pattern that differs from `nearest` on the known values, if there is one."""
        search, least, found = self._in_full_scales, _TWINS * count * self._span.square() / 8, []
        for part in slices(len(nearest), max(64, _VALUES // len(self.patterns))):
            run.progress(1, "Matching")
            some, own = take(cues, part), nearest[part]
            likeness = search.scorer(Cues(search.rows[own], some.known))(slice(None))
            twins = likeness >= likeness.gather(1, own[:, None]) - least[part, None]
            found.append(search.scorer(some)(slice(None)).masked_fill_(twins, -torch.inf).argmax(1))
        return torch.cat(found)
