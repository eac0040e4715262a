from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from attractor import lecture as lectures
from attractor.cli.connect import connect
from attractor.cli.show import Json, follow, print_json, say
from attractor.client.job import Job
from attractor.errors import InvalidInput
from attractor.lecture import page
from attractor.lecture.steps import ROWS


def lecture(
    *,
    data: Annotated[str, Parameter(help="digits (8x8, no download), mnist, or your own images.")] = "digits",
    rows: Annotated[int, Parameter(help="The most rows that a model trains on.")] = ROWS,
    seed: Annotated[int, Parameter(help="The same seed gives the same measurements.")] = 0,
    out: Annotated[Path, Parameter(help="The page to write.")] = Path("lecture.html"),
    json: Json = False,
) -> None:
    if out.is_dir():
        raise InvalidInput(f"{out} is a folder. Name a file, such as {out / 'lecture.html'}.", field="out")
    out.parent.mkdir(parents=True, exist_ok=True)

    def tell(job: Job) -> None:
        follow(job, cancel=False)
        if not json:
            say(f"{str(job.name).rpartition(': ')[2]}: {job.sentence or job.status}")

    with connect() as lab:
        given = lectures.run(lab, lectures.Course(lab.datasets.get(data), rows, seed), tell)
        out.write_text(page.write(given), "utf-8")
    if json:
        print_json(given.jobs)
    else:
        say(f"\n{len(given.jobs)} steps took {given.seconds:.0f} s. The lecture is in {out}.", "bold")
    for job in given.jobs.values():
        job.check()
