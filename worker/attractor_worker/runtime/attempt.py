"""One attempt at a job: run the experiment, make its files durable, and only then name them."""

import logging
import platform
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import torch
from redis import RedisError

from attractor.plan import plan
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.records.result import Result
from attractor.records.table import FIRST_ROWS
from attractor.records.worker import Worker
from attractor.specs.base import JobSpec
from attractor.specs.parse import parse_stored
from attractor.store import Store, bundle, usage
from attractor.store.blobs import Blobs
from attractor.store.jobs import Claim
from attractor_models.model_files import save_model
from attractor_models.run import Run
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context, forget_models
from attractor_worker.experiments.output import Output
from attractor_worker.runtime import memory
from attractor_worker.runtime.checkpoints import StoredCheckpoints
from attractor_worker.runtime.failures import explain, is_gpu_full
from attractor_worker.runtime.lease import GaveWay, Lease, Stopped
from attractor_worker.runtime.upload_check import check_uploads

log = logging.getLogger(__name__)

_BRIEF = 0.2  # A job of fewer seconds than this frees too little memory to be worth returning to the system.
_FRESH = 2.0  # An upload of fewer seconds than this was hashed a moment ago, and needs no second check.
_SECOND_WRITER = ThreadPoolExecutor(1)
Entries = list[DatasetRecord | ModelRecord]


