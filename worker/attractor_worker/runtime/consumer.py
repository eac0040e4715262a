"""Celery's consumer, made to find Redis again as soon as it is back."""

import logging
from typing import Any

from celery.worker import consumer
from celery.worker.state import maybe_shutdown

log = logging.getLogger(__name__)


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def ensure_connected(self, connection: Any) -> Any:
        """Celery's own pauses grow to half a minute, and it has no setting for them."""
        causes = set()

        def note(error: Exception, _: float) -> None:
            if str(error) not in causes:
                causes.add(str(error))
                log.warning("Redis does not answer (%s). No job is taken until it does.", error)

        pauses = {"interval_start": 0.25, "interval_step": 0.25, "interval_max": 1}
        connection.ensure_connection(note, callback=maybe_shutdown, **pauses)
        self.first_connection_attempt = False
        return connection
