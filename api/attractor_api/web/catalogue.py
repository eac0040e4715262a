"""The pages of data sets, saved models and workers."""

from contextlib import suppress

from fastapi import Response

from attractor.errors import NotFound
from attractor.main_metric import MAIN_METRICS
from attractor.plan.builtin import BUILTIN
from attractor.specs.imports import Reading
from attractor_api.routes.shared import Cursor, Owner, TheStore
from attractor_api.web.experiment import form_schema
from attractor_api.web.playground import description, is_playable
from attractor_api.web.render import PAGE_SIZE, page, pages

router = pages()


@router.get("/data")
def dataset_list(store: TheStore, owner: Owner = None, cursor: Cursor = None) -> Response:
    added = store.datasets.page(cursor, PAGE_SIZE, owner)
    setup = {"schema": form_schema(Reading)}
    return page(
        "datasets.html",
        added=added,
        built_in=() if owner else BUILTIN.values(),
        owner=owner,
        cursor=cursor,
        setup=setup,
    )


@router.get("/data/{name:path}")
def dataset_page(name: str, store: TheStore) -> Response:
    """The preview is what the import job showed, for as long as that job is kept."""
    data, job = BUILTIN.get(name) or store.datasets.get(name), None
    with suppress(NotFound):
        job = store.jobs.get(data.job) if data.job else None
    return page("dataset.html", data=data, job=job, built_in=name in BUILTIN)


@router.get("/models")
def model_list(store: TheStore, owner: Owner = None, cursor: Cursor = None) -> Response:
    return page(
        "models.html",
        models=store.models.page(cursor, PAGE_SIZE, owner),
        owner=owner,
        cursor=cursor,
        main_metrics=MAIN_METRICS,
        description=description,
        is_playable=is_playable,
    )


@router.get("/workers")
def worker_list(store: TheStore) -> Response:
    return page("workers.html", workers=store.live_workers(), counts=store.jobs.counts())
