from typing import TYPE_CHECKING

import attractor
from attractor.home import running
from attractor.plugins import describe
from attractor.records.plugin import PluginRecord
from attractor.settings import Settings
from attractor.stack.local import local

if TYPE_CHECKING:
    from attractor.client import Client


def connect() -> "Client":
    """The configured service, or the one running in the home, or one started for as long as it is needed."""
    return attractor.Client() if Settings().url else local()


def is_lasting() -> bool:
    """Whether there is a service that this command need not start."""
    settings = Settings()
    return bool(settings.url or running(settings.home))


def available_plugins(patience: float = 5) -> list[PluginRecord]:
    """The running service's plug-ins, or else those that one would start with."""
    if not is_lasting():
        return describe()
    with attractor.Client(patience=patience) as lab:
        return lab.plugins()
