"""Loads matplotlib and the templates once the API is up, so that neither its start nor a user waits."""

import threading
from contextlib import suppress

from redis import RedisError

from attractor.loading import loading
from attractor.records.figure import Bars
from attractor.specs.parse import AnySpec
from attractor.specs.registry import plugins
from attractor_api import figures
from attractor_api.web.experiment import form_schema
from attractor_api.web.render import TEMPLATES

_DELAY = 0.7  # Seconds, in which a command that started the service submits its job.


def start() -> None:
    timer = threading.Timer(_DELAY, _load)
    timer.daemon = True
    timer.start()


def _load() -> None:
    with loading():
        for format in ("png", "svg"):
            figures.draw(Bars(title="", value_label="", labels=["a"], values=[1]), format)
        for name in TEMPLATES.list_templates():
            TEMPLATES.get_template(name)
        with suppress(RedisError):
            form_schema(AnySpec, plugins())
