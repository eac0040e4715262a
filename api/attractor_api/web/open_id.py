"""Signing in with a school's accounts, by OpenID Connect. Only users that the administrator added get in."""

import json
import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from attractor.errors import Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from attractor.settings import Settings
from attractor.store import Store
from attractor.store.accounts import Account
from attractor.store.connection import PREFIX
from attractor_api.guard import OPEN_ID, OPEN_ID_RETURN
from attractor_api.identity import cookie_path, public_url, set_cookie
from attractor_api.web.render import pages

log = logging.getLogger(__name__)

router = pages()

_FLOW_SECONDS = 900


def provider(settings: Settings) -> Any:
    """authlib's client, or None if no provider is set."""
    if not settings.oidc_issuer:
        return None
    if not settings.oidc_client_id:
        raise InvalidInput("Set it too, to the id that the provider gave.", field="ATTRACTOR_OIDC_CLIENT_ID")
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "school",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret,
        server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256"},
    )


@contextmanager
def _asking(request: Request) -> Iterator[Any]:
    if not (client := request.app.state.provider):
        raise NotFound("This service has no OpenID Connect provider. Sign in with a link or a token.")
    import httpx2
    from authlib.common.errors import AuthlibBaseError

    try:
        yield client
    except AuthlibBaseError as error:
        log.warning("A sign-in by OpenID Connect failed: %r", str(error)[:300])
        raise Unauthorized(
            "The sign-in was refused, was not begun here, or took too long. Try again."
        ) from None
    except (httpx2.HTTPError, json.JSONDecodeError) as error:
        log.warning("The OpenID Connect provider did not answer: %s", error)
        raise Unavailable(
            "The school's sign-in service is not answering. Try again, or use a token."
        ) from None


def _flow_cookie(request: Request) -> str:
    return f"{request.app.state.identity.cookie}-flow"


@router.get(OPEN_ID)
async def begin(request: Request, next: str = "/") -> Response:
    """The state, nonce and code verifier stay in Redis, under a cookie that ties them to this browser."""
    request.scope["session"] = flow = {"next": next[:2000] if next.startswith("/") else "/"}
    with _asking(request) as client:
        response: Response = await client.authorize_redirect(request, public_url(request) + OPEN_ID_RETURN)
    key, redis = secrets.token_hex(16), request.app.state.store.redis
    await run_in_threadpool(redis.set, f"{PREFIX}flow:{key}", json.dumps(flow), ex=_FLOW_SECONDS)
    set_cookie(request, response, _flow_cookie(request), key, _FLOW_SECONDS)
    return response


@router.get(OPEN_ID_RETURN)
async def finish(request: Request) -> Response:
    store, key = request.app.state.store, request.cookies.get(_flow_cookie(request), "")
    stored = await run_in_threadpool(store.redis.getdel, f"{PREFIX}flow:{key}")
    request.scope["session"] = flow = json.loads(stored or "{}")
    with _asking(request) as client:
        token = await client.authorize_access_token(request)
        if "id_token" not in token:
            raise Unauthorized("The provider sent no ID token. Ask the administrator to check its settings.")
        claims = token["userinfo"]
        if store.settings.oidc_claim not in claims and client.server_metadata.get("userinfo_endpoint"):
            claims = await client.userinfo(token=token) | claims
    account = await run_in_threadpool(_account, store, claims)
    root, prefix = public_url(request), request.scope.get("root_path", "")
    response = RedirectResponse(
        root + (flow["next"].removeprefix(prefix) if flow["next"].startswith(f"{prefix}/") else "/"), 303
    )
    await run_in_threadpool(request.app.state.identity.sign_in, request, response, account)
    response.delete_cookie(_flow_cookie(request), path=cookie_path(request), httponly=True)
    return response


def _account(store: Store, claims: Mapping[str, Any]) -> Account:
    """The first sign-in binds the user to the provider's subject, which outlasts a change of address."""
    subject, claim = f"{claims['iss']} {claims['sub']}", store.settings.oidc_claim
    accounts, given = store.accounts.all(), str(claims.get(claim) or "")
    if known := next((each for each in accounts if each.subject == subject), None):
        return known
    if not given:
        raise Forbidden(
            f"The provider did not send your `{claim}`. Ask the administrator to check its settings."
        )
    if claim == "email" and str(claims.get("email_verified")).lower() == "false":
        raise Forbidden("The provider has not verified your email address. Verify it there, and try again.")
    matches = (
        a
        for a in accounts
        if (a.email == given.lower() if claim == "email" else a.handle == given.casefold())
    )
    if not (found := next(matches, None)):
        raise Forbidden(f"{given!r} is not a user of this service. Ask its administrator to add you.")

    def bind(account: Account) -> None:
        if account.subject and account.subject != subject and account.subject.startswith(f"{claims['iss']} "):
            raise Forbidden(f"Another school account has signed in as {given!r}. Ask the administrator.")
        account.subject = subject

    return store.accounts.update(found.id, bind)[0]
