"""Estimates the work of a spec, or refuses it. There is one module for each kind of job."""

from collections.abc import Callable
from typing import Any

from attractor.plan import apply, bound, capacity, classify, imports, recall, represent
from attractor.plan.lookup import Lookup
from attractor.plan.work import Work
from attractor.specs.base import JobSpec

_PLANS: dict[str, Callable[[Any, Lookup], Work]] = {
    "recall": recall.plan,
    "classify": classify.plan,
    "represent": represent.plan,
    "capacity": capacity.plan,
    "bound": bound.plan,
    "apply": apply.plan,
    "import": imports.plan,
}


def plan(spec: JobSpec, lookup: Lookup) -> Work:
    """Plan one job. A sweep is planned child by child."""
    work = _PLANS[spec.kind](spec, lookup)
    work.check()
    return work
