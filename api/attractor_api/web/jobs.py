from functools import partial
from typing import Literal, get_args

from fastapi import Response

from attractor.records.job import Status
from attractor.specs.parse import KINDS
from attractor_api.parts import Parts
from attractor_api.routes.shared import Cursor, TheJob, TheStore
from attractor_api.web import links, report
from attractor_api.web.models import bounds_on, uses_of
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
        job_title=links.job_title,
    )


@router.get("/jobs/{job_id}")
def job_page(job: TheJob, store: TheStore) -> Response:
    # A running sweep's figure changes under one name, so its address carries the progress.
    version = None if job.done else job.progress.fraction
    parts = report.contents(job, Parts(store, job), partial(_figure_address, job.id, version))
    model = store.models.find(job.result.model) if job.result and job.result.model else None
    used = job.inputs.get(f"model:{job.spec.get('model')}") if job.kind == "apply" else None
    return page(
        "job.html",
        title=links.job_title(job, links.find_job(store, job.parent)),
        sources=links.of_job(job, store),
        model=model,
        use=model and next(iter(uses_of(model).values()), None),
        playable=model and is_playable(model),
        bounds=bounds_on(model) if model else [],
        applied=store.models.find(used) if used else None,
        dataset=store.datasets.find(job.dataset_entry) if job.dataset_entry else None,
        served=True,
        **parts,
    )


def _figure_address(job_id: str, version: float | None, name: str, narrow: bool) -> str:
    return link(f"/v1/jobs/{job_id}/figures/{name}.svg", at=version, narrow="true" if narrow else None)
