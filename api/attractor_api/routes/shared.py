"""The parameters and the answer that routes have in common."""

import time
from typing import Annotated

from fastapi import Body, Depends, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from attractor.errors import Unauthorized
from attractor.records.job import JobRecord
from attractor.store import Store
from attractor.store.accounts import Account
from attractor_api.changes import LONGEST_WAIT, preferred_wait

_FIRST_LOOK = 0.02


async def _store(request: Request) -> Store:
    """The store as this user sees it, which the guard has prepared. A public route has none."""
    store: Store = request.state.store
    return store


async def _account(request: Request) -> Account:
    account: Account = request.state.account
    return account


async def administrator_only(request: Request) -> None:
    request.state.store.viewer.require_admin()


async def is_still_admitted(request: Request) -> bool:
    """A request that waits must not outlast its token or session."""
    return await request.app.state.identity.of(request) is not None


TheStore = Annotated[Store, Depends(_store)]
TheAccount = Annotated[Account, Depends(_account)]
Owner = Annotated[str | None, Query(description="Only what belongs to the user of this name.")]
Shared = Annotated[bool, Body(embed=True, description="Whether every user may see and use it.")]
JobId = Annotated[str, Path(description="The job's id.")]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$", description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=200)]
Prefer = Annotated[
    str | None,
    Header(description=f"`wait=N` waits up to N seconds, at most {LONGEST_WAIT}, for the job's end."),
]
IdempotencyKey = Annotated[
    str | None, Header(max_length=200, description="Submits with one key, within a day, make one job.")
]


def _job(job_id: JobId, store: TheStore) -> JobRecord:
    return store.jobs.get(job_id)


TheJob = Annotated[JobRecord, Depends(_job)]


async def awaited(request: Request, job_id: str, prefer: str | None, *, new: bool = False) -> JobRecord:
    """The job, once it has ended or the client's preferred wait is over."""
    # A proxy started its timeout at the request's last byte, so the time of admission counts too.
    deadline = min(time.monotonic() + preferred_wait(prefer), request.state.last_heard + LONGEST_WAIT)
    with request.app.state.changes.waiter(job_id) as waiter:
        if new and prefer:  # A read now would only take a core from the worker.
            await waiter.pause(min(_FIRST_LOOK, deadline - time.monotonic()))
        while True:
            job: JobRecord = await run_in_threadpool(request.state.store.jobs.get, job_id)
            if job.done or (left := deadline - time.monotonic()) <= 0:
                return job
            await waiter.pause(left)
            if not await is_still_admitted(request):
                raise Unauthorized("The token or session has just been ended.")


async def accepted(request: Request, job_id: str, prefer: str | None) -> Response:
    """Answers 202, with the new job and its address."""
    job = await awaited(request, job_id, prefer, new=True)
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/jobs/{job_id}"}, "application/json")
