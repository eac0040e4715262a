"""Templates to responses, and refusals to pages."""

import re
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from redis import RedisError
from starlette.types import Receive, Scope, Send

from attractor.display.markup import templates
from attractor.errors import AttractorError
from attractor.records.problem import Problem
from attractor.store.viewer import Viewer
from attractor_api.web.links import versions

PAGE_SIZE = 50

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}
_LINK_FROM_ROOT = re.compile(rb'\s(?:href|src|srcset|action)="(?=/)')


def link(path: str, **query: Any) -> str:
    """An address with those of the parameters that are set."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{given}" if given else path


def viewer_of(scope: Scope) -> Viewer | None:
    account = scope["state"]["account"]
    return account.viewer if account else None


VIEWER: ContextVar[Viewer | None] = ContextVar("viewer", default=None)  # Whom the page is for.
TEMPLATES = templates(__package__)
TEMPLATES.globals["viewer"] = VIEWER.get
TEMPLATES.globals["link"] = link
TEMPLATES.filters["versions"] = versions
TEMPLATES.filters["segment"] = lambda name: quote(name, safe="")


class _Page(HTMLResponse):
    """A page whose links get the request's path prefix. Escaped text can never be mistaken for a link."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if prefix := scope.get("root_path"):
            self.body = _LINK_FROM_ROOT.sub(lambda start: start[0] + prefix.encode(), self.body)
            self.headers["Content-Length"] = str(len(self.body))
        await super().__call__(scope, receive, send)


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return _Page(TEMPLATES.get_template(template).render(values), status, _HEADERS)


def error_page(status: int, detail: str) -> HTMLResponse:
    heading = "That cannot be shown" if status == 422 else HTTPStatus(status).phrase.capitalize()
    return page("error.html", status, heading=heading, detail=detail)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def answer_or_explain(request: Request) -> Response:
            VIEWER.set(viewer_of(request.scope))
            try:
                return await answer(request)
            except AttractorError as error:
                problem = Problem.of(error)
                return error_page(problem.status, problem.detail)
            except RequestValidationError as error:
                first = error.errors()[0]
                return error_page(422, f"The address has a bad `{first['loc'][1]}`. {first['msg']}.")
            except RedisError:
                return error_page(503, "The job store is not answering. Reload in a moment.")

        return answer_or_explain


def pages() -> APIRouter:
    """Routes that answer a refusal with a page, where the API would give JSON."""
    return APIRouter(route_class=_PageRoute)
