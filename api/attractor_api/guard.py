"""What every request must pass: Host, Origin, the token and a bounded body.

Listening on loopback is not enough, since any web page can reach loopback through DNS rebinding.
"""

import hashlib
import hmac
import time
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attractor.records.problem import Problem
from attractor.settings import Settings
from attractor_api.hosts import Hosts, is_ip_address
from attractor_api.prefix import route_path
from attractor_api.problems import respond

MOST_BODY_BYTES = 2**21
SIGN_IN = "/sign-in"
_PUBLIC = ("/health", "/docs", "/openapi.json", SIGN_IN)
_UPLOADS = ("/v1/datasets", "/v1/models")


def is_public(path: str) -> bool:
    return path in _PUBLIC or path.startswith("/static/")


def session_cookie(token: str) -> tuple[str, str]:
    """The name and value that sign a browser in. Neither reveals the token.

    Cookies ignore the port, so each service has its own name.
    """
    name, value = (hmac.new(token.encode(), use, hashlib.sha256).hexdigest() for use in (b"name", b"value"))
    return f"attractor-{name[:8]}", value


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, token: str):
        self._app, self._token, self._cookie = app, token, session_cookie(token)
        self._most_upload = settings.max_upload_bytes
        self._hosts = Hosts(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        request.state.last_heard = time.monotonic()
        is_upload = route_path(scope).startswith(_UPLOADS) and scope["method"] == "POST"
        most = self._most_upload if is_upload else MOST_BODY_BYTES
        received = 0

        def too_large() -> str:
            setting = " ATTRACTOR_MAX_UPLOAD_BYTES sets it." if is_upload else " Upload data to /v1/datasets."
            return f"The request body is over the limit of {most:,} bytes.{setting}"

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            request.state.last_heard = time.monotonic()
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, too_large())
            return message

        async def labelled(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        refusal = self._refusal(request)
        if not refusal and int(request.headers.get("content-length", 0)) > most:
            refusal = _refuse("too-large", 413, too_large())
        await (refusal or self._app)(scope, bounded, labelled)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        path, reads = route_path(request.scope), request.scope["method"] in ("GET", "HEAD")
        # A load balancer asks each machine for its health by address.
        if not (self._hosts.is_allowed(host) or (path == "/health" and is_ip_address(host))):
            remedy = "If clients use that name, add it to ATTRACTOR_ALLOWED_HOSTS."
            return _refuse("unknown-host", 400, f"The Host {host!r} is not one of this service's. {remedy}")
        fetch_site = request.headers.get("sec-fetch-site")
        if not reads and origin is not None and not self._hosts.is_own_origin(origin, host, fetch_site):
            return _refuse(
                "foreign-origin",
                403,
                f"A page at {origin!r} may not change anything at {host!r}. If that page is this service's, "
                "have the proxy pass Host on with its port: in nginx, `proxy_set_header Host $http_host`.",
            )
        if is_public(path):
            return None
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and same_secret(given.strip(), self._token):
            return None
        name, value = self._cookie
        if (reads or origin) and same_secret(request.cookies.get(name, ""), value):
            return None
        if reads and not path.startswith("/v1/") and "text/html" in request.headers.get("accept", ""):
            wanted = f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"{SIGN_IN}?{urlencode({'next': wanted})}", 303)
        return _refuse(
            "unauthorized",
            401,
            "The token is missing or wrong. Send `Authorization: Bearer TOKEN`, or set ATTRACTOR_TOKEN. "
            "`attractor token` prints it on the service's machine.",
        )


def _refuse(name: str, status: int, detail: str) -> Response:
    return respond(Problem.named(name, status, detail))
