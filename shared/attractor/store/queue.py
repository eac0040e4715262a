"""The Celery side. A message only wakes a worker: it may be lost or repeated, and queue.lua decides."""

import logging
import os
from functools import cached_property
from typing import Any
from urllib.parse import quote

from celery import Celery

from attractor.settings import Settings
from attractor.store.connection import PREFIX, url_options

TASK = "attractor.run"

# The options of the URL that Celery's own connections can take too.
_SOCKET_OPTIONS = (
    "socket_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "health_check_interval",
    "retry_on_timeout",
    "client_name",
)

log = logging.getLogger(__name__)


def queue_name(lane: str) -> str:
    return f"{PREFIX}messages:{lane}"


def celery_app(settings: Settings) -> Any:
    # Celery lets its variables overrule all that is set here, and any that exist belong to another project.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        os.environ.pop(name, None)
    options = url_options(settings)
    sockets = {"socket_timeout": 5, "health_check_interval": 5}
    sockets |= {name: options[name] for name in _SOCKET_OPTIONS if name in options}
    app = Celery("attractor", broker=_broker_url(options), fixups=[])
    app.conf.update(
        accept_content=["json"],
        task_acks_late=False,
        task_ignore_result=True,
        task_publish_retry=False,
        # With ack emulation, a worker that holds a message when Redis restarts exits for good.
        broker_transport_options={"ack_emulation": False, **sockets},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_proc_alive_timeout=120,
    )
    if settings.shared_redis().lower().startswith("rediss://"):
        tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
        app.conf.broker_use_ssl = {"ssl_cert_reqs": "required"} | tls
    return app


def _broker_url(options: dict[str, Any]) -> str:
    """The same server, user and database, as Celery spells them. It misreads redis-py's options."""
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    login, database = f"{user}:{password}@" if user or password else "", options.get("db", 0)
    if "path" in options:
        return f"redis+socket://{login}{quote(options['path'])}?virtual_host={database}"
    host = options.get("host", "localhost")
    return f"redis://{login}{f'[{host}]' if ':' in host else host}:{options.get('port', 6379)}/{database}"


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
