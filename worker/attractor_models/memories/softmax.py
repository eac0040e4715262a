"""The continuous memory s <- X' separation(beta similarity(X, s)).

With the dot product and softmax, a step is one head of attention (Ramsauer et al. 2021).
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import product
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.memories import similarities
from attractor_models.memories.settle import settle
from attractor_models.memories.stored_patterns import StoredPatterns
from attractor_models.plugins.functions import Function
from attractor_models.protocols import Recall, Report
from attractor_models.run import Cues, Run, take
from attractor_models.search import Patterns, Scores, Similarity
from attractor_models.search.rows import check_squares, columns_of, even_sample
from attractor_models.search.shortlist import Scorer

SHARPNESS = 100.0  # the default beta, times the mean variance of a value
# Patterns with fewer values than this lie so close together that SHARPNESS would blend them, and the default
# beta grows by the square of the shortfall.
NARROW = 64
LOST = 1e-7  # the most weight that a step may leave out: less than float32 can show
STILL = 1e-4  # a state has settled when it moves by less than this many standard deviations
_CUES, _TILE = 512, 1024  # cues by patterns: scores that stay in a core's cache


def sparsemax(logits: Tensor) -> Tensor:
    """The nearest point to each row with no negative entry and a sum of 1 (Martins and Astudillo 2016)."""
    logits = logits - logits.amax(1, keepdim=True)
    top = logits.topk(int((logits > -1).sum(1).max())).values
    thresholds = (top.cumsum(1) - 1) / torch.arange(1, top.shape[1] + 1, device=top.device)
    return (logits - thresholds.amax(1, keepdim=True)).relu_()


@dataclass(kw_only=True)
class Softmax(StoredPatterns):
    beta: float | None = None
    similarity: Similarity | Function = "euclidean"
    separation: Literal["softmax", "sparsemax", "max"] | Function = "softmax"
    steps: int = 10

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns, "euclidean" if callable(self.similarity) else self.similarity)
        sample = even_sample(patterns)
        self._spread = float((sample - sample.mean(0)).square().mean().sqrt()) or 1.0
        check_squares(self._spread**2)
        sharpness = SHARPNESS * max(1, NARROW / patterns.shape[1]) ** 2
        self._beta = self.beta or sharpness / self._spread ** (1 if self.similarity == "manhattan" else 2)
        if callable(self.similarity) and not self.beta:
            self._beta *= similarities.scale(self.similarity, sample)
        run.progress(1.0, "Stored")

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        def update(current: Cues, free: Tensor | None) -> Tensor:
            # Values that every cue holds need no reading out.
            new, wanted = (
                current.values.clone(),
                columns_of(None if free is None or len(free) > 1 else free[0]),
            )
            new[:, wanted] = self._step(current, wanted)
            return new

        energy = None if self.similarity == "manhattan" or self._has_plugin else self._energy
        return settle(
            update,
            cues,
            run,
            clamp=clamp,
            limit=self.steps,
            watch=watch,
            energy=energy,
            tolerance=STILL * self._spread,
            cost=self.patterns.numel() * (40 if self.similarity == "manhattan" else 1),
        )

    def report(self) -> Report:
        return Report(metrics={"beta": self._beta})

    @property
    def _has_plugin(self) -> bool:
        return callable(self.similarity) or callable(self.separation)

    def _plain_step(self, cues: Cues) -> Tensor:
        """The formula as it stands, since nothing is known of a plug-in that would rule a pattern out."""
        scores = similarities.scores(self.similarity, cues, self.patterns)
        if callable(self.separation):
            weights = self.separation.answer(scores.shape, scores * self._beta)
        else:
            weights = self._separate(scores)
        total = weights.abs().sum(1, keepdim=True)  # A cue that gives no pattern any weight stays as it is.
        return torch.where(total > 0, (weights / total) @ self.patterns, cues.values)

    def _step(self, cues: Cues, columns: slice | Tensor) -> Tensor:
        """For each cue, these columns of the patterns' weighted mean."""
        if self._has_plugin:
            parts = slices(len(cues.values), max(1, tuning.RECALL_VALUES // len(self.patterns)))
            return torch.cat([self._plain_step(take(cues, part)) for part in parts])[:, columns]
        rows, window = self.patterns, self._window()
        if self.separation == "softmax" and not self.search.is_selective(cues, window):
            count = len(cues.values)
            parts = slices(count, min(shares(count, 64)[0].stop, _CUES) if rows.is_cpu else 8 * _CUES)
            scorers = [self.search.scorer(take(cues, part)) for part in parts]
            return torch.cat(parallel_map(lambda scorer: self._attend(scorer, columns), scorers))

        def mean(_: slice, scores: Scores) -> Tensor:
            weights = self._separate(scores.values)
            if scores.indices is None:
                return product(weights, rows.T)
            return _sum_rows(rows, weights, scores.indices)

        return self.search.by_scores(cues, window, mean)[:, columns]

    def _attend(self, scorer: Scorer, columns: slice | Tensor) -> Tensor:
        """The mean under softmax, a tile of patterns at a time. Weights count from the best score so far."""
        rows = self.patterns
        top, total, weighted = rows.new_full((), -torch.inf), rows.new_zeros(()), rows.new_zeros(())
        per_unit = self._beta / math.log(2)  # on AMD processors, torch's exp2 is far faster than its exp
        for tile in slices(len(rows), _TILE if rows.is_cpu else 16 * _TILE):
            scores = scorer(tile)
            before, top = top, torch.maximum(top, scores.amax(1, keepdim=True))
            torch.threshold_(scores.sub_(top), -self._window(), -torch.inf)
            weights, fading = scores.mul_(per_unit).exp2_(), ((before - top) * per_unit).exp2()
            total = weights.sum(1, keepdim=True).addcmul_(total, fading)
            weighted = product(weights, rows[tile, columns].contiguous().T).addcmul_(weighted, fading)
        return weighted / total

    def _window(self) -> float:
        """How far below the best score a pattern can be and still have weight."""
        logits = {"softmax": math.log(len(self.patterns) / LOST), "sparsemax": 1.0, "max": 0.0}
        return logits[str(self.separation)] / self._beta

    def _separate(self, scores: Tensor) -> Tensor:
        """Weights that sum to 1 in each row. Overwrites `scores`."""
        if self.separation == "max":
            first = scores.argmax(1, keepdim=True)
            return scores.zero_().scatter_(1, first, 1.0)
        logits = scores.mul_(self._beta)
        if self.separation == "sparsemax":
            return sparsemax(logits)
        # Dropping what cannot matter also keeps subnormal numbers, which are slow, out of the readout.
        return torch.threshold_(torch.softmax(logits, 1, out=logits), LOST / len(self.patterns), 0.0)

    def _energy(self, states: Tensor) -> Tensor:
        """E = -max over weights p of (p . similarity + entropy(p) / beta), plus |s|^2 / 2 under `dot`.

        The entropy is Shannon's for softmax and Gini's for sparsemax. No step raises it.
        """

        def energy(part: slice, found: Scores) -> Tensor:
            s, best = states[part].double(), self.patterns[found.best()].double()
            top = (s * (best - s / 2)).sum(1) if self.similarity == "dot" else (s - best).square().sum(1) / -2
            below = (found.values - found.values.amax(1, keepdim=True)).clamp_(min=-1e30)
            p = self._separate(found.values)
            shannon = self.separation == "softmax"
            entropy = torch.special.entr(p).sum(1) if shannon else (1 - p.square().sum(1)) / 2
            return -(top + (p * below).sum(1) + entropy / self._beta)

        return self.search.by_scores(Cues(states), self._window(), energy)


def _sum_rows(rows: Tensor, weights: Tensor, indices: Tensor) -> Tensor:
    """For each cue, the sum of the `rows` at its `indices`, weighted. Reads no row whose weight is zero."""
    used = weights > 0
    sizes = used.sum(1)
    return torch.nn.functional.embedding_bag(
        indices[used], rows, sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=weights[used]
    )
