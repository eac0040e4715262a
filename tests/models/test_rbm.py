import pytest
import torch
from sklearn.datasets import load_digits

from attractor_models.encoders.rbm import RBM, independent, samplers
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.learning import Learner, gradients
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.partition import exact_log_z
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN
from attractor_models.protocols import Ending, ModelError
from attractor_models.run import Cues, Run
from tests.models import boltzmann
from tests.models.boltzmann import all_states, distance, tiny_machine

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture(scope="module")
def grey():
    return torch.tensor(load_digits().data, dtype=torch.float32) / 16


@pytest.fixture(scope="module")
def bits(grey):
    return (grey > 0.5).float()


def loaded(machine, **fields):
    rbm = RBM(**fields)
    rbm.load({name: getattr(machine, name) for name in ("weights", "visible_bias", "hidden_bias")})
    return rbm


def top_half(rows):
    known = (torch.arange(rows.shape[1]) < rows.shape[1] // 2).expand_as(rows)
    return Cues(rows * known, known)


def test_free_energy_is_the_sum_over_hidden_states(device):
    machine = tiny_machine(5, 4, device=device)
    energies = machine.free_energy(all_states(5).float().to(device)).cpu()
    torch.testing.assert_close(
        -energies, boltzmann.log_weights(*boltzmann.parameters(machine)), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("centered", [False, True])
def test_the_gradient_is_that_of_the_free_energy_in_centred_coordinates(centered):
    torch.manual_seed(0)
    data, model = torch.rand(7, 5).round().double(), torch.rand(11, 5).round().double()
    offsets = torch.rand(5).double() * centered, torch.rand(3).double() * centered
    leaves = [part.requires_grad_() for part in boltzmann.parameters(tiny_machine(5, 3))]
    weights, a, b = leaves
    machine = Machine(weights, a - weights @ offsets[1], b - offsets[0] @ weights)
    expected = torch.autograd.grad(
        machine.free_energy(data).mean() - machine.free_energy(model).mean(), leaves
    )
    with torch.no_grad():
        found = gradients((data, machine.encode(data)), (model, machine.encode(model)), offsets, sparse=True)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("centered", [False, True])
def test_the_compiled_steps_equal_the_one_in_torch(centered, bits):
    found = []
    for is_compiled, is_small in (False, False), (True, False), (True, True):
        machine, sampler = tiny_machine(64, 70, scale=0.1), samplers.Persistent(2, torch.zeros(20, 70))
        learner = Learner(machine, bits, sampler, centered, False, is_small=is_small)
        learner._is_compiled = is_compiled
        learner.backward(torch.arange(30), torch.Generator().manual_seed(0))
        gradients = [part.grad for part in learner.matrices + learner.biases]
        found.append([learner.a, learner.h_offset, sampler.memory["fields"], *gradients])
    torch.testing.assert_close(found[1:], [found[0]] * 2)


@pytest.mark.parametrize(("total", "steps"), [(1, [1]), (12, [7, 12]), (50, [30, 35, 40, 45, 50])])
def test_the_trained_machine_is_the_mean_of_those_near_the_end(total, steps, bits):
    learner, seen = Learner(tiny_machine(64, 8), bits, samplers.Contrastive(1), True, False), {}
    for step in range(1, total + 1):
        learner.weights.normal_()
        seen[step] = {name: part.clone() for name, part in learner.machine().state().items()}
        learner.add_to_average(0.4, step, total)
    expected = {name: torch.stack([seen[step][name] for step in steps]).mean(0) for name in seen[1]}
    torch.testing.assert_close(learner.average().state(), expected)


def sampler_for(method, machine, chains, generator):
    start = Bridge(machine, machine.visible_bias).start(chains, generator)
    return {
        "cd": lambda: samplers.Contrastive(60),
        "pcd": lambda: samplers.Persistent(60, start.fields),
        "tempering": lambda: samplers.Tempering(30, start.visible, machine.visible_bias, 3),
    }[method]()


@pytest.mark.parametrize("method", ["cd", "pcd", "tempering"])
def test_long_chains_give_the_exact_gradient_of_the_likelihood(method, device):
    machine, generator = tiny_machine(4, 3, device=device), torch.Generator(device).manual_seed(0)
    data = all_states(4)[[1, 6, 6, 11, 13]]
    leaves = [part.requires_grad_() for part in boltzmann.parameters(machine)]
    log_p = boltzmann.log_weights(*leaves).log_softmax(0)
    expected = torch.autograd.grad(-log_p[boltzmann.places(data)].mean(), leaves)

    rows = data.float().repeat(2000, 1).to(device)
    learner = Learner(machine, rows, sampler_for(method, machine, len(rows), generator), False, False)
    learner.backward(torch.arange(len(rows), device=device), generator)
    found = [part.grad.cpu().double() for part in learner.matrices + learner.biases]
    torch.testing.assert_close(found, list(expected), atol=0.02, rtol=0)


@pytest.mark.parametrize("method", ["cd", "pcd", "tempering"])
def test_samplers_visit_states_as_often_as_enumeration_says(method):
    machine, generator = tiny_machine(4, 3, seed=1), torch.Generator().manual_seed(0)
    fields = machine.hidden_fields(torch.zeros(10_000, 4))
    visible, fields = sampler_for(method, machine, len(fields), generator).draw(machine, fields, generator)
    assert distance(visible, machine) < 0.025
    torch.testing.assert_close(fields, machine.hidden_fields(visible))


def test_tempering_crosses_between_modes_where_gibbs_stays_put():
    machine = Machine(torch.full((6, 6), 5.0), torch.full((6,), -15.0), torch.full((6,), -15.0))
    generator, start = torch.Generator().manual_seed(0), torch.zeros(1000, 6)
    fields = machine.hidden_fields(start)
    stuck = samplers.Persistent(150, fields).draw(machine, fields, generator)
    tempered = samplers.Tempering(150, start, torch.zeros(6), 8).draw(machine, fields, generator)
    assert distance(stuck[0], machine) > 0.45
    assert distance(tempered[0], machine) < 0.06


def test_moving_the_offsets_leaves_the_distribution_alone(bits):
    machine = tiny_machine(64, 8)
    learner = Learner(machine, bits, samplers.Contrastive(1), True, False)
    before = learner.h_offset.clone()
    learner.backward(torch.arange(3), torch.Generator())
    assert not torch.equal(learner.h_offset, before)
    torch.testing.assert_close(learner.machine().visible_bias, machine.visible_bias)
    torch.testing.assert_close(learner.machine().hidden_bias, machine.hidden_bias)


def test_outside_weights_are_sampled_from_their_distribution(device):
    machine = tiny_machine(4, 3, seed=2, device=device)
    assert distance(loaded(machine).sample(8000, Run(device=device), steps=40), machine) < 0.025


def test_gaussian_samples_have_the_mean_and_covariance_of_the_mixture():
    machine = tiny_machine(3, 2, scale=0.6, units=GAUSSIAN)
    weights, a, b = boltzmann.parameters(machine)
    centres = a + all_states(2) @ weights.T
    shares = (all_states(2) @ b + centres.square().sum(1) / 2).softmax(0)
    samples = loaded(machine, visible="gaussian").sample(10_000, Run(), steps=40).double()
    torch.testing.assert_close(samples.mean(0), shares @ centres, atol=0.05, rtol=0)
    covariance = centres.T.cov(correction=0, aweights=shares) + torch.eye(3)
    torch.testing.assert_close(samples.T.cov(), covariance, atol=0.1, rtol=0)


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "cd"},
        {},
        {"method": "tempering", "temperatures": 4},
        {"centered": False},
        {"averaged": 0},
        {"optimizer": "sgd"},
    ],
    ids=str,
)
def test_training_beats_independent_pixels_on_unseen_digits(fields, bits, device):
    rbm, bits, run = RBM(hidden=12, epochs=40, **fields), bits.to(device), Run(device=device)
    rbm.learn(bits[:1500], run)
    likelihood = -rbm.machine.free_energy(bits[1500:]).mean() - exact_log_z(rbm.machine, run)
    assert likelihood > independent.log_likelihoods(BINARY, bits[:1500], bits[1500:]).mean() + 2


