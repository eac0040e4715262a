import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from attractor_models.classifiers.perceptron import Perceptron
from attractor_models.classifiers.svm import SVM
from attractor_models.run import Run


@pytest.mark.parametrize("seed", range(3))
def test_it_separates_with_a_thinner_margin_than_an_svm(seed):
    x, y = (torch.tensor(array[:600]) for array in load_digits(return_X_y=True))
    rows, perceptron, svm = x.float() / 16, Perceptron(epochs=1000), SVM(kernel="linear", C=1e4)
    for model in (perceptron, svm):
        model.fit(rows, y, Run(seed=seed))
        assert torch.equal(model.predict(rows, Run()), y)
    assert 0 < perceptron.report().metrics["margin"] < svm.report().metrics["margin"] / 2


def test_its_margin_is_the_distance_from_its_plane_to_the_nearest_row():
    rows, model = torch.tensor([[100.0], [101], [104], [109]]), Perceptron()
    model.fit(rows, torch.tensor([0, 0, 1, 1]), Run())
    boundary = float(-model.planes[0, 1] / model.planes[0, 0])
    assert model.report().metrics["margin"] == pytest.approx(min(boundary - 101, 104 - boundary))


@pytest.mark.parametrize("offset", [0, 1e5])
def test_each_pair_learns_as_rosenblatts_rule_does_on_its_centred_rows(offset, device):
    random = np.random.default_rng(0)
    y = random.choice(3, 90, p=[0.6, 0.3, 0.1])
    x = (random.normal(size=(90, 4)) + y[:, None] / 2 + offset).astype(np.float32)
    model = Perceptron(epochs=3)
    model.fit(torch.tensor(x, device=device), torch.tensor(y, device=device), Run(seed=5))
    shuffler = np.random.default_rng(5)
    order = np.concatenate([shuffler.permutation(90) for _ in range(3)])
    for (a, b), learned in zip([(0, 1), (0, 2), (1, 2)], model.planes.cpu().numpy(), strict=True):
        signs = (y == a) * 1.0 - (y == b)
        z = x - x[signs != 0].mean(0, dtype=float)
        z = np.column_stack([z, np.full(90, np.sqrt(np.square(z[signs != 0]).sum(1).mean()))])
        plane, total = np.zeros((2, 5))
        for i in order:
            plane += signs[i] * z[i] * (signs[i] * (z[i] @ plane) <= 0)
            total += plane
        np.testing.assert_allclose(x @ learned[:-1] + learned[-1], z @ total / len(order), atol=1e-6)


def test_equal_rows_get_their_commoner_label():
    model = Perceptron()
    model.fit(torch.ones(10, 3), (torch.arange(10) > 7).long(), Run())
    assert model.predict(torch.ones(1, 3), Run()).tolist() == [0]


def test_it_says_when_no_plane_separates():
    model = Perceptron(epochs=20)
    model.fit(torch.tensor([[0.0, 0], [1, 1], [0, 1], [1, 0]]), torch.tensor([0, 0, 1, 1]), Run())
    assert model.report().metrics["margin"] <= 0
    assert "not separated in 20 epochs" in model.report().notes[0]
