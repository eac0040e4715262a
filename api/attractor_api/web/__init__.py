"""The pages. They are rendered here; their scripts change things through the same API as any client."""

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from attractor.errors import NotFound
from attractor_api.prefix import route_path
from attractor_api.web import (
    accounts,
    comparison,
    datasets,
    experiment,
    jobs,
    models,
    open_id,
    playground,
    report,
    sign_in,
    workers,
)
from attractor_api.web.render import VIEWER, error_page, viewer_of


def install(app: FastAPI) -> None:
    """Adds the pages and their static files."""
    app.include_router(report.router)
    for pages in (
        sign_in,
        open_id,
        accounts,
        jobs,
        comparison,
        experiment,
        datasets,
        models,
        workers,
        playground,
    ):
        app.include_router(pages.router, include_in_schema=False)
    app.include_router(playground.cues, include_in_schema=False)
    app.mount("/static", _Fresh(packages=[(__name__, "static"), ("attractor.display", "static")]))
    app.router.default = _lost


async def _lost(scope: Scope, receive: Receive, send: Send) -> None:
    """A browser gets a page, and any other client a problem."""
    path, accepted = route_path(scope), Headers(scope=scope).get("accept", "")
    if path.startswith("/v1/") or "text/html" not in accepted:
        raise NotFound(f"There is no route {path[:200]!r}. /docs lists them.")
    VIEWER.set(viewer_of(scope))
    await error_page(404, "There is no page at this address.")(scope, receive, send)


class _Fresh(StaticFiles):
    """A browser asks whether its copy is current, so an upgrade never mixes old scripts with new pages."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response
