from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field
from redis import RedisError
from starlette.exceptions import HTTPException

from attractor.records.base import Page
from attractor.records.job import JobRecord, Status
from attractor.specs.base import Name, Spec
from attractor.specs.imports import Reading
from attractor.specs.parse import PublicSpec
from attractor.store import janitor, kept_uploads
from attractor.store.admit import admit
from attractor_api.routes.examples import EXAMPLES
from attractor_api.routes.shared import (
    Cursor,
    IdempotencyKey,
    JobId,
    Limit,
    Owner,
    Prefer,
    Shared,
    TheJob,
    TheStore,
    accepted,
    awaited,
    is_still_admitted,
)

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.post("", status_code=202, response_model=JobRecord)
async def submit_job(
    spec: Annotated[PublicSpec, Body(discriminator="kind", openapi_examples=EXAMPLES)],
    request: Request,
    store: TheStore,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Submit a job. Once the answer is 202, the job is on disk and will reach a final status."""
    job_id = await run_in_threadpool(admit, store, spec, key=idempotency_key)
    return await accepted(request, job_id, prefer)


@router.get("")
def list_jobs(
    store: TheStore,
    status: Status | None = None,
    kind: str | None = None,
    parent: Annotated[str | None, Query(description="List this sweep's children, hidden otherwise.")] = None,
    name: Annotated[
        str | None, Query(description="Only your jobs of exactly this name, or `owner/name`.")
    ] = None,
    owner: Owner = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[JobRecord]:
    """List your own jobs and the shared ones. The administrator sees everyone's."""
    return store.jobs.page(
        status=status, kind=kind, parent=parent, name=name, owner=owner, cursor=cursor, limit=limit
    )


@router.get("/{job_id}")
async def get_job(job_id: JobId, request: Request, prefer: Prefer = None) -> JobRecord:
    return await awaited(request, job_id, prefer)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: JobId, store: TheStore) -> JobRecord:
    """Cancel a job, or a sweep with its children. A job that has already ended stays as it is."""
    return janitor.cancel_job(store, job_id)


@router.patch("/{job_id}")
def share_job(job_id: JobId, shared: Shared, store: TheStore) -> JobRecord:
    """Share a job's spec and result, and a sweep's children. A saved model must be shared separately."""
    return store.jobs.share(job_id, shared)


class Rereading(Spec):
    name: Name | None = Field(None, description="By default, the name that the set was given before.")
    read: Reading = Field(default_factory=Reading, description="These replace all the earlier options.")


@router.post("/{job_id}/reread", status_code=202, response_model=JobRecord)
async def read_again(
    job: TheJob, choices: Rereading, request: Request, store: TheStore, prefer: Prefer = None
) -> Response:
    """Read the files of an import with `keep_upload` again. The answer is a new import job."""
    job_id = await run_in_threadpool(kept_uploads.read_again, store, job, choices.name, choices.read)
    return await accepted(request, job_id, prefer)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: JobId, store: TheStore) -> None:
    """Removes a finished job and its files. Its saved model stays."""
    janitor.delete_job(store, job_id)


def _last_seen(job: TheJob, store: TheStore, last_event_id: Annotated[int, Header(ge=0)] = 0) -> int:
    """Runs before the stream, whose status is always 200. A 204 tells a browser not to reconnect."""
    if job.done and last_event_id >= int(store.jobs.field(job.id, "event") or 0):
        raise HTTPException(204)
    return last_event_id


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(
    job_id: JobId, seen: Annotated[int, Depends(_last_seen)], request: Request, store: TheStore
) -> AsyncIterator[ServerSentEvent]:
    """Stream each change of status or progress until the job ends. The last 100 can be replayed."""
    with request.app.state.changes.waiter(job_id, progress=True) as waiter:
        while True:
            try:
                if not await is_still_admitted(request):
                    return
                events = await run_in_threadpool(store.jobs.events, job_id)
            except RedisError:
                return  # The client comes back with Last-Event-ID.
            for event in events:
                if event.id > seen:
                    seen = event.id
                    yield ServerSentEvent(data=event, id=str(event.id))
            if not events or events[-1].done:
                return
            await waiter.pause()
