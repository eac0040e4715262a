import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture
def digits():
    x, y = load_digits(return_X_y=True)
    return x[:300], y[:300]


@pytest.fixture
def bits():
    """Eight random patterns of 0 and 1."""
    return np.random.default_rng(0).integers(0, 2, (8, 100))