def test_gaussian_units_learn_columns_of_any_scale_and_a_constant_one(grey):
    rows = grey * 1000 + 5000
    rbm = RBM(hidden=12, visible="gaussian", epochs=40)
    rbm.learn(rows, Run())
    log_z = exact_log_z(rbm.machine, Run()) + rbm.scale.log().sum()
    likelihood = -rbm.machine.free_energy(rbm.standardize(rows)).mean() - log_z
    assert likelihood > independent.log_likelihoods(GAUSSIAN, rows, rows).mean()
    assert (rbm.decode(rbm.encode(rows)) - rows).square().mean() < 0.6 * rows.var(0).mean()


def test_grey_levels_are_probabilities():
    rbm = RBM(hidden=2, grey=True, epochs=30)
    rates = torch.tensor([0.0, 0.2, 0.7, 1.0])
    rbm.learn(rates.expand(1000, -1), Run())
    torch.testing.assert_close(rbm.sample(2000, Run(), steps=20).mean(0), rates, atol=0.04, rtol=0)


def test_weight_decay_shrinks_the_weights(bits):
    free, held = RBM(hidden=8, epochs=10, weight_decay=0), RBM(hidden=8, epochs=10, weight_decay=0.1)
    free.learn(bits, Run())
    held.learn(bits, Run())
    assert held.machine.weights.norm() < free.machine.weights.norm() / 2


