import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from attractor_models.memories.hopfield import Hopfield, denoising, max_margin
from attractor_models.memories.hopfield.couplings import Couplings
from attractor_models.protocols import Ending
from attractor_models.run import Cues, Run
from tests.models.spins import all_states, digit_spins, erased, exact, flipped, random_spins, stored, top_half

RULES = ["hebb", "clipped", "storkey", "projection", "max_margin", "denoising"]
SEEDS = st.integers(0, 10**6)


def with_weights(weights, bias=None, **fields):
    network = Hopfield(**fields)
    network.couplings = Couplings(weights=torch.as_tensor(weights).float(), bias=bias)
    return network


def without_diagonal(matrix):
    return matrix - np.diag(np.diag(matrix))


def storkey(x):
    n = x.shape[1]
    weights = np.zeros((n, n))
    for row in x:
        h = weights @ row
        change = np.outer(row, row) - np.outer(row, h) - np.outer(h, row)
        weights = without_diagonal((1 + 2 / n) * weights + change / n)
    return weights


@given(st.integers(1, 30), st.integers(2, 24), SEEDS)
def test_rules_match_their_formulas(count, n, seed):
    patterns = random_spins(count, n, seed)
    x = patterns.double().numpy()
    formulas = {"hebb": x.T @ x / n, "storkey": storkey(x), "projection": np.linalg.pinv(x, 1e-10) @ x}
    states = random_spins(5, n, seed + 1)
    for rule, formula in formulas.items():
        couplings, weights = stored(Hopfield(rule=rule), patterns).couplings, without_diagonal(formula)
        assert np.allclose(couplings.matrix * couplings.unit, weights, atol=1e-5)
        fields = couplings.fields(states.to(torch.int8)) * couplings.unit
        assert np.allclose(fields, states.numpy() @ weights, atol=1e-4)


@pytest.mark.parametrize(("count", "n"), [(150, 160), (200, 70)])
def test_storkey_in_blocks_matches_one_pattern_at_a_time(count, n):
    patterns = random_spins(count, n)
    weights = stored(Hopfield(rule="storkey"), patterns).couplings.matrix
    assert np.allclose(weights, storkey(patterns.double().numpy()), atol=1e-5)


def test_clipped_weights_are_signs_and_zeros_fall_evenly():
    patterns = random_spins(2, 100)
    weights, sums = stored(Hopfield(rule="clipped"), patterns).couplings.matrix, patterns.T @ patterns
    assert torch.equal(weights.abs(), 1 - torch.eye(100))
    assert (weights * sums >= 0).all() and weights[sums == 0].mean().abs() < 0.1


@pytest.mark.parametrize("count", [4, 7])
def test_max_margin_matches_a_general_solver(count):
    patterns = random_spins(count, 8)
    x, upper = patterns.double().numpy(), np.triu_indices(8, 1)

    def objective(w, b):
        shortfall = np.maximum(0, 1 - x * (x @ w + b))
        return ((w**2).sum() + b @ b + max_margin.C * (shortfall**2).sum()) / 2

    def of_vector(v):
        w = np.zeros((8, 8))
        w[upper] = v[8:]
        return objective(w + w.T, v[:8])

    couplings = stored(Hopfield(rule="max_margin"), patterns).couplings
    ours = objective(couplings.matrix.double().numpy(), couplings.bias.double().numpy())
    assert ours == pytest.approx(minimize(of_vector, np.zeros(36)).fun, rel=max_margin.GAP)


def test_max_margin_holds_more_patterns_than_neurons():
    patterns = random_spins(70, 64)
    assert stored(Hopfield(rule="max_margin"), patterns).are_fixed(patterns, Run()).all()


def test_max_margin_says_when_no_weights_can_hold_the_patterns():
    network = stored(Hopfield(rule="max_margin"), random_spins(40, 8))
    assert network.report().metrics["margin"] < 0 and "margin" in network.report().notes[0]


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_is_symmetric_recalls_and_survives_saving(rule, device):
    patterns = random_spins(5, 100).to(device)
    network = stored(Hopfield(rule=rule), patterns, corrupt=top_half)
    weights = network.couplings.matrix
    assert torch.equal(weights, weights.T) and not weights.diagonal().any()
    assert exact(network, top_half(patterns), patterns) == 5

    loaded, cues = Hopfield(rule=rule), Cues(random_spins(20, 100, 1).to(device))
    loaded.load(network.state())
    a, b = (each.recall(cues, Run(device=device), clamp=False, watch=3) for each in (network, loaded))
    assert torch.equal(a.states, b.states) and torch.equal(a.energy, b.energy)


@given(st.sampled_from(RULES), st.integers(1, 20), st.booleans(), SEEDS)
def test_energy_never_rises_under_asynchronous_updates(rule, count, clamp, seed):
    network = stored(Hopfield(rule=rule, update="async", epochs=5), random_spins(count, 30, seed))
    found = network.recall(erased(random_spins(8, 30, seed + 1), 0.3), Run(seed=seed), clamp=clamp, watch=8)
    assert (found.energy.diff(dim=0) <= 1e-4).all() and (found.endings == Ending.SETTLED).all()
    assert clamp or network.are_fixed(found.states, Run()).all()


