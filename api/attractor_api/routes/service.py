from collections.abc import Iterator

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from attractor.records.base import Page
from attractor.records.plugin import PluginRecord
from attractor.records.problem import Problem
from attractor.records.worker import Worker
from attractor.store import Store, plugins
from attractor.store.job_reader import LANES
from attractor.store.readiness import lack_of_room
from attractor_api.problems import respond
from attractor_api.routes.shared import TheStore, administrator_only

router = APIRouter(tags=["service"])


@router.get("/health", response_model=dict[str, str])
def health(request: Request) -> dict[str, str] | Response:
    """Answers 200 if a job would be accepted, and otherwise 503 with the cause. It needs no token."""
    store = request.app.state.store
    if lack := lack_of_room(store.redis, store.settings.max_unfinished):
        return respond(Problem.named("full", 503, lack))
    return {"status": "ok"}


@router.get("/v1/workers")
def list_workers(store: TheStore) -> Page[Worker]:
    """Every live process that takes jobs."""
    return Page(items=store.live_workers())


@router.get("/v1/plugins")
def list_plugins(store: TheStore) -> Page[PluginRecord]:
    """The workers' plug-ins, each with the fields of what it offers, or the reason why it did not load."""
    return Page(items=plugins.records(store.redis))


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[Depends(administrator_only)])
def metrics(store: TheStore) -> Response:
    """Metrics for Prometheus. They describe the whole service, whichever API process answers."""
    return Response(generate_latest(_Counts(store)), media_type=CONTENT_TYPE_LATEST)


class _Counts(Collector):
    def __init__(self, store: Store):
        self._store = store

    def collect(self) -> Iterator[Metric]:
        counts, alive = self._store.jobs.counts(), self._store.workers.alive()
        queued = GaugeMetricFamily("attractor_jobs_queued", "Jobs that wait for a worker.", labels=["lane"])
        workers = GaugeMetricFamily("attractor_workers", "Live processes that take jobs.", labels=["lane"])
        for lane in LANES:
            queued.add_metric([lane], counts["queued"][lane])
            workers.add_metric([lane], sum(worker.lane == lane and not worker.fault for worker in alive))
        ended = CounterMetricFamily(
            "attractor_jobs_ended", "Jobs that have ended.", labels=["kind", "status"]
        )
        for labels, count in sorted(counts["ended"].items()):
            ended.add_metric(labels.split(), int(count))
        yield from (queued, workers, ended)
        yield GaugeMetricFamily("attractor_jobs_running", "Jobs that hold a lease.", counts["running"])
        yield GaugeMetricFamily(
            "attractor_jobs_unfinished", "Jobs that fill the queue.", counts["unfinished"]
        )
        yield CounterMetricFamily("attractor_attempts_lost", "Leases that ran out.", counts["losses"])
