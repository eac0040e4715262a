"""A plug-in is an estimator's argument, or an estimator of its own."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from attractor_models import Hopfield, estimator_class, load, registry, rule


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
