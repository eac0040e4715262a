"""Who sent a request: by a bearer token, or by the cookie of a session that the service keeps."""

import hashlib
import hmac
import secrets

from fastapi.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from attractor import tickets
from attractor.store.accounts import ADMINISTRATOR, SESSION_SECONDS, Account, Accounts


class Identity:
    def __init__(self, accounts: Accounts, token: str):
        self._accounts, self._token = accounts, token
        self.cookie = (
            # Cookies ignore the port, so each service on a host needs its own cookie name.
            f"attractor-{self._signed('name')[:8]}"
        )

    def _signed(self, text: str) -> str:
        """Sessions are kept under this, so a new token for the home ends them all."""
        return hmac.new(self._token.encode(), text.encode(errors="replace"), hashlib.sha256).hexdigest()

    def _is_home_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._token.encode())

    async def of(self, request: HTTPConnection) -> Account | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if self._is_home_token(given.strip()):
                return ADMINISTRATOR
            found = await run_in_threadpool(self._accounts.by_token, given.strip())
            return found[0] if found else None
        # The guard has checked the Origin of a request that changes something, provided that it has one.
        is_own = request.scope["method"] in ("GET", "HEAD") or request.headers.get("origin")
        if is_own and (cookie := request.cookies.get(self.cookie)):
            return await run_in_threadpool(self._accounts.by_session, self._signed(cookie))
        return None

    def by_secret(self, secret: str) -> tuple[Account, str] | None:
        """Finds the account of a token or a sign-in link, and the token's id if it is a user's."""
        if self._is_home_token(secret) or tickets.is_valid(secret, self._token):
            return ADMINISTRATOR, ""
        if account := self._accounts.redeem(secret):
            return account, ""
        return self._accounts.by_token(secret)

    def sign_in(self, request: Request, response: Response, account: Account, token_id: str = "") -> None:
        self._close(request)
        cookie = secrets.token_hex(24)
        self._accounts.open_session(self._signed(cookie), account, token_id)
        set_cookie(request, response, self.cookie, cookie, SESSION_SECONDS)

    def sign_out(self, request: Request, response: Response) -> None:
        self._close(request)
        response.delete_cookie(self.cookie, path=cookie_path(request), httponly=True)

    def _close(self, request: Request) -> None:
        if cookie := request.cookies.get(self.cookie):
            self._accounts.close_session(self._signed(cookie))


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    """Lax lets a link from elsewhere open a page. Nothing changes on a GET, and the guard checks Origin."""
    secure = (request.headers.get("origin") or public_url(request)).startswith("https://")
    response.set_cookie(
        name, value, seconds, path=cookie_path(request), httponly=True, samesite="lax", secure=secure
    )


def cookie_path(request: Request) -> str:
    """Under a path prefix, the other programs behind the same proxy are not sent the cookie."""
    return f"{request.scope.get('root_path', '')}/"


def public_url(request: Request) -> str:
    """The service's root as users reach it. Without the setting, as this request did."""
    if given := request.state.settings.public_url:
        return str(given).rstrip("/")
    root = request.headers.get("origin") or f"{request.url.scheme}://{request.headers['host']}"
    return f"{root}{request.scope.get('root_path', '')}"
