"""scikit-learn's own checks on every estimator, and its tools."""

import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import attractor_models
from attractor import DataWarning, InvalidInput
from attractor.specs import classifiers
from attractor.specs.parse import parse_model
from attractor_models import (
    KNN,
    MLP,
    PCA,
    RBM,
    SVM,
    Autoencoder,
    Dense,
    Exemplar,
    Hopfield,
    Softmax,
    estimator_class,
)
from tests.library.small import SMALL, small

# These ask for 7 equal digits, wherever a row stands in its batch. The networks compute in float32, and torch
# rounds the last rows of a batch otherwise than the rest. The next test asks for what float32 can give.
ROUNDING = {"check_methods_sample_order_invariance", "check_methods_subset_invariance"}
EXCEPTIONS = {"RBM": ROUNDING, "Autoencoder": ROUNDING, "MLP": ROUNDING}
# These ask that whole weights give the same 7 digits as repeated rows in another order, which scikit-learn
# waives for its own SVC. A solver stops at its tolerance, and a seeded order of rows changes with their
# number. tests/library/test_decisions.py holds each model to what its weights do promise.
REPEATS = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
@pytest.mark.parametrize("name", SMALL)
def test_scikit_learn_s_checks_pass(name):
    results = check_estimator(small(name), on_fail=None, on_skip=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    waived = EXCEPTIONS.get(name, set()) | (REPEATS if name in ("SVM", "KNN", "Perceptron", "MLP") else set())
    assert len(results) > 35
    assert {check: error for check, error in failed.items() if check not in waived} == {}


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
@pytest.mark.parametrize("name", EXCEPTIONS)
def test_a_row_s_answer_does_not_depend_on_its_batch(name, iris):
    x, y = iris
    estimator = small(name).fit(x, y)
    answer = getattr(estimator, "transform", None) or estimator.decision_function
    whole = answer(x)
    assert np.allclose(answer(x[::-1])[::-1], whole, atol=1e-5)
    assert np.allclose([answer(row[None])[0] for row in x[:9]], whole[:9], atol=1e-5)


@pytest.mark.parametrize("name", SMALL)
def test_arguments_defaults_and_docstring_come_from_the_spec(name):
    cls = getattr(attractor_models, name)
    spec = parse_model(cls.spec_class.model_fields["type"].default)
    fields = {name: field for name, field in type(spec).model_fields.items() if name != "type"}
    assert {*fields, "device", "random_state"} <= inspect.signature(cls).parameters.keys()
    assert cls(**cls().get_params())._spec().model_dump() == spec.model_dump()
    assert all(field.description in " ".join(cls.__doc__.split()) for field in fields.values())
    assert pickle.loads(pickle.dumps(cls)) is cls


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
@pytest.mark.parametrize("name", SMALL)
def test_every_form_of_rows_gives_one_answer_and_so_does_a_pickle(name, digits, tmp_path):
    x, y = digits[0][:60], digits[1][:60]

    def answer(estimator, rows):
        return next(getattr(estimator, m) for m in ("predict", "recall") if hasattr(estimator, m))(rows)

    fitted = small(name).fit(x, y)
    expected = answer(fitted, x)
    frame = pd.DataFrame(x).add_prefix("pixel ")
    for rows in (
        torch.tensor(x, requires_grad=True),
        torch.tensor(x).bfloat16(),
        scipy.sparse.csr_array(x),
        frame,
    ):
        assert np.allclose(answer(small(name).fit(rows, torch.tensor(y)), rows), expected, atol=1e-4)
    joblib.dump(fitted, tmp_path / "model")
    assert np.array_equal(answer(joblib.load(tmp_path / "model", mmap_mode="r"), x), expected)
    with pytest.raises(ValueError, match=r"has 63 features, but .* is expecting 64"):
        answer(fitted, x[:, 1:])
    with pytest.raises(ValueError, match="same order"):
        answer(small(name).fit(frame, y), frame[frame.columns[::-1]])


def test_a_search_over_a_pipeline_runs_in_other_processes(iris):
    x, y = iris
    pipeline = make_pipeline(StandardScaler(), PCA(components=3), KNN())
    search = GridSearchCV(pipeline, {"knn__k": np.array([99, 5])}, cv=3, n_jobs=2, error_score="raise")
    assert search.fit(x, np.array(["a", "b", "c"])[y]).best_params_ == {"knn__k": 5}
    assert search.best_score_ > 0.9 and search.predict(x[:1]).tolist() == ["a"]


def test_an_encoder_can_answer_with_a_data_frame(iris):
    codes = PCA(components=2).set_output(transform="pandas").fit_transform(iris[0])
    assert list(codes.columns) == ["pca0", "pca1"]


def test_what_one_field_implies_for_another_survives_cloning(bits):
    assert clone(Dense(degree=3)).fit(bits).spec_.energy == "polynomial"
    assert clone(Dense().set_params(degree=3)).fit(bits).spec_.energy == "polynomial"
    assert clone(Dense(degree=5, energy="exponential")).fit(bits).spec_.energy == "exponential"
    assert clone(Dense()).fit(bits).spec_.energy == "exponential"
    assert clone(Autoencoder(pretrain=True))._spec().activation == "sigmoid"


def test_a_keyword_that_the_spec_lacks_is_a_parameter_until_fit(bits):
    memory = clone(Hopfield(stepz=3)).set_params(decay=0.1)
    assert memory.get_params().items() >= {"stepz": 3, "decay": 0.1}.items()
    with pytest.raises(ValueError, match=r"stepz: There is no such field. Did you mean 'steps'"):
        memory.fit(bits)


def test_a_nested_memory_is_a_name_a_spec_or_an_estimator(digits):
    for memory in "softmax", {"type": "softmax"}, Softmax():
        assert Exemplar(memory=memory).fit(*digits).score(*digits) == 1
    nested = clone(Exemplar(memory=Softmax())).set_params(memory__beta=2.0)
    assert nested.fit(*digits).spec_.memory.beta == 2


def test_a_network_starts_from_a_fitted_model_or_its_file(digits, tmp_path):
    x, y = digits[0] > 8, digits[1]
    rbm = RBM(hidden=20, epochs=30).fit(x)
    for parent in rbm, rbm.save(tmp_path / "rbm"):
        network = clone(MLP(start_from=parent, freeze=True, epochs=2)).fit(x, y)
        assert np.array_equal(network.weights()["weights_0"], rbm.weights()["weights"].T)
    with pytest.raises(ValueError, match="start_from: It takes 64 features"):
        MLP(start_from=rbm).fit(x[:, 1:], y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVM(C=-1), "C: It should be greater than 0"),
        (SVM(class_weight={7: 2}), "no class '7'"),
        (SVM(device="tpu"), "device: 'tpu' is not offered"),
        (SVM(device="cuda:99"), "finds no 'cuda:99'"),
        (KNN(k=151), "Lower k"),
        (KNN(random_state="x"), "random_state"),
        (PCA(components=5), "at most 4"),
        (Hopfield(), "binarize=True"),
        (RBM(), "values from 0 to 1"),
        (Softmax(damage="flop"), "Did you mean 'flip'"),
        (Softmax(damage="downscale"), "Only images"),
    ],
    ids=repr,
)
def test_a_refusal_is_a_value_error_and_leaves_no_model(estimator, message, iris):
    with pytest.raises(ValueError, match=message) as raised:
        estimator.fit(*iris)
    assert isinstance(raised.value, InvalidInput)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    with pytest.raises(NotFittedError):
        estimator.save("never")


def test_a_model_s_warning_is_a_python_warning_at_the_caller_s_line(digits):
    with pytest.warns(DataWarning, match="did not converge") as caught:
        assert SVM(max_iter=1).fit(*digits).metrics_["converged"] == 0
    assert caught[0].filename == __file__


def test_the_seed_decides_the_model(iris):
    def weights(seed):
        return small("MLP", random_state=seed).fit(*iris).weights()["weights_0"]

    assert np.array_equal(weights(np.int64(1)), weights(1))
    assert not np.array_equal(weights(1), weights(2)) and not np.array_equal(weights(None), weights(None))


class Scaled(SVM):
    def __init__(self, factor=1.0, C=1.0):
        self.factor, self.C = factor, C


def test_a_subclass_may_add_parameters(iris):
    fitted = pickle.loads(pickle.dumps(clone(Scaled(factor=2, C=3)).fit(*iris)))
    assert type(fitted) is Scaled and fitted.factor == 2 and fitted.spec_.C == 3


def test_one_function_makes_every_estimator():
    assert estimator_class(classifiers.SVM) is SVM
    with pytest.raises(TypeError, match="not a subclass"):
        estimator_class(dict)
