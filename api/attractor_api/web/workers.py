from fastapi import Response

from attractor_api.routes.shared import TheStore
from attractor_api.web.render import page, pages

router = pages()


@router.get("/workers")
def worker_list(store: TheStore) -> Response:
    return page("workers.html", workers=store.live_workers(), counts=store.jobs.counts())
