import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from attractor_models.classifiers.mlp import MLP
from attractor_models.encoders.autoencoder import Autoencoder
from attractor_models.encoders.pretraining import pretrained_layers
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.sign_network import SignNetwork
from attractor_models.protocols import ModelError
from attractor_models.run import Cues, Run
from attractor_models.training.layers import Layer, drop, forward, sign

pytestmark = pytest.mark.usefixtures("one_thread")

DIGITS = load_digits()
ORDER = torch.randperm(1797, generator=torch.Generator().manual_seed(0))
GREY, LABELS = torch.tensor(DIGITS.data).float()[ORDER] / 16, torch.tensor(DIGITS.target)[ORDER]
SPINS = torch.where(GREY > 0.5, 1.0, -1.0)
TRAIN, TEST = slice(0, 1400), slice(1400, None)


def top_half(rows, generator=None):
    known = (torch.arange(rows.shape[1], device=rows.device) < rows.shape[1] // 2).expand_as(rows)
    return Cues(rows * known, known)


def accuracy(mlp, rows=GREY):
    return (mlp.predict(rows[TEST], Run()) == LABELS[TEST]).float().mean()


def error(encoder, rows):
    return (encoder.decode(encoder.encode(rows)) - rows).square().sum(1).mean()


def test_sign_has_two_states_forward_and_passes_gradients_near_zero():
    fields, layer = torch.tensor([-3, -0.5, 0, 1e-30, 0.5, 3]), Layer(torch.eye(6), None, "sign")
    assert sign(fields).tolist() == [-1, -1, -1, 1, 1, 1]
    assert layer.slopes_by_fields(torch.ones(6), fields, sign(fields)).tolist() == [0, 1, 1, 1, 1, 0]


def test_dropout_keeps_the_mean():
    values = drop(torch.ones(300, 300), 0.2, torch.Generator().manual_seed(0))
    assert values.unique().tolist() == [0, 1.25]
    assert values.mean() == pytest.approx(1, abs=0.01)


@pytest.fixture(scope="module")
def signs():
    network = SignNetwork(layers=[128, 96, 64, 128], epochs=30)
    network.learn(SPINS[TRAIN], Run())
    return network


def test_a_sign_network_is_the_formula_and_nothing_else(signs):
    state, x = signs.state(), SPINS[TEST].double()
    assert sorted(state) == ["activations", *(f"weights.{index}" for index in range(5))]
    for index in range(5):
        x = torch.where(x @ state[f"weights.{index}"].double().T > 0, 1.0, -1.0).double()
    assert torch.equal(signs.decode(signs.encode(SPINS[TEST])).double(), x)
    assert (x == SPINS[TEST]).float().mean() > 0.9


def test_float32_adds_its_weights_exactly_so_batches_cannot_change_a_sign(signs):
    first = signs.network[0]
    assert torch.equal(first.fields(SPINS).double(), SPINS.double() @ first.weights.double().T)


@pytest.mark.parametrize(("layer", "width"), [(None, 64), (1, 128), (2, 96), (4, 128)])
def test_any_inner_layer_serves_as_features(signs, layer, width):
    other = SignNetwork(layers=signs.layers, feature_layer=layer)
    other.load(signs.state())
    codes = other.encode(SPINS)
    assert codes.shape[1] == width
    assert codes.abs().eq(1).all()
    assert torch.equal(other.decode(codes), signs.decode(signs.encode(SPINS)))


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_five_sign_layers_recall_ten_digits_from_half_cues(optimizer, device):
    network, stored = SignNetwork(optimizer=optimizer, epochs=100), SPINS[:10].to(device)
    network.store(stored, Run(corrupt=top_half, device=device))
    for cues in top_half(stored), Cues(stored):
        assert torch.equal(network.recall(cues, Run(device=device), clamp=False).states, stored)


@pytest.mark.parametrize("fields", [{}, {"pretrain": True, "activation": "sigmoid"}], ids=str)
def test_an_autoencoder_beats_pca_with_as_many_numbers(fields, device):
    network = Autoencoder(layers=[128, 64, 4], epochs=80, **fields)
    network.learn(GREY[TRAIN].to(device), Run(device=device))
    pca = PCA(4).fit(GREY[TRAIN].numpy())
    linear = (torch.tensor(pca.inverse_transform(pca.transform(GREY[TEST].numpy()))) - GREY[TEST]).square()
    assert network.encode(GREY.to(device)).shape == (1797, 4)
    assert error(network, GREY[TEST].to(device)) < 0.85 * linear.sum(1).mean()


@pytest.mark.parametrize("pretrain", [False, True])
def test_an_autoencoder_gives_back_values_outside_0_to_1(pretrain):
    rows = 4 * GREY - 2
    network = Autoencoder(layers=[64, 10], epochs=30, pretrain=pretrain)
    network.learn(rows, Run())
    assert error(network, rows) < 0.5 * rows.var(0).sum()


def test_an_autoencoder_completes_the_patterns_that_it_stored():
    network, stored = Autoencoder(layers=[128, 16], epochs=300), GREY[:10]
    network.store(stored, Run(corrupt=top_half))
    states = network.recall(top_half(stored), Run(), clamp=True).states
    assert torch.equal(states[:, :32], stored[:, :32])
    assert (states - stored).abs().mean() < 0.02


def test_a_code_that_is_no_bottleneck_is_a_warning():
    network = Autoencoder(layers=[64], epochs=1)
    network.learn(GREY, Run())
    assert "copy its input" in network.report().warnings[-1]


def test_a_stack_of_rbms_reconstructs_before_any_fine_tuning():
    up, down = pretrained_layers(GREY, [100, 20], None, Run(), linear_top=True)
    assert [layer.activation for layer in up + down] == ["sigmoid", "linear", "sigmoid", "sigmoid"]
    assert (forward(up + down, GREY) - GREY).square().sum(1).mean() < 0.6 * GREY.var(0).sum()


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"pretrain": True},
        {"optimizer": "sgd"},
        {"activation": "relu"},
        {"activation": "tanh"},
        {"layers": []},
    ],
    ids=str,
)
def test_an_mlp_classifies_unseen_digits(fields, device):
    mlp = MLP(**{"layers": [100, 50]} | fields)
    mlp.fit(GREY[TRAIN].to(device), LABELS[TRAIN].to(device), Run(device=device))
    assert (mlp.predict(GREY[TEST].to(device), Run()).cpu() == LABELS[TEST]).float().mean() > 0.94
    assert mlp.report().curves["learning"].series.keys() == {"training", "validation"}


