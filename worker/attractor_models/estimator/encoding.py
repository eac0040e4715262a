"""The methods of an encoder, and of one that is also a distribution."""

from numbers import Integral
from typing import Any, Self

import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array

from attractor_models.calls import Refused, guarded, seed_of
from attractor_models.estimator import inputs
from attractor_models.estimator.base import Estimator, offered
from attractor_models.registry import build
from attractor_models.run import Array, Run
from attractor_models.trained import Trained


class Encoding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a code for the rows X."""
        with self._fitting():
            rows, spec = self._training_rows(X), self._spec()
            run, model = self._start(spec, rows, X, []), build(spec)
            coder = self._coder(rows, spec, model.coding)
            model.learn(coder.encode(rows.x, run), run)
            return self._finish(Trained(spec=spec, model=model, coder=coder, rows=len(rows.x)), run)

    def transform(self, X: Any, **options: Any) -> Array:
        """The float32 code of each row."""
        with self._answering(options) as (trained, log):
            return trained.encode(self._rows(X, log)[0].known_values, self._run)

    def inverse_transform(self, X: Any) -> Array:
        """The row that each code stands for, in the units of the training rows."""
        with self._answering({}) as (trained, _):
            return self._in_own_units(trained.decode(check_array(inputs.dense(X), input_name="X"), self._run))

    def encode(self, X: Any, **options: Any) -> Array:
        """`transform`, under the SDK's name."""
        return self.transform(X, **options)

    def decode(self, X: Any) -> Array:
        """`inverse_transform`, under the SDK's name."""
        return self.inverse_transform(X)

    @offered("sample")
    def sample(self, count: int = 16, *, random_state: Any = None) -> Array:
        """Rows drawn from the model. They repeat at each call, unless `random_state` is another."""
        if not isinstance(count, Integral) or count < 1:
            raise Refused("It should be a whole number from 1.", field="count")
        with self._answering({}) as (trained, _):
            seed = self._run.seed if random_state is None else seed_of(random_state)
            return self._in_own_units(
                trained.model.sample(int(count), Run(seed=seed, device=self._run.device))
            )

    @offered("log_likelihoods")
    def score_samples(self, X: Any, **options: Any) -> Array:
        """ln p(row) in nats. The partition function is exact for a small model, and otherwise estimated."""
        with self._answering(options) as (trained, log):
            rows = trained.inputs_with_gaps(self._rows(X, log)[0].known_values, self._run)
            if hasattr(trained.model, "unseen_warning") and (warning := trained.model.unseen_warning(rows)):
                log.warn(warning)
            return trained.log_probabilities(rows, self._run)

    @offered("log_likelihoods")
    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, which a search maximises."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        with guarded():
            return self._fitted().code_size(self._run)

    def _in_own_units(self, coded: torch.Tensor) -> Array:
        coder = self._trained.coder
        return coder.as_written(coded) if self._trained.record else coder.in_own_units(coded)
