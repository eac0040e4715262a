"""What every estimator has: fitting, reading new rows, its weights and its file."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from attractor.errors import DataWarning
from attractor.specs.base import GPU_COST, ModelSpec, Sizes
from attractor.specs.damage import AnyDamage, Erase
from attractor.specs.parse import parse_model, refusal
from attractor.specs.registry import suits_gpu
from attractor_models.calls import CPU, Refused, chosen_device, guarded, seed_of
from attractor_models.estimator import inputs
from attractor_models.estimator.parameters import Parameters, functions_given, plain
from attractor_models.model_files import write_model
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.conform import Conversion
from attractor_models.preprocessing.damage import corrupter
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.framing.reframing import reframe
from attractor_models.preprocessing.new_rows import read_rows, reading_of
from attractor_models.preprocessing.units import note_gaps
from attractor_models.protocols import Coding
from attractor_models.registry import build, using
from attractor_models.run import Array, Corrupt, Cues, Run
from attractor_models.trained import Trained
from attractor_models.weights import weights_of

_DAMAGE: TypeAdapter[Any] = TypeAdapter(AnyDamage)


def offered(*methods: str) -> Callable[[Any], Any]:
    """For a method that exists only where the model has one of these, as scikit-learn's tools expect."""

    def has_one(estimator: "Estimator") -> bool:
        if estimator.__sklearn_is_fitted__():
            model = estimator.model_
        else:
            with using(functions_given(estimator)):
                model = build(estimator._spec())
        return any(getattr(model, method, None) for method in methods)

    return available_if(has_one)  # type: ignore[no-any-return]


@dataclass
class _Erasure:
    """The default damage. Few memories draw any, so it is prepared when it is first asked for."""

    coder: Coder
    device: torch.device

    @cached_property
    def _corrupt(self) -> Corrupt:
        return corrupter(Erase(), self.coder, self.device)

    def __call__(self, patterns: torch.Tensor, generator: torch.Generator) -> Cues:
        return self._corrupt(patterns, generator)