@pytest.mark.parametrize("freeze", [False, True])
def test_an_mlp_starts_from_the_first_layers_of_a_saved_network(signs, freeze):
    before = {name: value.clone() for name, value in signs.state().items()}
    mlp = MLP(layers=[], start_from=signs, start_layers=2, freeze=freeze)
    mlp.fit(SPINS[TRAIN], LABELS[TRAIN], Run())
    assert [tuple(layer.weights.shape) for layer in mlp.network] == [(128, 64), (96, 128), (10, 96)]
    assert torch.equal(mlp.network[0].weights, before["weights.0"]) == freeze
    torch.testing.assert_close(signs.state(), before, atol=0, rtol=0)

    alone = MLP()
    alone.load(mlp.state())
    assert alone.coding == "spin"
    assert accuracy(alone, SPINS) == accuracy(mlp, SPINS) > 0.8


def test_frozen_layers_of_an_rbm_give_its_features():
    rbm = RBM(hidden=64, visible="gaussian", epochs=20)
    rbm.learn(GREY[TRAIN], Run())
    mlp = MLP(layers=[], start_from=rbm, freeze=True)
    mlp.fit(GREY[TRAIN], LABELS[TRAIN], Run())
    torch.testing.assert_close(forward(mlp.first_layers(), GREY), rbm.machine.encode(rbm.standardize(GREY)))
    assert accuracy(mlp) > 0.9


def test_layers_that_cannot_be_borrowed_are_refused(signs):
    with pytest.raises(ModelError, match="has only 3"):
        MLP(start_from=signs, start_layers=4).fit(SPINS, LABELS, Run())
    with pytest.raises(ModelError, match="takes 64 values a row"):
        MLP(start_from=signs).fit(SPINS[:, :9], LABELS, Run())
    with pytest.raises(ModelError, match="no hidden layers"):
        MLP(start_from=PCA()).fit(SPINS, LABELS, Run())
