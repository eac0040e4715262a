"""Gives each cluster of rows its due share of a trained machine's mass.

Training chains that cannot pass between modes tell the gradient nothing about the modes' weights, which then
drift by many nats. Annealing from the modes does measure them, and the hidden biases can put them right.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from attractor_models.encoders.rbm.independent import mean_row
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.modes import bridges
from attractor_models.encoders.rbm.partition import anneal
from attractor_models.encoders.rbm.routes import members_of, modes_do_better, standard_error
from attractor_models.run import Run

LAG = 25  # After this many Gibbs steps, chains that mix well have forgotten where they were.
_STUCK = 0.8  # Chains whose `persistence` is still above this after that many steps do not mix.
_ROWS = 2000
_STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES, _MOST_TEMPERATURES = 100, 60, 300
# The number of chains is the first number divided by the count of weights, held between the other two.
# So a small machine gets many chains, and its modes are weighed precisely.
_CHAIN_WEIGHTS, _LEAST_CHAINS, _MOST_CHAINS = 1 << 22, 192, 768
_BROAD_CHAINS = 48
_ROUNDS = 5  # A round can move the biases only as far as its chains still stand for the machine.
_ITERATIONS, _HALVINGS = 20, 12
_PENALTY = 1e-3
_PRECISE = 0.2  # nats, in ln Z
_CLEAR_GAIN = 0.05  # The biases are left alone unless the first round gains this many nats.
_SETTLED = 0.01  # A round that gains fewer nats than this is the last.


def persistence(machine: Machine, states: Tensor, steps: int, generator: torch.Generator) -> float:
    """The correlation between the hidden fields of chains, and those that they have so many steps later."""
    before = machine.hidden_fields(states)
    after = machine.gibbs(before, steps, generator)[1]
    before, after = ((each - each.mean(0)).flatten() for each in (before, after))
    return float(torch.cosine_similarity(before, after, 0))


def are_stuck(machine: Machine, chains: Tensor, generator: torch.Generator) -> bool:
    """Whether the chains keep to their own modes. A first short look settles most cases."""
    return all(persistence(machine, chains, steps, generator) > _STUCK for steps in (2, LAG))


def temperatures_after(gibbs_steps: int) -> int:
    """How long `balanced` may anneal, to stay a small part of training whose chains took so many steps."""
    return min(max(gibbs_steps // _STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES), _MOST_TEMPERATURES)


def balanced(
    machine: Machine, rows: Tensor, weights: Tensor | None, chains: Tensor, temperatures: int, run: Run
) -> Machine:
    """The machine with hidden biases that make the rows clearly likelier, if annealing can find such."""
    some = torch.randperm(len(rows), generator=run.generator(), device=run.device)[:_ROWS]
    rows, weights = rows[some], None if weights is None else weights[some]
    best, record = machine, -math.inf
    count = min(max(_CHAIN_WEIGHTS // machine.weights.numel(), _LEAST_CHAINS), _MOST_CHAINS)
    for turn in range(_ROUNDS):
        stage = run.part(f"round {turn}", turn / _ROUNDS, (turn + 1) / _ROUNDS)
        broad, modal = bridges(machine, [rows, chains], count, stage.generator())
        log_weights, _, ends = anneal(modal, count, None, temperatures, stage.part("modes", 0, 0.7))
        others = anneal(broad, _BROAD_CHAINS, None, temperatures, stage.part("broad", 0.7, 1))[0]
        members = members_of(modal, count)
        # Chains that stand poorly for the machine would lead it astray, so fresh ones check each move.
        is_trusted = standard_error(log_weights, members) < _PRECISE and modes_do_better(
            modal, log_weights, others
        )
        scores = -machine.free_energy(rows) - log_weights.logsumexp(0)
        score = float(mean_row(scores, None if weights is None else weights.double()))
        if not is_trusted or score < record - _PRECISE:
            break
        best, record = machine, score
        # The biases move only along the directions in which the modes' hidden states differ.
        codes = members @ machine.encode(ends).double() / members.sum(1, keepdim=True)
        data, model = (machine.hidden_fields(each).double() for each in (rows, ends))
        shift, gain = _best_shift(data, weights, model, log_weights, codes - codes.mean(0))
        if not turn and gain < _CLEAR_GAIN:
            break
        machine = replace(machine, hidden_bias=machine.hidden_bias + shift.float())
        if gain < _SETTLED:  # So small a move needs no check.
            return machine
    return best


def _best_shift(
    data: Tensor, weights: Tensor | None, model: Tensor, log_weights: Tensor, directions: Tensor
) -> tuple[Tensor, float]:
    """The shift of the hidden biases that makes the rows likeliest, and its gain in nats.

    Newton's method finds it from the hidden fields of the rows, and of weighted samples of the model.
    """
    weights = None if weights is None else weights.double()

    def growth(fields: Tensor, shift: Tensor) -> Tensor:
        """How much the shift raises ln p(v) + ln Z."""
        softplus = torch.nn.functional.softplus
        return (softplus(fields + shift) - softplus(fields)).sum(1)

    def objective(steps: Tensor) -> float:
        shift = steps @ directions
        log_z = (log_weights.log_softmax(0) + growth(model, shift)).logsumexp(0)
        return float(mean_row(growth(data, shift), weights) - log_z - _PENALTY * steps.square().sum() / 2)

    steps, best = directions.new_zeros(len(directions)), 0.0
    for _ in range(_ITERATIONS):
        shift = steps @ directions
        shares = (log_weights + growth(model, shift)).softmax(0)
        codes, wanted = ((fields + shift).sigmoid() @ directions.T for fields in (model, data))
        slope = mean_row(wanted, weights) - shares @ codes - _PENALTY * steps
        codes = codes - shares @ codes
        # The rows' own spread keeps the step short where the samples all lie in one mode.
        curvature = (codes.T * shares) @ codes + 0.1 * wanted.T.cov(correction=0)
        move = torch.linalg.solve(curvature + _PENALTY * torch.eye(len(steps), device=steps.device), slope)
        tried = (steps + move / 2**halvings for halvings in range(_HALVINGS))
        if (better := next((each for each in tried if objective(each) > best + 1e-3), None)) is None:
            break
        steps, best = better, objective(better)
    return steps @ directions, best