def test_defaults_complete_ten_stored_digits_with_the_known_pixels_held(bits):
    rbm, stored = RBM(), bits[:10]
    rbm.store(stored, Run())
    recall = rbm.recall(top_half(stored), Run(), clamp=True, watch=3)
    assert torch.equal(recall.states, stored)
    assert (recall.path[:, :, :32] == stored[:3, :32]).all()
    assert {"filters", "samples"} <= rbm.report().galleries.keys()


@pytest.mark.parametrize("seed", range(3))
def test_no_downhill_step_raises_the_free_energy(seed):
    cues = Cues(torch.rand(50, 30, generator=torch.Generator().manual_seed(seed)).round())
    recall = loaded(tiny_machine(30, 20, seed)).recall(cues, Run(), clamp=False, watch=50)
    assert recall.energy.diff(dim=0).max() <= 1e-4
    assert recall.energy.diff(dim=0).min() < -1
    assert (recall.endings == Ending.SETTLED).all()


def test_stuck_units_are_counted_and_noted(bits):
    rbm = RBM(hidden=32, epochs=5, learning_rate=0.5, centered=False)
    rbm.learn(bits[:500], Run())
    activity, report = rbm.encode(bits[:500]), rbm.report()
    assert report.metrics["dead_units"] == (activity.amax(0) < 0.01).sum() > 0
    assert "dead" in " ".join(report.warnings + report.notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"weights": torch.zeros(3, 4)}, "shape"), ({"hidden_bias": torch.full((3,), torch.nan)}, "NaN")],
)
def test_unsound_weights_are_refused(change, message):
    with pytest.raises(ModelError, match=message):
        RBM().load(loaded(tiny_machine(4, 3)).state() | change)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_a_whitened_gradient_is_safe_on_few_rows(count, bits, device):
    rbm = RBM(hidden=8, epochs=5, whitened=True)
    rbm.learn(bits[:count].to(device), Run(device=device))
    losses = rbm.report().curves["learning"].series["training"]
    assert losses[-1] <= 1.2 * losses[0]
