"""What a plug-in's whole model answers is checked before anything relies on it."""

from typing import Literal

import pytest
import torch

from attractor_models import ClassifierSpec, EncoderSpec, estimator_class, model, registry

X, Y = torch.eye(4), [0, 1, 0, 1]


class OwnClassifier(ClassifierSpec):
    type: Literal["own"] = "own"


class OwnEncoder(EncoderSpec):
    type: Literal["own"] = "own"


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry.PLUGGED_IN, "offers", {})


def fitted(spec, **methods):
    unused = dict.fromkeys(["fit", "learn", "state", "load"], lambda *_: {})
    model(spec)(type("Own", (), {"coding": "real", **unused, **methods}))
    return estimator_class(spec)().fit(X, Y)


@pytest.mark.parametrize("label", [-1, 0.5, 2])
def test_a_label_that_was_not_learned_is_refused(label):
    classifier = fitted(OwnClassifier, predict=lambda self, rows, run: torch.full((len(rows),), label))
    with pytest.raises(ValueError, match=f"^The model 'own' of .* predicted {label}, which is not one"):
        classifier.predict(X)


def test_scores_are_checked_unless_the_model_itself_asks_for_them():
    classifier = fitted(
        OwnClassifier,
        scores=lambda self, rows, run: rows[:, :2] + rows[:, 2:],
        predict=lambda self, rows, run: self.scores(rows, run).argmax(1),
    )
    assert classifier.predict(X).tolist() == Y
    with pytest.raises(ValueError, match=r"'own' .* in `scores`, gave a tensor of shape \(4, 2\)"):
        classifier.decision_function(X)


@pytest.mark.parametrize(
    ("encode", "decode", "message"),
    [
        (lambda rows: rows / 0, lambda codes: codes, "`encode`, gave NaN"),
        (lambda rows: rows.sum(1), lambda codes: codes, r"`encode`, gave a tensor of shape \(4,\)"),
        (lambda rows: rows, lambda codes: codes / 0, "`decode`, gave NaN"),
        (lambda rows: rows, lambda codes: codes[:, :1], r"`decode`, .* where \(4, 4\) is expected"),
    ],
)
def test_an_encoder_s_answers_are_checked(encode, decode, message):
    encoder = fitted(OwnEncoder, encode=lambda self, x: encode(x), decode=lambda self, x: decode(x))
    with pytest.raises(ValueError, match=f"^The model 'own' of .*{message}"):
        encoder.inverse_transform(encoder.transform(X))
