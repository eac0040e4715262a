"""The Celery side. A message is only a job's id: it may be lost or repeated, and the record decides."""

import logging
from functools import cached_property
from typing import Any

from celery import Celery

from attractor.settings import Settings
from attractor.store.connection import PREFIX

TASK = "attractor.run"

log = logging.getLogger(__name__)


def queue_name(lane: str) -> str:
    return f"{PREFIX}messages:{lane}"


def celery_app(settings: Settings) -> Any:
    app = Celery("attractor", broker=settings.shared_redis().replace("unix://", "redis+socket://", 1))
    app.conf.update(
        accept_content=["json"],
        task_acks_late=False,
        task_ignore_result=True,
        task_publish_retry=False,
        # With ack emulation, a worker that holds a message when Redis restarts exits for good.
        broker_transport_options={"ack_emulation": False, "socket_timeout": 5, "health_check_interval": 5},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        # A forked child hangs on OpenMP and breaks CUDA.
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=120,
    )
    if settings.shared_redis().startswith("rediss://"):
        app.conf.broker_use_ssl = {"ssl_cert_reqs": "required"}
    return app


class Queue:
    def __init__(self, settings: Settings):
        self._settings = settings

    @cached_property
    def _app(self) -> Any:
        return celery_app(self._settings)

    def send(self, job_id: str, lane: str) -> None:
        try:
            self._app.send_task(TASK, (job_id,), queue=queue_name(lane), ignore_result=True, declare=[])
        except Exception as error:  # The job is recorded, and the reaper will send it again.
            log.warning("job=%s was not published: %s", job_id, error)
