"""Serving under a path prefix, which a proxy names in `X-Forwarded-Prefix`.

Routes, templates and scripts write their addresses from the service's root, as `/v1/jobs`. The prefix is
added here for `Location` headers, in `web/render.py` for pages, and in `web/static/api.js` for scripts.
As it comes with each request, the same service also answers directly, without the prefix.
"""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attractor.records.problem import Problem
from attractor_api.problems import respond

# Nothing that a page would have to escape, or that a browser would read as another host or a parent folder.
_PLAIN_PATH = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)


def route_path(scope: Scope) -> str:
    """The request's path from the service's root."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


class Prefix:
    def __init__(self, app: ASGIApp):
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        prefix = Headers(scope=scope).get("x-forwarded-prefix", "").removesuffix("/")
        if not _PLAIN_PATH.fullmatch(prefix):
            detail = (
                f"X-Forwarded-Prefix is {prefix[:200]!r}. Have the proxy send a plain path, such as /lab."
            )
            await respond(Problem.named("bad-prefix", 400, detail))(scope, receive, send)
            return
        if prefix:
            path = scope["path"]
            if path == prefix or path.startswith(f"{prefix}/"):  # Otherwise the proxy has taken it off.
                path = path.removeprefix(prefix) or "/"
            scope.update(root_path=prefix, path=prefix + path)

        async def relocated(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if location := headers.get("location"):
                    headers["location"] = _public_location(location, prefix, message["status"])
            await send(message)

        await self._app(scope, receive, relocated)


def _public_location(location: str, prefix: str, status: int) -> str:
    """The router redirects `/data/` to a whole URL. Its path is right, but only the client knows the rest."""
    if location.startswith("/"):
        return prefix + location
    if status != 307:  # One of the service's own, such as to a school's sign-in.
        return location
    return urlsplit(location)._replace(scheme="", netloc="").geturl()
