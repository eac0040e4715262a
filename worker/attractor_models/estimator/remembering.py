"""The methods of a memory."""

import math
from typing import Any, Self

import numpy as np

from attractor_models import restoration
from attractor_models.estimator import inputs
from attractor_models.estimator.base import Estimator
from attractor_models.preprocessing.new_rows import marked
from attractor_models.registry import build
from attractor_models.run import Array
from attractor_models.trained import Trained, kept_patterns


class Remembering(Estimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the patterns X. A model that also encodes learns a code instead, unless it has `damage`."""
        if hasattr(self, "transform") and self.damage is None:
            return super().fit(X, y)  # type: ignore[no-any-return]
        return self.store(X)

    def store(self, X: Any) -> Self:
        """Learn every one of the patterns X, with none held out, so as to recall them."""
        with self._fitting():
            rows, spec = self._training_rows(X), self._spec()
            run, model = self._start(spec, rows, X, []), build(spec)
            coder = self._coder(rows, spec, model.coding, stores=True)
            patterns = coder.encode(rows.x, run)
            model.store(patterns, self._with_damage(run, coder))
            extras = kept_patterns(model, patterns)
            return self._finish(
                Trained(spec=spec, model=model, coder=coder, rows=len(patterns), extras=extras), run
            )

    def recall(
        self,
        cues: Any,
        *,
        unknown: Any = None,
        clamp: bool = True,
        restore: bool | None = None,
        **options: Any,
    ) -> Array:
        """What each cue becomes, in the patterns' own coding and in the shape of `cues`.

        unknown: a mask of the values to fill in, beside those that are NaN. For a loaded model's picture
            files, it may be a colour.
        clamp: where some values of a cue are unknown, hold the others.
        restore: first match each cue to a stored pattern, and leave a cue that matches none as it is. This
            is what the service does, and so the default of a loaded model.
        """
        if isinstance(unknown, str):
            options, unknown = options | {"unknown": unknown}, None
        with self._answering(options) as (trained, log):
            cues = inputs.dense(cues)
            shape = getattr(cues, "shape", None)
            if not trained.record and not hasattr(cues, "columns"):
                cues = np.asarray(cues)
                shape, pattern = cues.shape, trained.coder.record
                is_one = shape == (pattern.features,) or (shape == pattern.shape and shape[0] > 1)
                cues = cues[None] if is_one else cues
            rows, conversion = self._rows(cues, log, cues=True)
            run, coder = self._run.part("recall"), trained.coder
            rows, restore = (
                marked(rows, unknown, conversion),
                bool(trained.record) if restore is None else restore,
            )
            if restore:
                conversion = restoration.frame_cues(trained, rows, conversion, log, run).conversion
            coded = restoration.cues_of(rows, coder, log, run)
            if restore:
                states = restoration.restore(trained, coded, log, run, clamp=clamp).after
            else:
                states = restoration.recall_alone(trained.model, coded, run.part("recall"), clamp=clamp)[
                    0
                ].states
            answer = conversion.undo(
                coder.as_written(states) if trained.record else coder.in_own_units(states)
            )
            return answer.reshape(shape) if shape and math.prod(shape) == answer.size else answer
