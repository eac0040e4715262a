import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from attractor_models.classifiers.knn import KNN
from attractor_models.protocols import ModelError
from attractor_models.run import Run
from attractor_models.search import neighbours


def predict(x, y, queries, **fields):
    model = KNN(**fields)
    model.fit(torch.as_tensor(x), torch.as_tensor(y), Run())
    return model.predict(torch.as_tensor(queries), Run()).cpu().numpy()


@pytest.mark.parametrize("k", [1, 4, 25])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_agrees_with_scikit_learn(k, weights, device):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(1500, 6)).astype(np.float32), random.integers(0, 4, 1500)
    queries = np.concatenate([random.normal(size=(300, 6)).astype(np.float32), x[:20]])
    expected = KNeighborsClassifier(k, weights=weights).fit(x.astype(float), y).predict(queries)
    there = (torch.tensor(array, device=device) for array in (x, y, queries))
    assert (predict(*there, k=k, weights=weights) == expected).all()


def rows_like(kind, count, random):
    return {
        "low rank": lambda: random.normal(size=(count, 12)) @ np.sin(np.arange(3600).reshape(12, 300) ** 2.0),
        "round": lambda: random.normal(size=(count, 64)),
        "far away": lambda: 1e4 + random.normal(size=(count, 40)) * np.logspace(-2, 3, 40),
        "heavy tails": lambda: random.standard_cauchy((count, 40)),
        "bits": lambda: random.integers(0, 2, (count, 48)),
        "narrow": lambda: random.normal(size=(count, 3)),
        "narrow ties": lambda: random.integers(0, 40, (count, 2)),
        "huge": lambda: random.normal(size=(count, 5)) * 1e25,
        "tiny": lambda: random.normal(size=(count, 5)) * 1e-25,
    }[kind]().astype(np.float32)


@pytest.mark.parametrize(
    "kind", ["low rank", "round", "far away", "heavy tails", "bits", "narrow", "narrow ties", "huge", "tiny"]
)
@pytest.mark.parametrize("tree_from", [0, 2**60])
def test_no_shortcut_loses_a_neighbour(kind, tree_from, monkeypatch):
    monkeypatch.setattr(neighbours, "_TREE_FROM", tree_from)
    monkeypatch.setattr(neighbours, "_SMALL", 0)
    random = np.random.default_rng(1)
    rows, queries = (torch.tensor(rows_like(kind, count, random)) for count in (4300, 100))
    queries[:5] *= 30
    squares, found = neighbours.nearest(rows, torch.arange(len(rows)), queries, 7, Run())
    truth = torch.cdist(queries.double(), rows.double(), compute_mode="donot_use_mm_for_euclid_dist")
    expected = truth.sort(stable=True)
    assert torch.equal(found, expected.indices[:, :7])
    torch.testing.assert_close(squares.sqrt(), expected.values[:, :7], rtol=1e-12, atol=0)
    few = neighbours.nearest(rows, torch.arange(len(rows)), queries[3:6], 7, Run())
    assert torch.equal(few[1], found[3:6])


@given(st.integers(1, 9), st.sampled_from(["uniform", "distance"]), st.sampled_from(["lowest", "nearest"]))
def test_ties_do_not_depend_on_the_order_of_rows_or_the_batch(k, weights, ties):
    random = np.random.default_rng(k)
    x, y = random.integers(0, 3, (60, 2)).astype(np.float32) / 7, random.integers(0, 3, 60)
    queries, order = random.integers(0, 6, (12, 2)).astype(np.float32) / 14, random.permutation(60)
    fields = {"k": k, "weights": weights, "ties": ties}
    alone = [predict(x[order], y[order], query[None], **fields)[0] for query in queries]
    assert predict(x, y, queries, **fields).tolist() == alone


def test_mnist_gives_the_reference_accuracies(mnist):
    x, test_x = (torch.tensor(mnist[name]) / 255 for name in ("x", "test_x"))
    models = [KNN(k=1), KNN(k=3), KNN(k=3, ties="nearest")]
    answers = KNN.predict_each(models, x, torch.tensor(mnist["y"]).long(), test_x, Run())
    assert [(answer.numpy() == mnist["test_y"]).sum() for answer in answers] == [9691, 9705, 9717]


def test_more_neighbours_than_rows_are_refused():
    with pytest.raises(ModelError, match="5 neighbours cannot be found among 3"):
        predict(torch.eye(3), torch.arange(3), torch.eye(3))