class Attempt:
    def __init__(self, store: Store, claim: Claim, worker: Worker):
        self._store, self._claim = store.seen_by(claim.owner), claim
        self._lane, self._device = worker.lane, torch.device(worker.device)
        self._lease = Lease(store.jobs, claim)
        self._checkpoints = StoredCheckpoints(store, claim, self._lease)
        self._written: list[str] = []
        self._sizes: dict[str, int] = {}

    @cached_property
    def _blobs(self) -> Blobs:
        return self._store.blobs

    def run(self) -> None:
        claim, start = self._claim, time.monotonic()
        log.info("job=%s attempt=%d started", claim.id, claim.attempt)
        with self._lease:
            try:
                outcome = "succeeded" if self._patiently(self._work) else "stopped"
            except GaveWay:
                outcome = (
                    "gave way" if self._patiently(lambda: self._store.jobs.give_way(claim)) else "stopped"
                )
            except Stopped:
                outcome = "stopped"
            except Exception as error:
                outcome = self._give_up(error)
        log.info("job=%s attempt=%d %s", claim.id, claim.attempt, outcome)
        self._tidy(outcome)
        if time.monotonic() - start > _BRIEF:
            memory.free_heap()

    def _give_up(self, error: Exception) -> str:
        claim, jobs = self._claim, self._store.jobs
        if is_gpu_full(error):
            forget_models()
            if self._patiently(lambda: jobs.move_to_cpu(claim)):
                return "moved to the cpu lane"
        problem = explain(error)
        log.warning("job=%s %s", claim.id, problem.detail, exc_info=problem.status == 500)
        return "failed" if self._patiently(lambda: jobs.fail(claim, problem)) else "stopped"

    def _patiently[T](self, step: Callable[[], T]) -> T:
        """A Redis outage is no fault of the job: wait, and take the step again."""
        while True:
            try:
                return step()
            except RedisError as error:
                log.warning("job=%s waits for Redis: %s", self._claim.id, error)
                time.sleep(0.5)

    def _work(self) -> bool:
        claim, start = self._claim, time.perf_counter()
        spec = parse_stored(claim.spec)
        if claim.attempt == 1 and spec.kind != "sweep":  # The jobs before it may have used up a quota.
            usage.require_room(self._store)
        if torch.get_num_threads() != claim.threads:
            torch.set_num_threads(claim.threads)
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
        run = Run(
            seed=spec.seed,
            device=self._device,
            on_progress=self._lease.progress,
            checkpoints=self._checkpoints,
        )
        lookup = self._store.lookup(dict(claim.pinned))
        # The job may have been accepted before any worker was alive to compare its size with.
        if self._lane != "quick" and spec.kind != "sweep":
            self._store.workers.check_room([(self._lane, plan(spec, lookup).footprint)])
        if self._lane != "quick" and not lookup.has_model and forget_models():
            memory.free_heap()
        context = Context(
            run=run, settings=self._store.settings, lookup=lookup, service=self._store, job=claim.id
        )
        if claim.age > _FRESH:
            check_uploads(getattr(spec, "uploads", {}), context)
        output = dispatch.run(spec, context)
        run.progress(1, "saving")
        with context.timed("save"):
            key, made = self._patiently(lambda: self._save(spec, output))
        context.timings["total"] = time.perf_counter() - start
        result = self._result(output, context, made)
        return self._patiently(lambda: self._store.jobs.succeed(claim, result, key, made, self._sizes))

    def _save(self, spec: JobSpec, output: Output) -> tuple[str | None, Entries]:
        """The result's bundle and the model are written at once, so that they wait for the disk together."""
        if not (output.model or output.dataset):
            return self._save_bundle(output), []
        saving_bundle = _SECOND_WRITER.submit(self._save_bundle, output)
        try:
            made = self._save_entries(spec, output)
        finally:
            wait([saving_bundle])
        return saving_bundle.result(), made

    def _save_bundle(self, output: Output) -> str | None:
        long_tables = {name: table for name, table in output.tables.items() if len(table.rows) > FIRST_ROWS}
        if not (output.arrays or long_tables or output.figures or output.files):
            return None
        key = f"results/{self._claim.id}.{self._claim.attempt}.zip"
        with self._blobs.write(key) as path:
            bundle.write(path, output.arrays, long_tables, output.figures, output.files)
            self._sizes[key] = path.stat().st_size
        self._written.append(key)
        return key

    def _save_entries(self, spec: JobSpec, output: Output) -> Entries:
        """The experiment itself writes a data set's file, with its record."""
        claim = self._claim
        origin: dict[str, Any] = {"job": claim.id, "created": datetime.now(UTC)}
        made: Entries = []
        if output.dataset:
            made.append(output.dataset)
            self._sizes[output.dataset.key] = self._blobs.path(output.dataset.key).stat().st_size
        if trained := output.model:
            history: dict[str, Any] = {"trained_by": claim.spec, "metrics": output.metrics}
            if claim.kind == "import" and trained.record:  # An uploaded model keeps its own history.
                history = trained.record.model_dump(include={"name", "trained_by", "metrics"})
            # A new version of a memory keeps the spec that first trained it.
            elif trained.record and claim.kind == "apply":
                history["trained_by"] = trained.record.trained_by
                # Another user's name could displace an unrelated model of this user's.
                if trained.record.account == claim.owner.account:
                    history["name"] = trained.record.name
            if spec.name:
                history["name"] = spec.name
            model_id = f"model_{claim.id.removeprefix('job_')}_{claim.attempt}"
            record = trained.describe(model_id, **history, **origin)
            record.owner, record.account = claim.owner.name, claim.owner.account
            with self._blobs.write(record.key) as path:
                save_model(trained, path, record)
                self._sizes[record.key] = path.stat().st_size
            self._written.append(record.key)
            made.append(record)
        return made

    def _result(self, output: Output, context: Context, made: Entries) -> Result:
        device = torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else "cpu"
        return Result(
            summary=output.summary,
            metrics=output.metrics,
            intervals=output.intervals,
            baselines=output.baselines,
            basis=output.basis,
            diagnosis=output.diagnosis,
            warnings=output.warnings,
            notes=output.warnings + output.notes,
            tables={name: table.head(FIRST_ROWS) for name, table in output.tables.items()},
            figures={name: figure.title for name, figure in output.figures.items()},
            arrays=list(output.arrays),
            files=list(output.files),
            model=next((record.id for record in made if isinstance(record, ModelRecord)), None),
            dataset=output.dataset.id if output.dataset else None,
            timings={stage: round(seconds, 6) for stage, seconds in context.timings.items()},
            provenance={
                "data": context.data_hash,
                "device": device,
                "threads": self._claim.threads,
                "resumed": self._checkpoints.resumed,
                "versions": _versions(),
            },
        )

    def _tidy(self, outcome: str) -> None:
        """Removes the files that are no longer needed. The janitor finds any that this misses."""
        if self._written and outcome != "succeeded" and not (outcome == "stopped" and self._may_be_named()):
            for key in self._written:
                self._blobs.delete(key)
        spec = self._claim.spec
        has_scratch = (spec.get("uploads") and not spec.get("keep_upload")) or self._checkpoints.may_exist
        if has_scratch and self._store.jobs.field(self._claim.id, "finished"):
            self._blobs.clear(f"scratch/{self._claim.id}")
        if self._device.type == "cuda":
            memory.free_gpu()

    def _may_be_named(self) -> bool:
        """Whether the job's record may refer to this attempt's files, which must then not be removed.

        If Redis lost records, this attempt may have the same number as the one that finished the job.
        """
        ((known, finisher),) = self._store.jobs.fields([self._claim.id], "id", "finisher")
        return not known or finisher == str(self._claim.attempt)


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("attractor", "torch", "numpy", "numba")}
    return libraries | {"python": platform.python_version()}
