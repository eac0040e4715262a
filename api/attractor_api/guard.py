"""What every request must pass: Host, Origin, a token or session, and a bounded body.

Listening on loopback is not enough, since any web page can reach loopback through DNS rebinding.
"""

import time
from collections.abc import Callable
from urllib.parse import quote, urlencode

from redis import RedisError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attractor.errors import Unavailable
from attractor.records.problem import Problem
from attractor.store import Store, usage
from attractor.store.readiness import explain
from attractor_api.hosts import Hosts, is_ip_address
from attractor_api.identity import Identity
from attractor_api.prefix import route_path
from attractor_api.problems import respond

MOST_BODY_BYTES = 2**21
SIGN_IN = "/sign-in"
OPEN_ID, OPEN_ID_RETURN = f"{SIGN_IN}/oidc", f"{SIGN_IN}/oidc/callback"
_PUBLIC = ("/health", "/docs", "/openapi.json", SIGN_IN, OPEN_ID, OPEN_ID_RETURN)
_UPLOADS = ("/v1/datasets", "/v1/models")


def is_public(path: str) -> bool:
    return path in _PUBLIC or path.startswith("/static/")


class Guard:
    def __init__(
        self, app: ASGIApp, store: Store, identity: Identity, error_page: Callable[[int, str], Response]
    ):
        self._app, self._store, self._identity, self._error_page = app, store, identity, error_page
        self._hosts = Hosts(store.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        request.state.last_heard = time.monotonic()
        is_upload = route_path(scope).startswith(_UPLOADS) and scope["method"] == "POST"
        request.state.settings, request.state.account = self._store.settings, None
        refusal = self._foreign(request) or await self._admit(request)
        most, remedy = (
            self._upload_limit(request) if is_upload else (MOST_BODY_BYTES, "Upload data to /v1/datasets.")
        )
        received = 0

        def too_large() -> str:
            return f"The request body is over the limit of {most:,} bytes. {remedy}"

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
                headers = MutableHeaders(scope=message)
                headers.setdefault("X-Content-Type-Options", "nosniff")
                # On a shared computer, the next person could press Back to see a cached page.
                if not route_path(scope).startswith("/static/"):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        if not refusal and int(request.headers.get("content-length", 0)) > most:
            refusal = _refuse("too-large", 413, too_large())
        await (refusal or self._app)(scope, bounded, labelled)

    def _upload_limit(self, request: HTTPConnection) -> tuple[int, str]:
        """An upload that could never fit the quota is refused before it is stored."""
        settings, account = self._store.settings, request.state.account
        quota = usage.quota_of(account, settings).bytes if account else None
        if quota is None or quota + MOST_BODY_BYTES > settings.max_upload_bytes:
            return settings.max_upload_bytes, "ATTRACTOR_MAX_UPLOAD_BYTES sets it."
        return quota + MOST_BODY_BYTES, "Your quota sets it. Upload less, or ask the administrator for more."

    def _foreign(self, request: HTTPConnection) -> Response | None:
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
        return None

    async def _admit(self, request: HTTPConnection) -> Response | None:
        """From here on, routes reach the store only as this user sees it."""
        path = route_path(request.scope)
        if is_public(path):
            return None
        reads = request.scope["method"] in ("GET", "HEAD")
        wants_page = (
            reads and not path.startswith("/v1/") and "text/html" in request.headers.get("accept", "")
        )
        try:
            account = await self._identity.of(request)
        except RedisError as error:
            return (
                self._error_page(503, explain(error))
                if wants_page
                else respond(Problem.of(Unavailable(explain(error))))
            )
        if account:
            request.state.account, request.state.store = account, self._store.seen_by(account.viewer)
            return None
        if wants_page:
            wanted = f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"{SIGN_IN}?{urlencode({'next': wanted})}", 303)
        return _refuse(
            "unauthorized",
            401,
            "The token is missing or wrong. Send `Authorization: Bearer TOKEN`, or set ATTRACTOR_TOKEN. "
            "`attractor token` prints the administrator's on the service's machine. "
            "Users make theirs at /account.",
        )


def _refuse(name: str, status: int, detail: str) -> Response:
    return respond(Problem.named(name, status, detail))
