"""attractor's SDK: `attractor.local()` or `attractor.Client()`, then `lab.run(spec)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from attractor.errors import (
    AttractorError,
    Conflict,
    DataWarning,
    Forbidden,
    InvalidInput,
    NotFound,
    OverQuota,
    QueueFull,
    TooLarge,
    Unauthorized,
    Unavailable,
)

if TYPE_CHECKING:
    from attractor.client import Client
    from attractor.client.job import Job, JobFailed
    from attractor.stack.local import local

# Imported on first use, so that the command line starts quickly.
_LAZY = {
    "Client": "attractor.client",
    "Job": "attractor.client.job",
    "JobFailed": "attractor.client.job",
    "local": "attractor.stack.local",
}

__all__ = [
    "AttractorError",
    "Client",
    "Conflict",
    "DataWarning",
    "Forbidden",
    "InvalidInput",
    "Job",
    "JobFailed",
    "NotFound",
    "OverQuota",
    "QueueFull",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "local",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'attractor' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
