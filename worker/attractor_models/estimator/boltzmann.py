"""What the RBM adds to an encoder and a memory: tables with their own kinds of unit, and `start_from`."""

import warnings
from typing import Any, Self

import numpy as np
import torch

from attractor.errors import DataWarning
from attractor.specs.base import Sizes
from attractor.specs.data import Data
from attractor.specs.rbm import RBM
from attractor_models.calls import CPU, Refused
from attractor_models.encoders.rbm.units import BIT, REAL
from attractor_models.estimator import inputs, tables
from attractor_models.estimator.encoding import Encoding
from attractor_models.estimator.parents import parent_of
from attractor_models.estimator.remembering import Remembering
from attractor_models.preprocessing.conform import Conversion
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.new_rows import read_rows
from attractor_models.preprocessing.sequences import are_sequences
from attractor_models.registry import build
from attractor_models.run import Array, Run
from attractor_models.trained import Trained, kept_patterns


class Boltzmann(Remembering, Encoding):
    _values: tables.Values | None = None  # Only a model that was fitted in this process has them.

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Learn the distribution of X: an array, a data frame, or a list of aligned sequences."""
        if self.damage is not None or options:
            return self.store(X, **options)
        with self._fitting():
            if done := self._fit_own_way(X, stores=False):
                return self._finish(*done)
        return Encoding.fit(self, X, y)

    def store(self, X: Any, *more: Any, **options: Any) -> Self:
        """Learn every one of the patterns X, with none held out, so as to recall them."""
        with self._fitting():
            if not (more or options) and (done := self._fit_own_way(X, stores=True)):
                return self._finish(*done)
        return super().store(X, *more, **options)

    def recall(self, cues: Any, **options: Any) -> Array:
        trained = self._fitted()
        if not _is_of_table(trained):
            return super().recall(cues, **options)
        record = trained.coder.record
        answer = super().recall(tables.by_sites(cues, record), **options)
        return tables.as_given(answer.reshape(-1, record.features), record, self._values)

    recall.__doc__ = Remembering.recall.__doc__

    def _fit_own_way(self, X: Any, *, stores: bool) -> tuple[Trained, Run] | None:
        """Fit a table, or go on from a parent. For any other rows it does nothing, and returns None."""
        spec, parent = self._spec(), parent_of(self, CPU)
        assert isinstance(spec, RBM)
        by_columns = spec.visible in ("auto", "categorical") and not (spec.grey or self.binarize or parent)
        table = (
            tables.training_table(X, all_categorical=spec.visible == "categorical") if by_columns else None
        )
        if not (table or parent):
            return None
        self.__dict__.pop("_trained", None)
        model, planned, self._values = build(spec), spec, None
        if parent:
            planned = spec.as_continued(parent.spec, Sizes(rows=parent.rows, features=parent.coder.width))
            coder, rows = parent.coder, self._rows_like(parent, X)
            self._values = getattr(self.start_from, "_values", None)
        else:
            assert table
            rows, coder = table[0], model.fit_coder(table[1], table[0].x, Data())
            if model.kinds is not None and not are_sequences(coder.record):
                self._values = tables.discrete_values(X, rows.x, coder.source[model.kinds.numpy() != REAL])
        if model.kinds is not None or (parent and _is_of_table(parent)):
            self.n_features_in_, self._is_strict = coder.record.features, False
            self.__dict__.pop("feature_names_in_", None)
            if coder.record.header:
                self.feature_names_in_ = np.array([each.name for each in coder.record.columns or ()], object)
        run = self._start(planned, rows, X, [])
        if parent:
            model.go_on_from(parent.on(run.device).model)
        coded, extras = coder.encode(rows.x, run), {}
        if stores:
            model.store(coded, self._with_damage(run, coder))
            extras = kept_patterns(model, coded)
        else:
            model.learn(model.with_gaps(coded, rows.x, coder), run)
        spec = spec.model_copy(update=model.settled_fields())
        return Trained(spec=spec, model=model, coder=coder, rows=len(coded), extras=extras), run

    def _rows_like(self, parent: Trained, X: Any) -> Examples:
        """Training rows, which the parent's weights must see as they learned them."""
        coder = parent.coder
        if _is_of_table(parent):
            rows, _ = read_rows(tables.by_sites(X, coder.record), coder, log := Log(like=coder.record))
            for warning in log.warnings:
                warnings.warn(warning, DataWarning, stacklevel=4)
            return rows
        rows = inputs.checked_rows(self, X, reset=True)
        if rows.x.shape[1] != coder.record.features:
            message = f"It takes {coder.record.features:,} features, and X has {rows.x.shape[1]:,}."
            raise Refused(message, field="start_from")
        self._is_strict = getattr(self.start_from, "_is_strict", False)
        if self._is_strict:
            inputs.check_coding(rows, coder)
        return rows

    def _rows(self, X: Any, log: Log, **options: Any) -> tuple[Examples, Conversion]:
        coder = self._trained.coder
        if not _is_of_table(self._trained):
            return super()._rows(X, log, **options)
        rows, conversion = read_rows(tables.by_sites(X, coder.record), coder, log)
        _warn_of_third_values(rows.x, self._trained, log)
        return rows, conversion

    def _in_own_units(self, coded: torch.Tensor) -> Array:
        if not _is_of_table(self._trained):
            return super()._in_own_units(coded)
        coder = self._trained.coder
        return tables.as_given(coder.as_written(coded), coder.record, self._values)


def _warn_of_third_values(x: Array, trained: Trained, log: Log) -> None:
    """A column of two numbers has a binary unit, which can stand for no other number."""
    coder = trained.coder
    if coder.binarize:
        return
    for at in np.flatnonzero(trained.model.kinds.cpu().numpy() == BIT):
        values, low, span = x[:, coder.source[at]].astype(np.float64), coder.low[at], coder.span[at]
        shares = (values - low).astype(np.float32) / np.float32(span)
        if len(strange := values[~(np.isin(shares, (0, 1)) | np.isnan(shares))]):
            name = coder.record.columns[coder.source[at]].name if coder.record.columns else str(at)
            log.warn(
                f"The column {name!r} has {strange[0]:g}, but its binary unit stands only for {low:g} or "
                f"{low + span:g}, so the answers for such rows are not to be trusted."
            )


def _is_of_table(trained: Trained) -> bool:
    return getattr(trained.model, "kinds", None) is not None