class Estimator(Parameters):
    """After `fit` it has `model_`, `spec_`, `weights_`, `metrics_`, `notes_` and `curves_`."""

    _trained: Trained
    _run: Run
    _is_strict = False  # Whether new rows must be binary already.

    @property
    def model_(self) -> Any:
        """The model itself, which takes tensors in its own coding."""
        return self._fitted().model

    @property
    def spec_(self) -> ModelSpec:
        return self._fitted().spec

    @property
    def weights_(self) -> dict[str, Array]:
        """As `weights()`. In `KNN`, a parameter has that name."""
        with guarded():
            return weights_of(self._fitted())

    def weights(self) -> dict[str, Array]:
        """Copies of the learned arrays, under the names that docs/library.md lists."""
        return self.weights_

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a safetensors file, which `load` and `lab.models.add` take."""
        with guarded():
            return write_model(self._fitted(), Path(path).expanduser(), getattr(self, "metrics_", {}))

    def __sklearn_is_fitted__(self) -> bool:
        return "_trained" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle opens on the CPU, so it needs no GPU."""
        state = dict(super().__getstate__())
        return state | {"_run": replace(self._run, device=CPU)} if "_run" in state else state

    def _spec(self, **instead: Any) -> ModelSpec:
        fields = self._fields() | instead
        if fields.get("start_from") is not None:
            fields["start_from"] = "another model"
        return parse_model(fields)

    def _fitted(self) -> Trained:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")
        return self._trained

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        with guarded(), using(functions_given(self)):
            yield

    def _training_rows(self, X: Any) -> Examples:
        """If the fit then fails, the estimator is unfitted rather than half new."""
        self.__dict__.pop("_trained", None)
        return inputs.checked_rows(self, X, reset=True)

    def _start(self, spec: ModelSpec, rows: Examples, X: Any, classes: list[Any]) -> Run:
        count, features = rows.x.shape
        sizes = Sizes(rows=count, features=features, shape=rows.shape, classes=[])
        sizes.classes.extend(classes)  # Unchecked: only a file needs labels of certain types.
        spec.check(sizes)
        # A model that only stores its rows works when it answers, so as many answers are reckoned with.
        cost = spec.training_cost(sizes) + count * spec.answer_cost(sizes)
        device = chosen_device(self.device, cost if cost > GPU_COST and suits_gpu(spec) else 0, X)
        return Run(seed=seed_of(self.random_state), device=device)

    def _coder(self, rows: Examples, spec: ModelSpec, coding: Coding, *, stores: bool = False) -> Coder:
        self._is_strict = coding != "real" and not getattr(self, "binarize", False)
        return inputs.fitted_coder(self, rows, spec, coding, stores)

    def _with_damage(self, run: Run, coder: Coder) -> Run:
        """For a model that stores patterns."""
        if self.damage is None:
            return replace(run, corrupt=_Erasure(coder, run.device))
        given = plain(self.damage)
        try:
            damage = _DAMAGE.validate_python(given)
        except ValidationError as error:
            raise refusal(error.errors(), given).within("damage") from None
        damage.check(Sizes(rows=coder.record.rows, features=coder.record.features, shape=coder.record.shape))
        return replace(run, corrupt=corrupter(damage, coder, run.device))

    def _finish(self, trained: Trained, run: Run) -> Self:
        report = trained.model.report()
        self.metrics_, self.notes_, self.curves_ = report.metrics, report.notes, report.curves
        if "iterations" in report.metrics:
            self.n_iter_ = report.metrics["iterations"]
        self._trained, self._run = trained, Run(seed=run.seed, device=run.device)
        for warning in report.warnings:
            warnings.warn(warning, DataWarning, stacklevel=3)
        return self

    def _adopt(self, trained: Trained, device: torch.device) -> None:
        """Become a model that was loaded from a file."""
        assert trained.record
        data = trained.record.data
        self._trained, self._run = trained, Run(device=device)
        self.record_, self.metrics_, self.n_features_in_ = (
            trained.record,
            trained.record.metrics,
            data.features,
        )
        if data.columns and data.header:
            self.feature_names_in_ = np.array([column.name for column in data.columns], object)

    @contextmanager
    def _answering(self, options: dict[str, Any]) -> Iterator[tuple[Trained, Log]]:
        """What is found to be wrong with the rows meanwhile becomes a warning."""
        trained = self._fitted().for_new_rows
        if options and not trained.record:
            raise TypeError(
                f"Only a model from `load` takes reading options, such as {next(iter(options))!r}."
            )
        with guarded():
            log = Log(options=reading_of(options), like=trained.coder.record)
            yield trained, log
        for warning in log.warnings:
            warnings.warn(warning, DataWarning, stacklevel=4)

    def _rows(self, X: Any, log: Log, *, cues: bool = False) -> tuple[Examples, Conversion]:
        """A loaded model reads rows as the service does. A fitted one takes only rows like its own."""
        coder, any_units = self._trained.coder, cues and self._trained.ignores_length
        if self._trained.record:
            rows, conversion = read_rows(X, coder, log, any_units=any_units)
            if not cues:
                reframe(rows, conversion, log, self._run)
                note_gaps(rows.known_values, coder, log)
            return rows, conversion
        rows = inputs.checked_rows(self, X, reset=False, gaps=cues)
        if rows.shape and coder.record.shape not in (None, rows.shape):
            raise Refused(f"The pictures in X are {rows.shape}, and the model learned {coder.record.shape}.")
        if self._is_strict:
            inputs.check_coding(rows, coder, zero_is_gap=cues)
        elif cues and coder.coding == "real" and not any_units:
            inputs.check_units(rows, self._trained, log)
        return rows, Conversion(coder.record, coder.record.dtype)
