"""The methods of a classifier."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from torch import Tensor

from attractor.specs.classifiers import SVM
from attractor.specs.parse import parse_model
from attractor_models.calls import Refused
from attractor_models.estimator import inputs
from attractor_models.estimator.base import Estimator, offered
from attractor_models.estimator.parents import parent_of
from attractor_models.run import Array
from attractor_models.trained import Trained, build_classifier


class Classifying(ClassifierMixin, Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the labels y, which may be numbers or text, of the rows X."""
        with self._fitting():
            rows = self._training_rows(X)
            self.classes_, labels = inputs.numbered_labels(self, y, len(rows.x))
            classes = self.classes_.tolist()
            spec = self._spec(**self._class_weight(classes))
            run = self._start(spec, rows, X, classes)
            parent = parent_of(self, run.device)
            model = build_classifier(spec, classes, parent)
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
                model = build_classifier(spec, classes, parent)
            run = self._with_damage(run, coder) if hasattr(self, "damage") else run
            model.fit(coder.encode(rows.x, run), torch.from_numpy(labels).to(run.device), run)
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

    @offered("pair_decisions", "class_scores", "probabilities", "scores")
    def decision_function(self, X: Any, **options: Any) -> Array:
        """(rows, classes) scores; for two classes (rows,), positive for the second, as in scikit-learn."""
        with self._answering(options) as (trained, log):
            model, run = trained.model, self._run
            rows = trained.inputs(self._rows(X, log)[0].known_values, run)
            if hasattr(model, "pair_decisions") and len(self.classes_) > 2:
                scores = np.full((len(rows), len(self.classes_)), -np.inf)
                learned = model.classes.cpu().numpy()
                scores[:, learned] = _votes(model.pair_decisions(rows, run).cpu().numpy(), len(learned))
            elif hasattr(model, "class_scores"):
                scores = self._for_every_class(model.class_scores(rows, run), -np.inf)
            elif hasattr(model, "probabilities"):
                scores = self._for_every_class(model.probabilities(rows, run), 0.0)
            elif len(self.classes_) == 2:
                return np.asarray(model.scores(rows, run).cpu().numpy())
            else:
                raise Refused(f"{type(self).__name__} gives scores for two classes only. Use `predict`.")
            return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @offered("probabilities")
    def predict_proba(self, X: Any, **options: Any) -> Array:
        """(rows, classes), in the order of `classes_`."""
        with self._answering(options) as (trained, log):
            rows = trained.inputs(self._rows(X, log)[0].known_values, self._run)
            return self._for_every_class(trained.model.probabilities(rows, self._run), 0.0)

    def _for_every_class(self, values: Tensor, absent: float) -> Array:
        """A saved model's last classes may have had no training rows."""
        missing = len(self.classes_) - values.shape[1]
        return np.pad(values.cpu().numpy(), ((0, 0), (0, missing)), constant_values=absent)

    def _class_weight(self, classes: list[Any]) -> dict[str, Any]:
        """A spec names classes by their text, in which 1 and 1.0 would differ."""
        if not isinstance(weights := vars(self).get("class_weight"), dict):
            return {}
        spelt = {label: label for label in classes}
        return {"class_weight": {str(spelt.get(label, label)): float(w) for label, w in weights.items()}}

    def _adopt(self, trained: Trained, device: torch.device) -> None:
        super()._adopt(trained, device)
        self.classes_ = np.array(trained.classes)


def _votes(decisions: Array, classes: int) -> Array:
    """(Q, pairs) to (Q, classes): each class's wins, plus under a third for the sum of its margins."""
    first, second = np.eye(classes)[list(np.triu_indices(classes, 1))]
    wins, margins = (decisions >= 0) @ first + (decisions < 0) @ second, decisions @ (first - second)
    return np.asarray(wins + margins / (3 * (np.abs(margins) + 1)))
