import pytest
import torch
from sklearn.datasets import load_digits

from attractor_worker.models.perceptron import Perceptron
from attractor_worker.models.run import Run
from attractor_worker.models.svm import SVM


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


def test_it_says_when_no_plane_separates():
    model = Perceptron(epochs=20)
    model.fit(torch.tensor([[0.0, 0], [1, 1], [0, 1], [1, 0]]), torch.tensor([0, 0, 1, 1]), Run())
    assert model.report().metrics["margin"] <= 0
    assert "not separated in 20 epochs" in model.report().notes[0]
