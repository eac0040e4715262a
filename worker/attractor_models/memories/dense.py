"""Dense associative memory: E(s) = -sum over patterns of F(x . s).

F(m) = m^degree (Krotov and Hopfield 2016) or exp(beta m) (Demircigil et al. 2017). A neuron takes the value
that gives the lower energy, so its field is the sum over patterns of x_i G(x . s - x_i s_i), where
G(m) = F(m + 1) - F(m - 1). Ties go as in the Hopfield network.

A plug-in's F takes m as a share of the known values, so that it need not know N or the damage.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import whole_product
from attractor_models.accel.sweep import Indices, Mask, Spins, Visits
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.bounds import capacity
from attractor_models.bounds.theory import Limit
from attractor_models.memories.hopfield.dynamics import signs
from attractor_models.memories.settle import settle, unmoved
from attractor_models.plugins.functions import Function
from attractor_models.protocols import Coding, KeepsPatterns, Recall, Report
from attractor_models.run import Cues, Run, State
from attractor_models.search.hamming import TILE, BitPatterns, Counts, Words, tile_distances

TIE = 1e-9  # a field smaller than this share of the sum of its terms is zero
_OVERLAPS = 1 << 22  # held at a time


@dataclass(kw_only=True)
class Dense(KeepsPatterns):
    energy: Literal["polynomial", "exponential"] | Function = "exponential"
    degree: int = 3
    beta: float = 4.0
    update: Literal["sync", "async"] = "sync"
    steps: int = 100

    @property
    def coding(self) -> Coding:
        return "spin"

    def store(self, patterns: Tensor, run: Run) -> None:
        self.load({"patterns": patterns.to(torch.int8)})
        run.progress(1.0, "Stored")

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        generator = run.generator()
        per_term = 200 if self.update == "async" else 1 if self.energy == "exponential" else 10

        def update(current: Cues, free: Tensor | None) -> Tensor:
            # A plug-in's overlaps are shares of the known values, so it fills in the unknown ones at once.
            if self.update == "async" and not (callable(self.energy) and current.known is not None):
                return self._sweep(current.values, free, generator)
            return self._step(current.values)

        return settle(
            update,
            cues,
            run,
            clamp=clamp,
            limit=self.steps,
            watch=watch,
            energy=self._energy,
            dtype=torch.int8,
            cost=self.patterns.numel() * per_term,
        )

    def are_fixed(self, patterns: Tensor, run: Run) -> Tensor:
        return unmoved(self._step, patterns, run)

    def capacity_limit(self, neurons: int, *, exact: bool, flipped: float) -> Limit | None:
        if self.energy == "polynomial" and 2 * self.degree <= neurons:
            return Limit("polynomial", "exact fixed points", capacity.log_polynomial(neurons, self.degree))
        if self.energy == "exponential" and neurons > 1 and self.beta >= 1 and flipped < 0.5:
            return Limit("exponential", "every cue repaired", neurons * capacity.exponential_rate(flipped))
        return None

    def state(self) -> State:
        return {"patterns": self.patterns}

    def load(self, state: State) -> None:
        self.patterns = state["patterns"]
        self._bits = BitPatterns(self.patterns > 0) if self.patterns.is_cpu else None

    def report(self) -> Report:
        return Report()

    def _energy(self, states: Tensor) -> Tensor:
        """-sum (x . s / N)^degree, or -log(sum exp(beta x . s)) / beta: E on a scale that cannot overflow."""
        energies = []
        for part in states.split(self._cues_at_a_time):
            overlaps = whole_product(part, self.patterns).double()
            if self.energy == "exponential":
                energies.append(-overlaps.mul_(self.beta).logsumexp(1) / self.beta)
            elif callable(self.energy):
                energies.append(-self._depth(overlaps, part)(overlaps).sum(1))
            else:
                energies.append(-overlaps.div_(states.shape[1]).pow_(self.degree).sum(1))
        return torch.cat(energies)

    @property
    def _cues_at_a_time(self) -> int:
        return max(
            1, (_OVERLAPS if self.patterns.is_cpu else tuning.DEVICE_VALUES // 4) // len(self.patterns)
        )

    def _step(self, states: Tensor) -> Tensor:
        if self.energy == "exponential" and self._bits:
            return self._vote_by_bits(states, self._bits)
        step = self._vote_by_products if self.energy == "exponential" else self._general_step
        patterns = self.patterns.double()
        return torch.cat([step(part, patterns) for part in states.split(self._cues_at_a_time)])

    def _vote_by_bits(self, states: Tensor, bits: BitPatterns) -> Tensor:
        new = states.clone()
        # Patterns further than this beyond the nearest cannot move a field by a tie's worth, all together.
        reach = min(1 + math.ceil(math.log(bits.count / TIE) / (2 * self.beta)), bits.width)
        words, masks, least = bits.search(states > 0, None if states.abs().amin() else states != 0, reach)
        vote = partial(_vote, self.patterns.numpy(), bits.order, bits.tiles, self.beta, reach)
        parallel_map(
            lambda c: vote(words[c], masks[c], least[c], least[c].min(1), new.numpy()[c]),
            shares(len(new), tuning.CUES_A_THREAD),
        )
        return new

    def _vote_by_products(self, states: Tensor, patterns: Tensor) -> Tensor:
        """As `_vote`. The two sides are summed apart, since rounding could hide the weaker."""
        m = whole_product(states, self.patterns).double()
        weights = m.sub_(m.amax(1, keepdim=True)).mul_(self.beta).exp_()
        own = math.exp(-2 * self.beta)
        up, down = weights @ patterns.clamp(min=0), weights @ patterns.clamp(max=0).neg_()
        return _chosen(up.where(states <= 0, up * own), down.where(states >= 0, down * own), states)

    def _depth(self, overlaps: Tensor, states: Tensor) -> Callable[[Tensor], Tensor]:
        """F, up to a factor for each cue, for values near these (C, P) overlaps."""
        if callable(function := self.energy):
            known = states.count_nonzero(1)[:, None]
            known += known < states.shape[1]  # An unknown neuron joins them as it is decided.
            return lambda m: function.answer(m.shape, (m / known).clamp_(-1, 1))
        # Scaling by a power of two stops overflow and rounds nothing.
        one = (overlaps.abs().amax(1, keepdim=True) + 2).log2().ceil().neg().exp2()
        return lambda m: (m * one) ** self.degree

    def _general_step(self, states: Tensor, patterns: Tensor) -> Tensor:
        """G(m - x_i s_i) takes only two values for a pattern, so the field is one matrix product."""
        m = whole_product(states, self.patterns).double()
        depth = self._depth(m, states)
        above, below = depth(m + 2), depth(m - 2)
        shared, own = (above - below) / 2, (above + below) / 2 - depth(m)
        fields = shared @ patterns - states * own.sum(1, keepdim=True)
        if not states.is_cpu or not states.abs().amin():  # To ask a GPU would be to wait for it.
            fields = torch.where(states == 0, (depth(m + 1) - depth(m - 1)) @ patterns, fields)
        return signs(fields / shared.abs().sum(1, keepdim=True).clamp_(min=1e-300), states, TIE)

    def _sweep(self, states: Tensor, free: Tensor | None, generator: torch.Generator) -> Tensor:
        visits, table = Visits.drawn(states, free, generator), states.new_empty(0, dtype=torch.float64)
        if callable(self.energy):
            width = states.shape[1]
            m = torch.arange(-width - 1, width + 2, dtype=torch.float64, device=states.device)[None]
            depth = self._depth(m, torch.ones_like(states[:1]))
            table = (depth(m + 1) - depth(m - 1))[0]
        columns = self.patterns.T.contiguous()
        if states.is_cpu:
            degree = self.degree if self.energy == "polynomial" else 0
            visit = partial(_sweep, columns.numpy(), degree, self.beta, table.numpy())
            return visits.on_threads(visit, whole_product(states, self.patterns), states)
        parts = slices(len(states), self._cues_at_a_time)
        return torch.cat([self._sweep_in_torch(states[c], visits.of(c), columns, table) for c in parts])

    def _sweep_in_torch(self, states: Tensor, visits: Visits, columns: Tensor, table: Tensor) -> Tensor:
        states, overlaps = states.clone(), whole_product(states, self.patterns).double()
        for turn in range(len(columns)):
            i = visits.neurons(turn)
            x, old = columns[i[:, 0]], states.gather(1, i)
            m = overlaps - x * old
            if callable(self.energy):
                gains = table[m.long() + len(columns) + 1]
            elif self.energy == "exponential":
                gains = (m - m.amax(1, keepdim=True)).mul_(self.beta).exp_()
            else:
                depth = self._depth(m, states)
                gains = depth(m + 1) - depth(m - 1)
            up, down = ((gains * side).sum(1, keepdim=True) for side in (x > 0, x < 0))
            new = _chosen(up, down, old).where(visits.free.gather(1, i), old)
            overlaps, states = m + x * new, states.scatter_(1, i, new)
        return states


def _chosen(up: Tensor, down: Tensor, current: Tensor) -> Tensor:
    """As `_choose`."""
    is_up = up - down + TIE * (up.abs() + down.abs()) * (2 * (current > 0) - 1) > 0
    return is_up.to(torch.int8).mul_(2).sub_(1)


@loop(inline="always")
def _choose(up: float, down: float, current: int) -> int:
    return 1 if up - down + TIE * (abs(up) + abs(down)) * (1 if current > 0 else -1) > 0 else -1


@loop()
def _vote(
    patterns: Spins,
    order: Indices,
    tiles: Words,
    beta: float,
    reach: int,
    cues: Words,
    masks: Words,
    least: Counts,
    closest: Counts,
    states: Spins,
) -> None:
    """Each pattern votes with weight exp(-2 beta distance), the neuron's own value left out."""
    own = math.exp(-2 * beta)
    for c in range(len(states)):
        s, nearest, distances = states[c], closest[c], np.empty(TILE, np.int32)
        up, down = np.zeros(len(s)), np.zeros(len(s))
        for t in range(len(tiles)):
            if least[c, t] > nearest + reach:
                continue
            tile_distances(tiles, t, cues, masks, c, distances)
            for p in range(min(TILE, len(patterns) - t * TILE)):
                if distances[p] <= nearest + reach:
                    weight, x = math.exp(-2 * beta * (distances[p] - nearest)), patterns[order[t * TILE + p]]
                    for i in range(len(s)):
                        up[i] += weight * (x[i] > 0)
                        down[i] += weight * (x[i] < 0)
        for i in range(len(s)):
            s[i] = _choose(up[i] * (own if s[i] > 0 else 1.0), down[i] * (own if s[i] < 0 else 1.0), s[i])


