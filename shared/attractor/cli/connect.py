from contextlib import AbstractContextManager

from attractor.client import Client
from attractor.settings import Settings


def connect() -> AbstractContextManager[Client]:
    """The configured service, or the one running in the home, or one started for as long as it is needed."""
    if Settings().url:
        return Client()
    from attractor.stack.local import local

    return local()


def is_lasting() -> bool:
    """Whether there is a service that this command need not start."""
    settings = Settings()
    if settings.url:
        return True
    from attractor.stack.home import running

    return running(settings.home) is not None
