"""The continuous memory s <- X' separation(beta similarity(X, s)).

With the dot product and softmax, a step is one head of attention (Ramsauer et al. 2021).
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import product
from attractor_models.accel.selection import unit_rows
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.memories import separations, similarities
from attractor_models.memories.settle import largest_difference, settle
from attractor_models.memories.stored_patterns import StoredPatterns
from attractor_models.plugins.functions import Function
from attractor_models.protocols import Ending, Recall, Report
from attractor_models.run import Cues, Run, take
from attractor_models.search import Patterns, Ranking, Scores, Similarity
from attractor_models.search.rows import check_squares, columns_of, even_sample
from attractor_models.search.shortlist import Scorer

SHARPNESS = 100.0  # the default beta, times the mean variance of a value
# Patterns with fewer values than this lie so close together that SHARPNESS would blend them, and the default
# beta grows by the square of the shortfall.
NARROW = 64
# Patterns in tight groups that lie far apart vary much, yet have near neighbours. The default beta is then
# raised until a pattern leads its nearest neighbour by this many logits.
_LEAD = 30.0
LOST = 1e-7  # the most weight that a step may leave out: less than float32 can show
STILL = 1e-4  # a state has settled when it moves by less than this many standard deviations
_CUES, _TILE = 512, 1024  # cues by patterns: scores that stay in a core's cache


@dataclass(kw_only=True)
class Softmax(StoredPatterns):
    beta: float | None = None
    similarity: Similarity | Function = "euclidean"
    separation: Literal["softmax", "sparsemax", "entmax", "topk", "polynomial", "max"] | Function = "softmax"
    alpha: float = 1.5
    k: int = 5
    degree: float = 10.0
    steps: int = 10

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns, "euclidean" if callable(self.similarity) else self.similarity)
        sample = even_sample(patterns)
        self._spread = _spread(sample)
        check_squares(self._spread**2)
        sharpness = SHARPNESS * max(1, NARROW / patterns.shape[1]) ** 2
        spread = _spread(unit_rows(sample)) if self.similarity == "cosine" else self._spread
        self._beta = self.beta or sharpness / spread ** (1 if self.similarity == "manhattan" else 2)
        if self.similarity == "euclidean" and not self.beta:
            self._beta = max(self._beta, _LEAD / _usual_lead(sample))
        if callable(self.similarity) and not self.beta:
            self._beta *= similarities.scale(self.similarity, sample)
        run.progress(1.0, "Stored")

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        """Where one pattern takes all the weight, a single search stands in for a cue's first step.

        A whole cue that is so near its pattern that it must stay there takes no step at all.
        """
        is_large = len(self.patterns) >= tuning.SCREEN_FROM_PATTERNS
        if not is_large or self._is_opaque or not self.search.is_selective(cues, self._window()):
            return self._settle(cues, run, clamp, watch)
        ranking = self.search.ranking(cues, 2, run.part("search", 0, 0.5))
        states = self.patterns.index_select(0, ranking.indices[:, 0])
        if len(blended := (-ranking.scores.diff()[:, 0] <= self._window()).nonzero()[:, 0]):
            states[blended] = self.read_out(take(cues, blended), self.patterns, run.part("blends", 0.5, 0.6))
        later = run.part("steps", 0.6, 1)
        if cues.known is not None:
            return self._settle(cues, later, clamp, watch, states)
        steps = (largest_difference(states, cues.values) > STILL * self._spread).long()
        found = Recall(states, torch.where(steps < self.steps, Ending.SETTLED, Ending.STEP_LIMIT), steps)
        is_plain = self._least_lead(cues.values, ranking) > self._window()
        is_plain[:watch] = False
        if not len(rest := (~is_plain).nonzero()[:, 0]):
            return found
        stepped = self._settle(take(cues, rest), later, clamp, watch, states[rest])
        states[rest], found.endings[rest], steps[rest] = stepped.states, stepped.endings, stepped.steps
        return replace(found, path=stepped.path, energy=stepped.energy)

    def read_out(self, cues: Cues, targets: Tensor, run: Run) -> Tensor:
        """One step, with the patterns as attention's keys and these as its values."""
        size, parts = max(tuning.TERMS_A_REPORT // self._cost, 16), []
        for part in slices(len(cues.values), size):
            run.progress(part.start / len(cues.values), "Recalling")
            some = take(cues, part)
            parts.append(self._step(some, targets, slice(None), idle=targets.new_zeros(())))
        return torch.cat(parts)

    def _least_lead(self, cues: Tensor, ranking: Ranking) -> Tensor:
        """How far the best pattern's score must lead all others, from the cue and then from that pattern.

        By the triangle inequality, two patterns are as far apart as their distances from a cue differ.
        """
        first, second = ranking.scores[:, 0], ranking.scores[:, 1]
        if self.steps == 1 or self.similarity == "manhattan":
            return first - second
        if self.similarity == "dot":
            apart = (first - second) / torch.linalg.vector_norm(cues, dim=1)
            squares = self.search.lengths.double().square()
            shortfall = 1.00001 * squares.max() - squares[ranking.indices[:, 0]]
            return torch.minimum(first - second, (apart.square() - shortfall) / 2)
        distances = (ranking.scores - float(self.similarity == "cosine")).mul_(-2).relu_().sqrt_()
        return distances.diff()[:, 0].square() / 2

    def _settle(self, cues: Cues, run: Run, clamp: bool, watch: int, first: Tensor | None = None) -> Recall:
        def update(current: Cues, free: Tensor | None) -> Tensor:
            # Values that every cue holds need no reading out.
            new, wanted = (
                current.values.clone(),
                columns_of(None if free is None or len(free) > 1 else free[0]),
            )
            new[:, wanted] = self._step(current, self.patterns, wanted, idle=current.values)
            return new

        energy = self._energy if self.similarity in ("euclidean", "dot") and not self._is_opaque else None
        return settle(
            update,
            cues,
            run,
            clamp=clamp,
            limit=self.steps,
            watch=watch,
            energy=energy,
            tolerance=STILL * self._spread,
            cost=self._cost,
            first=first,
        )

    def report(self) -> Report:
        return Report(metrics={"beta": self._beta})

    @property
    def _cost(self) -> int:
        return self.patterns.numel() * (40 if self.similarity == "manhattan" else 1)

    @property
    def _is_opaque(self) -> bool:
        """Whether no pattern can be ruled out by its score, so that the formula is taken as it stands."""
        return callable(self.similarity) or callable(self.separation) or self.separation == "polynomial"

    def _plain_step(self, cues: Cues, rows: Tensor, idle: Tensor) -> Tensor:
        scores = similarities.scores(self.similarity, cues, self.patterns)
        if callable(self.separation):
            weights = self.separation.answer(scores.shape, scores * self._beta)
        else:
            weights = self._separate(scores)
        return separations.weighted_mean(weights, rows, idle)

    def _step(self, cues: Cues, rows: Tensor, columns: slice | Tensor, idle: Tensor) -> Tensor:
        """For each cue, these columns of the weighted mean of `rows`, of which there is one for each pattern.

        A cue that gives no pattern any weight gets its row of `idle`.
        """
        if self._is_opaque:
            parts = slices(len(cues.values), max(1, tuning.RECALL_VALUES // len(self.patterns)))
            idle = idle.expand(len(cues.values), rows.shape[1])
            return torch.cat([self._plain_step(take(cues, at), rows, idle[at]) for at in parts])[:, columns]
        window = self._window()
        if self.separation == "softmax" and not self.search.is_selective(cues, window):
            count = len(cues.values)
            parts = slices(count, min(shares(count, 64)[0].stop, _CUES) if rows.is_cpu else 8 * _CUES)
            scorers = [self.search.scorer(take(cues, part)) for part in parts]
            return torch.cat(parallel_map(lambda scorer: self._attend(scorer, rows, columns), scorers))

        def mean(_: slice, scores: Scores) -> Tensor:
            weights = self._separate(scores.values).to(rows.dtype)
            if scores.indices is None:
                return product(weights, rows.T)
            return _sum_rows(rows, weights, scores.indices)

        return self.search.by_scores(cues, window, mean)[:, columns]

    def _attend(self, scorer: Scorer, rows: Tensor, columns: slice | Tensor) -> Tensor:
        """The mean under softmax, a tile of patterns at a time. Weights count from the best score so far."""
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
        logits = {"sparsemax": 1.0, "entmax": 1 / (self.alpha - 1), "max": 0.0}
        return logits.get(str(self.separation), math.log(len(self.patterns) / LOST)) / self._beta

    def _separate(self, scores: Tensor) -> Tensor:
        """Weights that sum to 1 in each row. Overwrites `scores`."""
        logits = scores if self.separation in ("max", "polynomial") else scores.mul_(self._beta)
        if self.separation != "softmax":
            return separations.weights(self, logits)
        # Dropping what cannot matter also keeps subnormal numbers, which are slow, out of the readout.
        return torch.threshold_(torch.softmax(logits, 1, out=logits), LOST / len(self.patterns), 0.0)

    def _energy(self, states: Tensor) -> Tensor:
        """E = -max over weights p of (p . similarity + entropy(p) / beta), plus |s|^2 / 2 under `dot`.

        The entropy is Shannon's for softmax and top-k, and Tsallis's for entmax and sparsemax.
        No step raises it.
        """

        def energy(part: slice, found: Scores) -> Tensor:
            s, best = states[part].double(), self.patterns[found.leaders(1)[:, 0]].double()
            top = (s * (best - s / 2)).sum(1) if self.similarity == "dot" else (s - best).square().sum(1) / -2
            below = (found.values - found.values.amax(1, keepdim=True)).clamp_(min=-1e30)
            p = self._separate(found.values)
            entropy: Tensor
            if self.separation in ("softmax", "topk"):
                entropy = torch.special.entr(p).sum(1)
            else:
                alpha = self.alpha if self.separation == "entmax" else 2
                entropy = (1 - p.pow(alpha).sum(1)) / (alpha * (alpha - 1))
            return -(top + (p * below).sum(1) + entropy / self._beta)

        return self.search.by_scores(Cues(states), self._window(), energy)


def _spread(sample: Tensor) -> float:
    """The root of the mean variance of a value."""
    return float((sample - sample.mean(0)).square().mean().sqrt()) or 1.0


def _usual_lead(sample: Tensor) -> float:
    """The median lead in Euclidean score of a pattern over its nearest neighbour, if that is no copy."""
    some = sample[:: -(-len(sample) // 32)]
    leads = -Patterns(sample).top(some, min(2, len(sample)), Run())[0][:, -1].cpu()
    return float(leads[leads > 0].median()) if leads.any() else math.inf


def _sum_rows(rows: Tensor, weights: Tensor, indices: Tensor) -> Tensor:
    """For each cue, the sum of the `rows` at its `indices`, weighted. Reads no row whose weight is zero."""
    used = weights > 0
    sizes = used.sum(1)
    return torch.nn.functional.embedding_bag(
        indices[used], rows, sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=weights[used]
    )
