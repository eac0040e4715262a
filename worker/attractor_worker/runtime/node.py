"""A Celery worker for one lane. Its own process only wakes its children, which run the jobs."""

import logging
import os
import secrets
import socket
import sys
import warnings

import billiard.util
from celery import signals
from celery.exceptions import SecurityWarning
from kombu.entity import Queue
from redis import RedisError

from attractor import logs
from attractor.settings import Settings
from attractor.stack import lanes
from attractor.store import Store, requirements
from attractor.store.queue import TASK, celery_app, queue_name
from attractor_worker.runtime.slot import load_attempt, this_slot

log = logging.getLogger(__name__)

app = celery_app(Settings())


@app.task(name=TASK)  # type: ignore[untyped-decorator]
def run_jobs(_job_id: str) -> None:
    """Run the jobs that are due. The message's id is ignored, since another job may be ahead of that one."""
    this_slot().run()


signals.worker_process_init.connect(lambda **_: this_slot(), weak=False)
signals.setup_logging.connect(lambda **_: logs.configure(), weak=False)


def main(lane: str, gpu: int | None) -> None:
    settings = Settings()
    logs.configure()
    requirements.require(settings, wait=True)
    store = Store(settings)
    node = f"{lane}-{secrets.token_hex(3)}@{socket.gethostname()}"
    # Children learn who they are from their environment.
    os.environ.update(_ATTRACTOR_NODE=node, _ATTRACTOR_LANE=lane, _ATTRACTOR_GPU=str(gpu or 0))
    # A fork is safe while this process has run no OpenMP loop. CUDA and macOS's libraries never survive one.
    forks = lane != "gpu" and sys.platform == "linux"
    app.conf.worker_pool_start_method = "fork" if forks else "spawn"
    if forks and lane == "quick":
        load_attempt()  # Its slots then share one copy of torch, which loads while the API is starting.

    signals.worker_shutting_down.connect(lambda **_: _leave(store, node), weak=False)
    # That warning is about running pickled messages as root, and only JSON is accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # This one is about late acknowledgements, which are not used. Celery turns it on as it sets up logging.
    signals.worker_ready.connect(
        lambda **_: warnings.filterwarnings("ignore", r"\s*In Celery 5.1 we introduced"), weak=False
    )
    app.conf.worker_consumer = "attractor_worker.runtime.consumer:Consumer"
    app.conf.include = [__name__]
    # Messages go straight to the queue's list. Declaring it would write a key outside the service's prefix.
    app.conf.task_queues = [Queue(queue_name(lane), no_declare=True)]  # type: ignore[no-untyped-call]
    app.conf.worker_concurrency = lanes.slots(settings, lane)
    options = ["--without-mingle", "--without-gossip", "--without-heartbeat", "--loglevel=WARNING"]
    app.worker_main(["--quiet", "worker", "-Q", queue_name(lane), "-n", node, *options])


def _leave(store: Store, node: str) -> None:
    """Hand the running jobs back, and exit. Celery's own shutdown would only sit out two seconds of polls."""
    try:
        store.jobs.hand_back(node)
        for worker in store.workers.alive():
            if worker.node == node:
                store.workers.withdraw(worker.id)
    except RedisError as error:
        log.warning("Running jobs could not be handed back, and will wait for their leases: %s", error)
        return
    # Of all that billiard does at exit, only freeing its named semaphores (priority 0) outlasts the process.
    for (priority, _), finalize in list(billiard.util._finalizer_registry.items()):
        if priority == 0:
            finalize()
    os._exit(0)  # The tether ends the children.
