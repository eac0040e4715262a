from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from attractor import tickets
from attractor.errors import Unauthorized
from attractor_api.guard import SIGN_IN, same_secret, session_cookie
from attractor_api.web.render import page

router = APIRouter()

_LIFETIME = 30 * 86_400


@router.get(SIGN_IN)
def sign_in_page() -> Response:
    return page("sign_in.html")


@router.post(SIGN_IN)
def sign_in(secret: Annotated[str, Body(embed=True)], request: Request) -> Response:
    """`secret` is the token, or the ticket in a sign-in link."""
    token = request.app.state.token
    if not (same_secret(secret.strip(), token) or tickets.is_valid(secret, token)):
        raise Unauthorized("That is not this service's token.")
    response = Response(status_code=204)
    # Lax lets a link from elsewhere open a page. Nothing changes on a GET, and the guard checks Origin.
    secure = request.headers.get("origin", "").startswith("https://")
    response.set_cookie(
        *session_cookie(token), _LIFETIME, path=_root(request), httponly=True, samesite="lax", secure=secure
    )
    return response


@router.delete(SIGN_IN)
def sign_out(request: Request) -> Response:
    response = Response(status_code=204)
    response.delete_cookie(session_cookie(request.app.state.token)[0], path=_root(request), httponly=True)
    return response


def _root(request: Request) -> str:
    """Under a path prefix, the other programs behind the same proxy are not sent the cookie."""
    return f"{request.scope.get('root_path', '')}/"
