"""The lecture, from the SVM to the sigmoid network: run as ordinary jobs, and written as one page."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from attractor.client import Client
from attractor.client.job import Job
from attractor.errors import AttractorError
from attractor.lecture.steps import Course, Spec, first_steps, later_steps

__all__ = ["Course", "Lecture", "run"]


@dataclass(frozen=True)
class Lecture:
    """`specs` and `jobs` are by step. The specs are as submitted, without their defaults."""

    course: Course
    specs: dict[str, Spec]
    jobs: dict[str, Job]
    seconds: float


def run(lab: Client, course: Course, wait: Callable[[Job], object] = Job.wait) -> Lecture:
    """A step that fails does not stop the others. An interrupt or a refusal cancels those that are left."""
    start, specs, jobs = time.monotonic(), {}, {}

    def take(steps: dict[str, Spec]) -> None:
        specs.update(steps)
        for step, spec in steps.items():
            jobs[step] = lab.submit(spec)
        for step in steps:
            wait(jobs[step])

    try:
        take(first_steps(course))
        take(later_steps(course, jobs))
    except BaseException:
        with suppress(AttractorError):
            for job in reversed([job for job in jobs.values() if not job.done]):
                job.cancel()
        raise
    return Lecture(course, specs, jobs, time.monotonic() - start)
