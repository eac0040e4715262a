"""A plug-in is an estimator's argument, or an estimator of its own."""

import pickle
import threading
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_validate

from attractor import DataWarning
from attractor_models import (
    ClassifierSpec,
    Hopfield,
    Softmax,
    SoftmaxLayer,
    estimator_class,
    load,
    model,
    registry,
    rule,
    separation,
)


@pytest.fixture
def centred(monkeypatch):
    monkeypatch.setattr(registry.PLUGGED_IN, "offers", {})

    @rule
    def centred(patterns, share: float = 1.0):
        x = patterns - share * patterns.mean()
        return x.T @ x

    return centred


def test_a_rule_s_fields_survive_clone_pickle_save_and_load(centred, bits, tmp_path):
    cues = np.where(np.arange(100) < 70, bits, np.nan)
    expected = Hopfield(rule=centred, share=0.5).fit(bits).weights()["weights"]
    assert not np.array_equal(Hopfield(rule=centred).fit(bits).weights()["weights"], expected)
    fitted = clone(Hopfield(rule="centred", share=0.5)).fit(bits)
    for memory in pickle.loads(pickle.dumps(fitted)), load(fitted.save(tmp_path / "memory")):
        assert type(memory) is Hopfield and memory.share == 0.5
        assert np.array_equal(memory.weights()["weights"], expected)
        assert np.array_equal(memory.recall(cues), bits)
    with pytest.raises(ValueError, match="Did you mean 'share'"):
        Hopfield(rule=centred, shared=0.5).fit(bits)
    registry.PLUGGED_IN.offers.clear()
    with pytest.raises(ValueError, match=r"^The model needs 'centred'"):
        load(tmp_path / "memory")


def test_a_rule_from_a_script_is_searched_in_other_processes(centred, bits):
    def first_weight(memory, x):
        return abs(memory.weights()["weights"]).max() * memory.share

    search = GridSearchCV(
        Hopfield(rule=centred), {"share": [0, 1]}, scoring=first_weight, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(bits).best_params_ == {"share": 1}


def test_a_function_cannot_pass_for_a_built_in_rule(bits):
    def hebb(patterns):
        return -patterns.T @ patterns

    with pytest.raises(ValueError, match="is built in"):
        Hopfield(rule=hebb).fit(bits)


def test_a_whole_model_becomes_an_estimator(centred, bits, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "plugins")
    from mean_shift import MeanShiftSpec

    cls, cues = estimator_class(MeanShiftSpec), np.where(np.arange(100) < 70, bits, np.nan)
    assert cls().get_params().items() >= {"temperature": 0.05, "steps": None}.items()
    fitted = clone(cls(temperature=0.1)).fit(bits)
    for memory in fitted, pickle.loads(pickle.dumps(fitted)), load(fitted.save(tmp_path / "memory")):
        assert type(memory) is cls and np.array_equal(memory.recall(cues), bits)
        assert np.array_equal(memory.weights()["patterns"], bits)
    with pytest.raises(ValueError, match="temperature: It should be greater than 0"):
        cls(temperature=0).fit(bits)


def tilted(sign):
    def tilt(scores):
        return (sign * scores).softmax(1)

    return tilt


def test_a_fitted_model_keeps_its_function_when_the_name_is_defined_again(centred, bits, tmp_path):
    patterns, first = bits.astype(float), separation(tilted(1))
    fitted = Softmax(separation="tilt").fit(patterns)
    separation(tilted(-1))
    for memory in fitted, pickle.loads(pickle.dumps(fitted)), Softmax(separation=first).fit(patterns):
        assert np.allclose(memory.recall(patterns), patterns, atol=1e-5)
    assert not np.allclose(Softmax(separation="tilt", steps=1).fit(patterns).recall(patterns), patterns)
    with pytest.warns(DataWarning, match="'tilt', which now stands for another definition"):
        fitted.save(tmp_path / "memory")


def test_two_lambdas_stay_apart_and_are_not_saved(centred, bits, tmp_path):
    patterns = bits.astype(float)
    nearest = Softmax(separation=lambda scores: scores.softmax(1)).fit(patterns)
    mean = Softmax(separation=lambda scores: scores * 0 + 1).fit(patterns)
    assert np.allclose(nearest.recall(patterns), patterns, atol=1e-5)
    assert np.allclose(mean.recall(patterns), patterns.mean(0), atol=1e-5)
    with pytest.raises(ValueError, match="a lambda has none"):
        mean.save(tmp_path / "memory")


def test_other_processes_know_a_name_s_latest_definition(centred, bits):
    def error(memory, x):
        return abs(memory.recall(patterns) - patterns).max()

    patterns, everything = bits.astype(float), [(np.arange(len(bits)),) * 2]
    for sign in 1, -1:
        separation(tilted(sign))
        grid = {"separation": ["max", "tilt"]}
        search = GridSearchCV(
            Softmax(steps=1), grid, scoring=error, cv=everything, n_jobs=2, error_score="raise"
        )
        errors = search.fit(patterns).cv_results_["mean_test_score"]
        assert errors == pytest.approx([0, int(sign < 0)], abs=1e-5)


def test_a_script_s_whole_model_works_in_other_processes(centred, bits):
    class EchoSpec(ClassifierSpec):
        type: Literal["echo"] = "echo"

    @model(EchoSpec)
    class Echo:
        coding = "real"

        def fit(self, rows, labels, run): ...

        def predict(self, rows, run):
            return rows[:, 0]

        def state(self):
            return {}

        def load(self, state): ...

    x = np.tile(np.eye(2), (4, 1))
    found = cross_validate(estimator_class(EchoSpec)(), x, x[:, 0], cv=4, n_jobs=2, return_estimator=True)
    assert found["test_score"].tolist() == [1] * 4 and found["estimator"][0].score(x, x[:, 0]) == 1


def test_a_pickle_that_cannot_hold_its_function_names_the_plug_in(centred, bits):
    lock = threading.Lock()

    def locked(patterns):
        with lock:
            return patterns.T @ patterns

    pickled = pickle.dumps(Hopfield(rule=rule(locked).__name__).fit(bits))
    assert pickle.loads(pickled).rule == "locked"
    registry.PLUGGED_IN.offers.clear()
    with pytest.raises(ValueError, match=r"^The model needs 'locked', from the plug-in"):
        pickle.loads(pickled)


@pytest.mark.parametrize("roles", [["similarity"], ["separation"], ["similarity", "separation"]])
def test_the_layer_takes_plug_ins_and_passes_gradients_through_them(centred, roles):
    def angular(cues, patterns):
        return F.normalize(cues) @ F.normalize(patterns).T

    def squashed(scores, power: float = 1.0):
        return scores.sigmoid() ** power

    given = {"similarity": {"similarity": angular}, "separation": {"separation": squashed, "power": 2}}
    fields = {"beta": 0.5, "steps": 2} | given[roles[0]] | given[roles[-1]]
    values = torch.randn(8, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 1
    cues, patterns = values[:3].requires_grad_(), values[3:].requires_grad_()
    layer = pickle.loads(pickle.dumps(SoftmaxLayer(**fields)))
    assert torch.autograd.gradcheck(layer, (cues, patterns))
    for rows in cues, cues.masked_fill(torch.eye(3, 5, dtype=torch.bool), torch.nan):
        expected = Softmax(**fields).fit(patterns).recall(rows)
        assert np.allclose(layer(rows, patterns).detach(), expected, atol=1e-5)
    del fields["beta"]
    assert SoftmaxLayer(patterns, **fields).beta == pytest.approx(
        Softmax(**fields).fit(patterns).metrics_["beta"]
    )
