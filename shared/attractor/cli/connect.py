from attractor.client import Client
from attractor.home import running
from attractor.settings import Settings
from attractor.stack.local import local


def connect() -> Client:
    """The configured service, or the one running in the home, or one started for as long as it is needed."""
    return Client() if Settings().url else local()


def is_lasting() -> bool:
    """Whether there is a service that this command need not start."""
    settings = Settings()
    return bool(settings.url or running(settings.home))
