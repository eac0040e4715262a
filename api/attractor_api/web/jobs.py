from typing import Literal, get_args

from fastapi import Response

from attractor.records.job import Status
from attractor.specs.base import BoundSpec, variants
from attractor.specs.parse import KINDS
from attractor_api.parts import Parts
from attractor_api.routes.shared import Cursor, TheJob, TheStore
from attractor_api.web import report
from attractor_api.web.playground import is_playable
from attractor_api.web.render import PAGE_SIZE, link, page, pages

router = pages()


@router.get("/")
def job_list(
    store: TheStore,
    status: Status | Literal[""] = "",
    kind: str = "",
    parent: str = "",
    owner: str = "",
    cursor: Cursor = None,
) -> Response:
    found = store.jobs.page(
        status=status or None,
        kind=kind or None,
        parent=parent or None,
        owner=owner or None,
        cursor=cursor,
        limit=PAGE_SIZE,
    )
    return page(
        "jobs.html",
        jobs=found,
        filters={"status": status, "kind": kind, "parent": parent, "owner": owner},
        choices={"status": get_args(Status), "kind": [*KINDS, "import"]},
        sweep=store.jobs.get(parent) if parent else None,
        cursor=cursor,
    )


@router.get("/jobs/{job_id}")
def job_page(job: TheJob, store: TheStore) -> Response:
    # A running sweep's figure changes under one name, so its address carries the progress.
    version = None if job.done else job.progress.fraction
    parts = report.contents(
        job, Parts(store, job), lambda name: link(f"/v1/jobs/{job.id}/figures/{name}.svg", at=version)
    )
    model = store.models.find(job.result.model) if job.result and job.result.model else None
    bounds = [name for name, spec in variants(BoundSpec).items() if model and model.type in spec.model_types]
    playable = model and is_playable(model)
    return page("job.html", model=model, playable=playable, bounds=bounds, served=True, **parts)
