"""For cues of unknown origin: which stored pattern each one is, if any."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_worker.data.coder import Coder
from attractor_worker.experiments.recall.scoring import TOLERANCE, as_spins
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.products import product
from attractor_worker.models.run import Cues, Run
from attractor_worker.models.search import Patterns
from attractor_worker.models.threads import slices

_FALSE_MATCHES = 0.01  # The chance that noise correlates enough with some stored pattern.
_SIDING = 1 / 3  # Two thirds for a pattern, less one third for its rival.
_SCORES = 1 << 22


class Matches(NamedTuple):
    nearest: Tensor  # (C,) The nearest stored pattern on the known values.
    matched: Tensor  # (C,) Whether the cue can be taken for a damaged copy of it.


def stored_patterns(trained: Trained) -> Tensor | None:
    """A saved memory's (P, N) float32 patterns, in its coding. `extras["index"]` has their row numbers."""
    patterns = trained.extras.get("stored", getattr(trained.model, "patterns", None))
    return None if patterns is None else patterns.float()


def match(cues: Cues, patterns: Tensor, coder: Coder, run: Run) -> Matches:
    """A cue matches its nearest pattern if it equals it wherever it is known, or else passes two tests.

    It must correlate with the pattern better than noise would with any. And where the pattern differs from
    the next nearest, the cue must side with it two times in three: most lookalikes split evenly.
    A stricter share would also turn away blurred and shifted copies.
    """
    nearest = Patterns(patterns).nearest(cues, run)
    memories = as_spins(patterns, coder)
    squares = memories.square()
    matched = []
    for part in slices(len(nearest), max(64, _SCORES // len(patterns))):
        run.progress(part.start / len(nearest), "Matching")
        known = torch.ones_like(cues.values[part]) if cues.known is None else cues.known[part].float()
        q, x = as_spins(cues.values[part], coder) * known, memories[nearest[part]] * known
        count = known.sum(1)
        equal = ((q - x).abs().amax(1) <= 2 * TOLERANCE) & (count > 0)

        u, v = ((rows - rows.sum(1, keepdim=True) / count[:, None].clamp(min=1)) * known for rows in (q, x))
        chance = (2 * math.log(len(patterns) / _FALSE_MATCHES) / count).sqrt().clamp(max=0.9)
        correlated = torch.cosine_similarity(u, v) > chance

        lengths = product(known, squares)
        own = x.square().sum(1, keepdim=True)
        apart = lengths - 2 * product(x, memories) + own
        further = lengths - 2 * product(q, memories) - (own - 2 * (q * x).sum(1, keepdim=True))
        lead, rival = further.masked_fill_(apart <= 1e-5 * own, torch.inf).min(1)
        matched.append(equal | (correlated & (lead >= _SIDING * apart.gather(1, rival[:, None])[:, 0])))
    return Matches(nearest, torch.cat(matched))
