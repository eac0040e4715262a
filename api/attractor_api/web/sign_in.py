from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from attractor.errors import Unauthorized
from attractor_api.guard import SIGN_IN
from attractor_api.web.render import page

router = APIRouter()


@router.get(SIGN_IN)
def sign_in_page(request: Request) -> Response:
    return page("sign_in.html", has_provider=bool(request.app.state.provider))


@router.post(SIGN_IN)
def sign_in(secret: Annotated[str, Body(embed=True)], request: Request) -> Response:
    """`secret` is a token, or the ticket in a sign-in link."""
    identity, response = request.app.state.identity, Response(status_code=204)
    if not (found := identity.by_secret(secret.strip())):
        raise Unauthorized("That is not this service's token, or it has been revoked.")
    identity.sign_in(request, response, *found)
    return response


@router.delete(SIGN_IN)
def sign_out(request: Request) -> Response:
    response = Response(status_code=204)
    request.app.state.identity.sign_out(request, response)
    return response
