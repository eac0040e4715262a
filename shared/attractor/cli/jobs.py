import os
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from attractor.cli.connect import connect, is_lasting
from attractor.cli.show import Json, Out, Owner, err, follow, present, print_json, print_owned, say
from attractor.cli.spec_input import assign, read_spec
from attractor.display.words import title
from attractor.errors import InvalidInput
from attractor.records.job import JobRecord, Status

Detach = Annotated[bool, Parameter(help="Submit, print the job, and do not wait.")]
JobIds = Annotated[list[str], Parameter(help="Ids, or names, each of which means its newest job.")]
Set = Annotated[list[str] | None, Parameter(name="--set", json_list=False, help="Change a field: a.b=c.")]


def run(
    spec: Annotated[Path, Parameter(help="The file, or - for standard input.", allow_leading_hyphen=True)],
    /,
    *,
    changes: Set = None,
    detach: Detach = False,
    json: Json = False,
    out: Out = None,
) -> None:
    if bad := [change for change in changes or () if "=" not in change]:
        raise InvalidInput(f"Write --set FIELD=VALUE, such as --set data.rows=10, and not {bad[0]!r}.")
    pairs = [(field, text) for field, _, text in (change.partition("=") for change in changes or ())]
    submit(assign(read_spec(spec), pairs), detach=detach, json=json, out=out)


def submit(spec: dict[str, Any], *, detach: bool, json: bool, out: Path | None) -> None:
    if not (lasting := is_lasting()):  # Refuse a bad spec before paying for a start.
        from attractor.plugins import sources
        from attractor.specs.parse import parse

        try:
            parse(spec)
        except InvalidInput:
            if not sources():  # Otherwise only the service knows every model.
                raise
        if not out:  # This service will run one job and draw nothing, so warming up would only delay it.
            os.environ.setdefault("ATTRACTOR_WARM_UP", "false")
    with connect() as lab:
        job = lab.submit(spec, wait=0 if detach else 1)
        present(job if detach else follow(job), json=json, out=out)
        if detach and not lasting:
            err.print("The job is stored. It runs while a service does: start `attractor serve`.")


def jobs(
    *,
    status: Status | None = None,
    kind: Annotated[str | None, Parameter(help="Such as recall, sweep or import.")] = None,
    parent: Annotated[str | None, Parameter(help="List this sweep's children.")] = None,
    owner: Owner = None,
    limit: int = 20,
    json: Json = False,
) -> None:
    with connect() as lab:
        found = lab.jobs.list(status=status, kind=kind, parent=parent, owner=owner, limit=limit)
    if json:
        print_json(found)
        return
    if not found:
        say("There are no such jobs. `attractor demo` runs a few.")
        return
    rows = [[job.id, job.standing, f"{job.created.astimezone():%d %b %H:%M}", _account(job)] for job in found]
    print_owned(["id", "status", "created", "what"], rows, found)


def _account(job: JobRecord) -> str:
    """What it runs, and its progress or its reason for failing."""
    return title(job.spec) + (f": {job.sentence}" if job.sentence and not job.result else "")


def show(
    job_id: Annotated[str, Parameter(help="An id, or a name, which means its newest job.")],
    /,
    *,
    wait: Annotated[bool, Parameter(help="Wait for the job to end.")] = False,
    json: Json = False,
    out: Out = None,
) -> None:
    with connect() as lab:
        job = lab.jobs.get(job_id)
        present(follow(job, cancel=False) if wait else job, json=json, out=out)


def cancel(job_ids: JobIds, /, *, json: Json = False) -> None:
    with connect() as lab:
        for job in (lab.jobs.get(job_id).cancel() for job_id in job_ids):
            if json:
                print_json(job)
            else:
                say(f"{job.id} {job.status}")


def delete(job_ids: JobIds, /) -> None:
    with connect() as lab:
        for job in map(lab.jobs.get, job_ids):
            job.delete()
            say(f"{job.id} deleted")
