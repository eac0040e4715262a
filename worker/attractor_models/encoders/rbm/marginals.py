"""The unnormalised probability of a row, summed over every value that its gaps could have."""

import math

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.gaps import are_bits, unseen_values
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BIT, REAL, kinds_of, numbered_states, state_count, units_of
from attractor_models.run import Run
from attractor_models.search.fingerprints import first_equal

_MEAN_FIELD_STEPS = 5
_MOST_STATES = 512  # An exact sum has at most this many terms, enough for two sites of a protein.
_TEMPERATURES = 16
# A row gets the first number divided by the count of weights as its chains, held between the other two.
_CHAIN_WEIGHTS, _LEAST_CHAINS, _MOST_CHAINS = 1 << 19, 2, 64
# The entropy of a unit normal, less the 1/2 that its variance adds to the energy at its mean.
_GAUSSIAN_GAIN = math.log(2 * math.pi) / 2


def unnormalized(machine: Machine, rows: Tensor, run: Run, *, rough: bool = False) -> Tensor:
    """(B, V) -> ln p(row) + ln Z in float64, which is -F(row) for a row without gaps.

    The sum over a row's gaps is exact if they have few states, and is otherwise estimated by annealing.
    `rough` always anneals, with very few chains: that is enough for a mean over many rows.
    """
    parts = []
    for index, part in enumerate(rows.split(tuning.BLOCK_ROWS)):
        first = index * tuning.BLOCK_ROWS
        stage = run.part(f"rows {first}", first / len(rows), (first + len(part)) / len(rows))
        stage.progress(0, "Scoring rows")
        is_whole = are_bits(machine.visible, part)
        parts.append(-machine.free_energy(part) if is_whole else _summed(machine, part, stage, rough))
    return torch.cat(parts)


def in_own_scale(scores: Tensor, rows: Tensor, scale: Tensor) -> Tensor:
    """From ln of a density over `rows / scale` to that of one over the known values of the rows."""
    logs, is_scaled = scale.double().log(), scale != 1
    return scores - logs.sum() + rows[:, is_scaled].isnan().double() @ logs[is_scaled]


def _summed(machine: Machine, rows: Tensor, run: Run, rough: bool) -> Tensor:
    """A value that no unit stands for counts as the least likely value of its column."""
    units, is_gap, is_unseen = machine.visible, rows.isnan(), unseen_values(machine.visible, rows)
    if not (is_gap | is_unseen).any():
        return -machine.free_energy(rows)
    means = torch.where(is_gap | is_unseen, 0, rows)
    for _ in range(_MEAN_FIELD_STEPS):
        fields = machine.visible_fields(machine.encode(means, sparse=False), sparse=False)
        means = torch.where(is_gap, units.mean(fields), torch.where(is_unseen, units.mode(-fields), means))
    scores, is_left = -machine.free_energy(means), is_gap.any(1)

    kinds = kinds_of(units, rows)
    for alike in () if rough else _grouped(is_gap):
        pattern = is_gap[alike[0]]
        if pattern.any() and (states := _few_states(kinds[pattern])) is not None:
            scores[alike], is_left[alike] = _exact_sum(machine, means[alike], pattern, states), False

    chains = min(max(0 if rough else _CHAIN_WEIGHTS // machine.weights.numel(), _LEAST_CHAINS), _MOST_CHAINS)
    batches, generator = is_left.nonzero()[:, 0].split(tuning.BLOCK_ROWS // chains), run.generator()
    for turn, at in enumerate(batches if is_left.any() else ()):
        run.progress(turn / len(batches), "Summing over the gaps")
        each = at.repeat_interleave(chains)
        log_weights = _annealed(machine, means[each], fields[each], is_gap[each], generator).view(
            len(at), chains
        )
        scores[at] += _entropy(kinds, means[at], is_gap[at]) + log_weights.logsumexp(1) - math.log(chains)
    return scores


def _grouped(is_gap: Tensor) -> list[Tensor]:
    """The places of the rows, in groups that have their gaps at the same inputs."""
    first = torch.from_numpy(first_equal(is_gap.byte().cpu().numpy()))
    return list(first.argsort().to(is_gap.device).split(first.unique(return_counts=True)[1].tolist()))


def _few_states(kinds: Tensor) -> Tensor | None:
    """(S, N): every state of N inputs of these kinds, unless there are too many."""
    units = units_of(kinds)
    if (count := state_count(units, len(kinds))) > _MOST_STATES:
        return None
    return numbered_states(units, torch.arange(int(count), device=kinds.device), len(kinds))


def _exact_sum(machine: Machine, rows: Tensor, is_gap: Tensor, states: Tensor) -> Tensor:
    """For rows that have their gaps at the same inputs, which may be in any of these states."""
    rows, states = rows.masked_fill(is_gap, 0), states.to(rows.dtype)
    fields, added = machine.hidden_fields(rows), states @ machine.weights[is_gap]
    hidden = [
        machine.hidden.log_partition((some[:, None] + added).flatten(0, 1)).view(len(some), -1)
        for some in fields.split(max(tuning.BLOCK_ROWS // len(states), 1))
    ]
    known = rows.double() @ machine.visible_bias.double() - machine.visible.own_energy(rows)
    return known + (torch.cat(hidden) + states @ machine.visible_bias[is_gap]).logsumexp(1)


def _entropy(kinds: Tensor, means: Tensor, is_gap: Tensor) -> Tensor:
    """What the gaps add to -F(means) in the mean-field bound on their sum."""
    each = torch.special.entr(means) + torch.where(kinds == BIT, torch.special.entr(1 - means), 0)
    each = torch.where(kinds == REAL, _GAUSSIAN_GAIN, each)
    return torch.where(is_gap, each, 0).sum(1, dtype=torch.float64)


def _annealed(
    machine: Machine, means: Tensor, fields: Tensor, is_gap: Tensor, generator: torch.Generator
) -> Tensor:
    """For each chain, ln of an unbiased estimate of the true sum divided by its mean-field bound.

    At beta 0 the gaps are independent units with these `fields` and `means`, and the hidden units see only
    the means. As beta rises, the two layers come to see each other's states.
    """
    units, hidden, start = machine.visible, machine.hidden, machine.hidden_fields(means, sparse=False)
    log_weights, now = means.new_zeros(len(means), dtype=torch.float64), fields
    for step in range(_TEMPERATURES):
        old, new = step / _TEMPERATURES, (step + 1) / _TEMPERATURES
        states = torch.where(is_gap, units.sample(now, generator), means)
        end = machine.hidden_fields(states)
        before, after = start.lerp(end, old), start.lerp(end, new)
        log_weights += hidden.log_partition(after) - hidden.log_partition(before)
        log_weights += (new - old) * ((states - means) * (machine.visible_bias - fields)).sum(1)
        now = fields.lerp(machine.visible_fields(hidden.sample(after, generator)), new)
    return log_weights