@loop()
def _gains(overlaps: Counts, width: int, degree: int, beta: float) -> NDArray[np.float64]:
    """G(m) at index m + width + 1, up to a common factor. Degree 0 stands for the exponential."""
    gains, low, high = np.zeros(2 * width + 3), overlaps.min() - 1, overlaps.max() + 1
    one = 2.0 ** -math.ceil(math.log2(max(-low, high) + 1))
    for m in range(low, high + 1):
        gain = (
            ((m + 1) * one) ** degree - ((m - 1) * one) ** degree if degree else math.exp(beta * (m - high))
        )
        gains[m + width + 1] = gain
    return gains


@loop()
def _sweep(
    columns: Spins,
    degree: int,
    beta: float,
    table: NDArray[np.float64],
    overlaps: Counts,
    states: Spins,
    free: Mask,
    order: Indices,
    starts: Indices,
) -> None:
    """`table` has a plug-in's G, as `_gains` lays it out. It is empty for the built-in energies."""
    width = len(columns)
    for c in range(len(states)):
        s, m = states[c], overlaps[c]
        gains = table if len(table) else _gains(m, width, degree, beta)
        for i in order[starts[c] : starts[c] + width]:
            if not free[c, i]:
                continue
            x, up, down = columns[i], 0.0, 0.0
            for p in range(len(m)):
                gain = gains[m[p] - x[p] * s[i] + width + 1]
                up += gain * (x[p] > 0)
                down += gain * (x[p] < 0)
            new = _choose(up, down, s[i])
            if new != s[i]:
                for p in range(len(m)):
                    m[p] += (new - s[i]) * x[p]
                s[i] = new
                gains = table if len(table) else _gains(m, width, degree, beta)
