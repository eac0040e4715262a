"""The methods of a classifier."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin

from attractor.errors import DataWarning
from attractor.specs.base import ClassifierSpec
from attractor.specs.classifiers import MOST_WEIGHT, SVM, measurement_warning
from attractor.specs.parse import parse_model
from attractor_models.building import build_classifier
from attractor_models.calls import Refused
from attractor_models.estimator import inputs
from attractor_models.estimator.base import Estimator, offered
from attractor_models.estimator.parents import parent_of
from attractor_models.run import Array, Folds
from attractor_models.trained import Trained


class Classifying(ClassifierMixin, Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, folds: Any = None) -> Self:
        """Learn the labels y, which may be numbers or text, of the rows X.

        sample_weight: how much each row counts. A row of weight 0 is left out.
        folds: for an SVM's probabilities, pairs of training and held-out row numbers, as a splitter gives.
        """
        with self._fitting():
            rows = self._training_rows(X)
            self.classes_, labels = inputs.numbered_labels(self, y, len(rows.x))
            weights = given = None if sample_weight is None else _checked_weights(sample_weight, len(labels))
            masks = None if folds is None else _checked_folds(folds, len(labels))
            kept = None if weights is None or weights.all() else np.flatnonzero(weights)
            if weights is not None and kept is not None:
                self.classes_, labels = inputs.numbered_labels(self, self.classes_[labels[kept]], len(kept))
                rows.x, weights = rows.x[kept], weights[kept]
                masks = masks and Folds(*(np.ascontiguousarray(each[:, kept]) for each in masks))
            classes = self.classes_.tolist()
            spec = self._spec(**self._class_weight(classes))
            run = self._start(spec, rows, X, classes)
            if not rows.shape and (warning := measurement_warning(classes, len(labels))):
                warnings.warn(warning, DataWarning, stacklevel=2)
            if masks:
                run = replace(run, folds=lambda count, seed: masks)
            if weights is not None:
                assert isinstance(spec, ClassifierSpec)
                run = replace(run, weights=torch.tensor(weights, device=run.device))
                if not spec.takes_weights and np.ptp(weights):
                    warnings.warn(spec.unused_weights(), DataWarning, stacklevel=2)
            parent = parent_of(self, run.device)
            model = build_classifier(spec, classes, parent and parent.model)
            # Borrowed layers go on seeing rows as they learned them.
            coder = parent.coder if parent else self._coder(rows, spec, model.coding)
            if parent and coder.record.features != self.n_features_in_:
                message = f"It takes {coder.record.features:,} features, and X has {self.n_features_in_:,}."
                raise Refused(message, field="start_from")
            if parent:
                self._is_strict = getattr(self.start_from, "_is_strict", False)
                if self._is_strict:
                    inputs.check_coding(rows, coder)
            if isinstance(spec, SVM) and coder.offset.any():
                gamma = 1 / (self.n_features_in_ * float(rows.x.var(dtype=np.float64)) or 1)
                spec = parse_model(inputs.with_numeric_gamma(spec.model_dump(), min(gamma, 1e12)))
                model = build_classifier(spec, classes, parent and parent.model)
            run = self._with_damage(run, coder) if hasattr(self, "damage") else run
            model.fit(coder.encode(rows.x, run), torch.from_numpy(labels).to(run.device), run)
            if isinstance(spec, SVM) and kept is not None:  # Its support vectors are numbered as in X.
                model.support, model.row_weights = kept[model.support], given
            return self._finish(
                Trained(spec=spec, model=model, coder=coder, rows=len(labels), classes=classes), run
            )

    def predict(self, X: Any, **options: Any) -> Array:
        """One of `classes_` for each row."""
        with self._answering(options) as (trained, log):
            labels: Array = self.classes_[trained.predict(self._rows(X, log)[0].known_values, self._run)]
            return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows X whose label is predicted. As in `fit`, tensors may lie on a GPU."""
        return float(super().score(X, inputs.dense(y), sample_weight=inputs.dense(sample_weight)))

    @offered("scores")
    def decision_function(self, X: Any, **options: Any) -> Array:
        """(rows, classes) scores; for two classes (rows,), positive for the second, as in scikit-learn."""
        with self._answering(options) as (trained, log):
            scores = trained.answer(self._rows(X, log)[0].known_values, self._run).scores
            if scores is None:
                raise Refused(f"{type(self).__name__} gives scores for two classes only. Use `predict`.")
            return scores

    @offered("gives_probabilities")
    def predict_proba(self, X: Any, **options: Any) -> Array:
        """(rows, classes), in the order of `classes_`."""
        with self._answering(options) as (trained, log):
            probabilities = trained.answer(self._rows(X, log)[0].known_values, self._run).probabilities
            assert probabilities is not None
            return probabilities

    @property
    def threshold_(self) -> float:
        """For two classes: the score above which `predict` gives the second. A job may have chosen it."""
        return self._fitted().threshold or 0.0

    def _class_weight(self, classes: list[Any]) -> dict[str, Any]:
        """A spec names classes by their text, in which 1 and 1.0 would differ."""
        if not isinstance(weights := vars(self).get("class_weight"), dict):
            return {}
        spelt = {label: label for label in classes}
        return {"class_weight": {str(spelt.get(label, label)): float(w) for label, w in weights.items()}}

    def _adopt(self, trained: Trained, device: torch.device) -> None:
        super()._adopt(trained, device)
        self.classes_ = np.array(trained.classes)


def _checked_weights(given: Any, count: int) -> Array:
    weights = np.asarray(inputs.dense(given), np.float64)
    weights = np.full(count, weights) if not weights.ndim else weights
    if weights.shape != (count,):
        raise Refused(f"Its shape is {weights.shape}, and X has {count:,} rows.", field="sample_weight")
    if not ((weights >= 0) & (weights <= MOST_WEIGHT)).all():
        raise Refused(f"Each weight must be a number from 0 to {MOST_WEIGHT:g}.", field="sample_weight")
    if not weights.any():
        raise Refused("Every weight is zero, so there is no row to learn.", field="sample_weight")
    return weights


def _checked_folds(given: Any, count: int) -> Folds:
    try:
        folds = Folds.of([(np.asarray(train), np.asarray(held)) for train, held in given], count)
    except (IndexError, TypeError, ValueError):
        message = "Give pairs of training and held-out row numbers, as a splitter's `split` does."
        raise Refused(message, field="folds") from None
    if not folds.holds.any() or (folds.trains & folds.holds).any():
        raise Refused("Each fold must hold out some rows that it does not train on.", field="folds")
    return folds
