"""The pages. They are rendered here; their scripts change things through the same API as any client."""

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from attractor_api.web import catalogue, comparison, experiment, jobs, playground, report, sign_in
from attractor_api.web.render import error_page


def install(app: FastAPI) -> None:
    """Adds the pages and their static files."""
    app.include_router(report.router)
    for pages in (sign_in, jobs, comparison, experiment, catalogue, playground):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", _Fresh(packages=[(__name__, "static"), ("attractor.display", "static")]))
    unroutable = app.router.default

    async def lost(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not scope["path"].startswith("/v1/"):
            request = Request(scope)
            if "text/html" in request.headers.get("accept", ""):
                return await error_page(404, "There is no page at this address.")(scope, receive, send)
        return await unroutable(scope, receive, send)

    app.router.default = lost


class _Fresh(StaticFiles):
    """A browser asks whether its copy is current, so an upgrade never mixes old scripts with new pages."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response
