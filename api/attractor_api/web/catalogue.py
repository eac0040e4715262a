"""The pages of data sets, saved models and workers."""

from fastapi import Response

from attractor.compare import MAIN_METRICS
from attractor.display.words import model_name
from attractor_api.routes.shared import Cursor, TheStore
from attractor_api.web.playground import is_playable, model_title
from attractor_api.web.render import PAGE_SIZE, page, pages

router = pages()


@router.get("/models")
def model_list(store: TheStore, cursor: Cursor = None) -> Response:
    return page(
        "models.html",
        models=store.models.page(cursor, PAGE_SIZE),
        cursor=cursor,
        main_metrics=MAIN_METRICS,
        model_name=model_name,
        model_title=model_title,
        is_playable=is_playable,
    )


@router.get("/workers")
def worker_list(store: TheStore) -> Response:
    return page("workers.html", workers=store.workers.alive(), counts=store.jobs.counts())
