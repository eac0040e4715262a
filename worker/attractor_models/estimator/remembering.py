"""The methods of a memory."""

import copy
import math
import numbers
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from torch import Tensor

from attractor.arrays import as_list
from attractor.errors import DataWarning
from attractor.records.best import Best
from attractor.records.model import Association
from attractor.specs.imports import Reading
from attractor_models import identities, restoration, versions
from attractor_models.building import build_memory
from attractor_models.calls import Refused, guarded
from attractor_models.estimator import inputs
from attractor_models.estimator.base import Estimator
from attractor_models.memories import pair_warnings
from attractor_models.memories.stored_patterns import size_in_bytes
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.conform import Conversion
from attractor_models.preprocessing.examples import Log
from attractor_models.preprocessing.new_rows import marked, read_rows
from attractor_models.restoration import ranking, replay
from attractor_models.restoration.matcher import VERDICTS
from attractor_models.run import Array, Cues, Run
from attractor_models.trained import Trained, kept_patterns


class Remembering(Estimator):
    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """As `store`. A model that also encodes learns a code instead, unless it has `damage`."""
        if hasattr(self, "transform") and self.damage is None and not options:
            return super().fit(X, y)  # type: ignore[no-any-return]
        if options.get("targets") is None and math.prod(getattr(y, "shape", ())[1:]) > 1:
            message = "A memory ignores y. For each row to recall its row of y, use `fit(X, targets=y)`."
            warnings.warn(message, DataWarning, stacklevel=2)
        return self.store(X, **options)

    def store(self, X: Any, *, targets: Any = None, sequence: bool = False, ids: Any = None) -> Self:
        """Learn every one of the patterns X, with none held out, so as to recall them.

        targets: what each row is to recall, in place of itself.
        sequence: each row is to recall the next.
        ids: your own name for each row, which `search` gives and `forget` takes.
        """
        with self._fitting():
            rows, spec = self._training_rows(X), self._spec()
            if sequence and (targets is not None or len(rows.x) < 2):
                raise Refused("A sequence has at least 2 rows, and no `targets`.", field="sequence")
            association: Association = "sequence" if sequence else "auto" if targets is None else "pairs"
            run, model = self._start(spec, rows, X, []), build_memory(spec, association)
            coder = self._coder(rows, spec, model.coding, stores=True)
            patterns, extras = coder.encode(rows.x, run), identities.of_ids(ids, len(rows.x))
            target_coder, pairs, doubts = None, {}, []
            if targets is not None:
                if np.asarray(inputs.dense(targets)).dtype.kind in "US":
                    raise Refused(
                        "Targets are numbers. For text, give `ids` and use `search`.", field="targets"
                    )
                aside = clone(self)
                own = inputs.checked_rows(aside, _as_rows(targets), reset=True)
                identities.check_pairs(len(patterns), len(own.x))
                target_coder = inputs.fitted_coder(aside, own, spec, model.coding, True)
                pairs["targets"] = target_coder.encode(own.x, run)
                if not target_coder.binarize:
                    first = slice(pair_warnings.CHECKED_TARGETS)
                    held = target_coder.in_own_units(pairs["targets"][first])
                    doubts = pair_warnings.of_lost_digits(own.x[first], held)
            model.store(patterns, self._with_damage(run, coder), **pairs)
            trained = Trained(
                spec=spec,
                model=model,
                coder=coder,
                rows=len(patterns),
                extras=extras | kept_patterns(model, patterns),
                association=association,
                target_coder=target_coder,
            )
            for warning in doubts + pair_warnings.of_repeated_keys(model):
                warnings.warn(warning, DataWarning, stacklevel=2)
            return self._finish(trained, run)

    @property
    def memory_bytes_(self) -> int:
        """The size of the arrays that recall needs."""
        return size_in_bytes(self._fitted().model)

    def recall(
        self,
        cues: Any,
        *,
        unknown: Any = None,
        clamp: bool = True,
        restore: bool | None = None,
        **options: Any,
    ) -> Array:
        """What each cue becomes, in the patterns' own coding and in the shape of `cues`; or its target.

        unknown: a mask of the values to fill in, beside those that are NaN. For a loaded model's picture
            files, it may be a colour.
        clamp: where some values of a cue are unknown, hold the others.
        restore: first match each cue to a stored pattern, and leave a cue that is like none as it is. This
            is what the service does, and so the default of a loaded model.
        """
        is_loaded = bool(self._fitted().record)
        restore = is_loaded if restore is None else restore
        if is_loaded and not restore and options.get("frame") is None:
            options["frame"] = False
        with self._answering(_with_colour(options, unknown)) as (trained, log):
            coded, conversion, shape = self._cues(cues, unknown, trained, log, restore)
            run, coder = self._run.part("recall"), trained.answer_coder
            if restore:
                states = restoration.restore(trained, coded, log, run, clamp=clamp).after
            else:
                recall, _ = restoration.recall_alone(trained.model, coded, run.part("recall"), clamp=clamp)
                states = recall.states
            if trained.target_coder:
                is_one = shape in ((trained.coder.record.features,), trained.coder.record.shape)
                shape = (-1,) * (not is_one) + (coder.record.shape or (coder.record.features,))
            values = coder.as_written(states) if trained.record else coder.in_own_units(states)
            answer = trained.answer_conversion(conversion).undo(values)
            fits = shape and (trained.target_coder or math.prod(shape) == answer.size)
            return answer.reshape(shape) if shape and fits else answer

    def search(self, cues: Any, k: int = 10, *, unknown: Any = None, **options: Any) -> Best:
        """The scores, row numbers and ids of the k stored patterns that are most like each cue."""
        with self._answering(_with_colour(options, unknown)) as (trained, log):
            coded = self._cues(cues, unknown, trained, log)[0]
            for warning in ranking.of_empty_cues(trained, coded):
                log.warn(warning)
            return ranking.best_of(trained, ranking.rank(trained, coded, _count(k, "k"), self._run))

    def verdicts(self, cues: Any, *, unknown: Any = None, **options: Any) -> Array:
        """For each cue, `copy` if it is a damaged copy of a stored pattern, `similar`, or `none`."""
        with self._answering(_with_colour(options, unknown)) as (trained, log):
            versions.stored_patterns(trained)
            coded = self._cues(cues, unknown, trained, log)[0]
            matches = restoration.match(trained, coded, log, self._run)[1]
            assert matches
            return np.take(VERDICTS, matches.verdict.cpu().numpy())

    def replay(
        self,
        cues: Any = None,
        length: int | None = None,
        *,
        start: int = 0,
        unknown: Any = None,
        **options: Any,
    ) -> Array:
        """(cues, length, values): what follows each cue in a sequence, by default up to its end.

        Without cues it starts from the stored element `start`.
        """
        with self._answering(_with_colour(options, unknown)) as (trained, log):
            if trained.association != "sequence":
                raise Refused("This memory holds no sequence. Fit it with `sequence=True`.")
            coded, conversion = replay.cue_at(trained, start), None
            if cues is not None:
                coded, conversion, _ = self._cues(cues, unknown, trained, log)
            length = (
                replay.steps_left(trained, coded, self._run) if length is None else _count(length, "length")
            )
            frames, coder = trained.model.replay(coded, length, self._run.part("replay")), trained.coder
            return replay.as_given(
                frames, coder.as_written if trained.record else coder.in_own_units, conversion
            )

    def add(self, X: Any, *, targets: Any = None, ids: Any = None, **options: Any) -> Self:
        """A new memory, which also holds the rows X. This one stays as it is."""
        with self._answering(options) as (trained, log):
            rows = self._rows(self._batch(X, trained), log)[0]
            patterns = trained.coder.encode(rows.known_values, self._run)
            coded = None if targets is None else self._targets(targets, trained.answer_coder, len(patterns))
            known = identities.of_ids(ids, len(patterns))
            return self._become(versions.add(self._trained, patterns, coded, known, self._storing()))

    def forget(self, rows: Any) -> Self:
        """A new memory without these: row numbers, or ids as text. This one stays as it is."""
        with guarded():
            return self._become(versions.forget(self._fitted(), as_list(rows), self._storing()))

    def _storing(self) -> Run:
        if self._trained.record:
            return versions.as_first_stored(self._trained, self._run)
        return self._with_damage(self._run, self._trained.coder)

    def _become(self, version: versions.Version) -> Self:
        new, report = copy.copy(self), version.trained.model.report()
        new._trained, new._run = version.trained, self._run
        new.metrics_, new.notes_, new.curves_ = report.metrics, version.notes + report.notes, report.curves
        if version.trained.record:
            new.record_ = version.trained.record
        for warning in version.warnings:
            warnings.warn(warning, DataWarning, stacklevel=3)
        return new

    def _targets(self, targets: Any, coder: Coder, count: int) -> Tensor:
        log = Log(options=Reading(frame=False), like=coder.record)
        given = inputs.dense(targets)
        is_one = count == 1 and np.shape(given) in ((coder.record.features,), coder.record.shape)
        rows = read_rows(np.asarray(given)[None] if is_one else _as_rows(given), coder, log)[0]
        for warning in log.warnings:
            warnings.warn(f"In the targets: {warning}", DataWarning, stacklevel=3)
        return coder.encode(rows.known_values, self._run)

    def _batch(self, X: Any, trained: Trained) -> Any:
        """A single pattern gains an axis of rows. A loaded model's reader sees to that itself."""
        X = inputs.dense(X)
        if trained.record or hasattr(X, "columns"):
            return X
        X, pattern = np.asarray(X), trained.coder.record
        is_one = X.shape == (pattern.features,) or (X.shape == pattern.shape and len(X) > 1)
        return X[None] if is_one else X

    def _cues(
        self, cues: Any, unknown: Any, trained: Trained, log: Log, restore: bool | None = None
    ) -> tuple[Cues, Conversion, tuple[int, ...] | None]:
        """In the memory's coding, with what was done to them and the shape that they came in."""
        cues = inputs.dense(cues)
        cues = cues if trained.record or hasattr(cues, "columns") else np.asarray(cues)
        rows, conversion = self._rows(self._batch(cues, trained), log, cues=True)
        rows = marked(rows, None if isinstance(unknown, str) else unknown, conversion)
        run, aligns = self._run.part("recall"), bool(trained.record) if restore is None else restore
        if aligns or log.options.frame:
            conversion = restoration.frame_rows(trained, rows, conversion, log, run, aligns=aligns).conversion
        return restoration.cues_of(rows, trained.coder, log, run), conversion, getattr(cues, "shape", None)


def _with_colour(options: dict[str, Any], unknown: Any) -> dict[str, Any]:
    return options | {"unknown": unknown} if isinstance(unknown, str) else options


def _as_rows(targets: Any) -> Any:
    """A vector has one value for each row."""
    targets = inputs.dense(targets)
    is_vector = np.ndim(targets) == 1 and np.asarray(targets).dtype.kind in "biuf"
    return np.asarray(targets)[:, None] if is_vector else targets


def _count(given: Any, field: str) -> int:
    if not isinstance(given, numbers.Integral) or given < 1:
        raise Refused("It should be a whole number, at least 1.", field=field)
    return int(given)