@given(st.integers(1, 8), st.booleans(), SEEDS)
def test_synchronous_recall_matches_a_plain_loop(count, clamp, seed):
    patterns = random_spins(count, 21, seed)
    cues = erased(random_spins(12, 21, seed + 1), 0.4, seed)
    found = stored(Hopfield(rule="hebb", steps=6), patterns).recall(cues, Run(), clamp=clamp, watch=12)
    weights = without_diagonal((patterns.T @ patterns).numpy())
    for c, (cue, known) in enumerate(zip(cues.values.numpy(), cues.known.numpy(), strict=True)):
        path, ending = [cue], Ending.STEP_LIMIT
        while len(path) <= 6 and ending == Ending.STEP_LIMIT:
            h = weights @ path[-1]
            new = np.where(h == 0, np.where(path[-1] == 0, -1, path[-1]), np.sign(h))
            path.append(np.where(known & clamp, cue, new))
            if len(path) > 2 and (path[-1] == path[-2]).all():
                ending = Ending.SETTLED
            elif len(path) > 3 and (path[-1] == path[-3]).all():
                ending = Ending.CYCLE
        assert found.endings[c] == ending and np.array_equal(found.states[c], path[-1])
        assert np.array_equal(found.path[: len(path), c], path)


def test_two_neurons_cycle_together_and_settle_one_at_a_time():
    weights, cue = [[0, -1], [-1, 0]], Cues(-torch.ones(1, 2))
    assert with_weights(weights).recall(cue, Run(), clamp=False).endings.item() == Ending.CYCLE
    found = with_weights(weights, update="async").recall(cue, Run(), clamp=False)
    assert (found.endings.item(), found.steps.item(), found.states.sum()) == (Ending.SETTLED, 1, 0)


@pytest.mark.parametrize("update", ["sync", "async"])
def test_a_tie_keeps_a_value_and_sends_an_unknown_to_the_background(update):
    cue = Cues(torch.tensor([[1.0, -1, 0]]), torch.tensor([[True, True, False]]))
    found = with_weights(torch.zeros(3, 3), update=update).recall(cue, Run(), clamp=False)
    assert found.states.tolist() == [[1, -1, -1]]


def test_glauber_dynamics_sample_the_boltzmann_distribution():
    weights, bias = [[0, 0.5, -0.3], [0.5, 0, 0.2], [-0.3, 0.2, 0]], torch.tensor([0.2, 0, -0.4])
    network = with_weights(weights, bias, update="async", temperature=0.8, steps=15)
    samples, states = network.recall(Cues(torch.ones(20000, 3)), Run(), clamp=False).states, all_states(3)
    seen = (samples[:, None] == states).all(2).double().mean(0)
    assert torch.allclose(seen, (-network.couplings.energy(states) / 0.8).softmax(0), atol=0.01)


def test_denoising_resumes_from_a_checkpoint_as_if_never_stopped():
    class Shelf:
        state = None

        def restore(self, name):
            return self.state

        def offer(self, name, state):
            if state()["step"] == 10:
                self.state = {key: value.clone() for key, value in state().items()}

    def corrupt(x, generator):
        return Cues(torch.where(torch.rand(x.shape, generator=generator) < 0.2, -x, x))

    shelf, patterns = Shelf(), random_spins(10, 30)
    whole, resumed = (
        stored(Hopfield(rule="denoising", epochs=25), patterns, corrupt=corrupt, checkpoints=shelf)
        for _ in range(2)
    )
    assert shelf.state and torch.equal(whole.couplings.matrix, resumed.couplings.matrix)


@pytest.mark.parametrize("rough", [True, False])
def test_denoising_stops_once_no_cue_has_a_wrong_value(rough, monkeypatch):
    monkeypatch.setattr(denoising, "bfloat16_is_fast", lambda _: rough)
    patterns = random_spins(5, 100)
    network = stored(Hopfield(rule="denoising"), patterns, corrupt=top_half)
    metrics = network.report().metrics
    assert metrics["epochs"] < 100 and metrics["training_loss"] == 0
    assert exact(network, top_half(patterns), patterns) == 5


@pytest.mark.parametrize("epochs", [1, 2, 5])
def test_brief_denoising_of_near_twins_is_not_taken_for_divergence(epochs):
    patterns = flipped(random_spins(1, 1000).repeat(3, 1), 1)
    network = stored(Hopfield(rule="denoising", epochs=epochs), patterns, corrupt=top_half)
    assert network.report().metrics["epochs"] <= epochs


def test_asynchronous_hebb_repairs_flips():
    patterns = random_spins(10, 400)
    network = stored(Hopfield(rule="hebb", update="async"), patterns)
    assert exact(network, Cues(flipped(patterns, 80)), patterns) == 10


def test_storkey_on_mnist(mnist):
    sets = [digit_spins(mnist, count) for count in (2, 3, 10)]
    assert [exact(stored(Hopfield(rule="storkey"), x), top_half(x), x, clamp=False) for x in sets] == [
        2,
        1,
        1,
    ]


def test_what_projection_owes_to_its_zero_diagonal_and_to_neutral_gaps(mnist):
    x = digit_spins(mnist, 100)
    cues = top_half(x)
    assert exact(with_weights(torch.linalg.pinv(x.double()) @ x.double()), cues, x, clamp=False) == 16
    assert exact(stored(Hopfield(), x), Cues(torch.where(cues.known, x, -1)), x, clamp=False) == 30
