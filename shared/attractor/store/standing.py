"""Where a queued job stands, and why it waits, from the counts of queue.lua."""

from collections import Counter

from attractor.records.job import JobRecord
from attractor.records.worker import Worker

PAUSED = "It is paused while another job has its turn, and will then go on."


def explain_waits(
    jobs: list[JobRecord], counts: list[tuple[int, int, int, str]], workers: list[Worker]
) -> None:
    slots = Counter[str](worker.lane for worker in workers if not worker.fault)
    for job, (own, others, busy, lane) in zip(jobs, counts, strict=True):
        job.position = 1 + own + others
        if not slots[lane]:
            job.waiting = job.progress.message = (
                f"No live worker takes the {lane} lane. The job will wait for one: "
                f"`attractor worker --lane {lane}` starts it."
            )
        elif busy + job.position > slots[lane]:
            job.waiting = (
                f"It is number {job.position:,} in the queue of the {lane} lane, {_behind(own, others)}."
            )


def _behind(own: int, others: int) -> str:
    if not (own or others):
        return "and starts when a running job ends or has had its turn"
    ahead = [
        f"{count:,} of {whose}"
        for count, whose in ((own, "its owner's jobs"), (others, "other users' jobs"))
        if count
    ]
    return f"behind {' and '.join(ahead)}"
