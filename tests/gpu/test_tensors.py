"""Whatever `fit` takes as a tensor on a card, the other calls of the library take too."""

import numpy as np
import pytest
import torch

from attractor_models import KNN, SVM, bounds
from tests.gpu.simulated import CUDA, SimulatedGpu

ROWS, LABELS = np.array([[0.0], [1.0], [2.0], [5.0], [6.0], [7.0]]), np.array([0, 0, 0, 1, 1, 1])


@pytest.fixture
def on_card():
    with SimulatedGpu():
        yield lambda values: torch.tensor(values, device=CUDA)


def test_score_takes_labels_and_weights_on_a_card(on_card):
    knn, one_wrong = KNN(k=1, device="cpu").fit(ROWS, LABELS), on_card([1, 0, 0, 1, 1, 1])
    assert knn.score(on_card(ROWS), one_wrong) == pytest.approx(5 / 6)
    assert knn.score(on_card(ROWS), one_wrong, sample_weight=on_card([5.0, 1, 1, 1, 1, 1])) == 0.5


def test_leave_one_out_takes_labels_on_a_card(on_card):
    svm = SVM(device="cpu").fit(ROWS, LABELS)
    expected = bounds.leave_one_out(svm, ROWS, LABELS)
    assert bounds.leave_one_out(svm, on_card(ROWS), on_card(LABELS)) == expected
