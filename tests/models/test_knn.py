import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from attractor_models.classifiers.knn import KNN
from attractor_models.protocols import Fold, ModelError
from attractor_models.run import Run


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
    peer, model = KNeighborsClassifier(k, weights=weights).fit(x.astype(float), y), KNN(k=k, weights=weights)
    rows, labels, asked = (torch.tensor(array, device=device) for array in (x, y, queries))
    model.fit(rows, labels, Run())
    assert (model.predict(asked, Run()).cpu().numpy() == peer.predict(queries)).all()
    np.testing.assert_allclose(
        model.answer(asked, Run()).probabilities.cpu(), peer.predict_proba(queries), atol=1e-6
    )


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
    (answers,) = KNN.predict_each(models, [Fold(x, torch.tensor(mnist["y"]).long(), test_x, Run())])
    assert [(answer.labels.numpy() == mnist["test_y"]).sum() for answer in answers] == [9691, 9705, 9717]


def test_more_neighbours_than_rows_are_refused():
    with pytest.raises(ModelError, match="5 neighbours cannot be found among 3"):
        predict(torch.eye(3), torch.arange(3), torch.eye(3))
