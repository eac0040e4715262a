"""The administrator's page of users and their usage, and each user's own page."""

from fastapi import Depends, Response

from attractor.store import usage
from attractor_api.routes.shared import TheAccount, TheStore, administrator_only
from attractor_api.routes.users import get_me
from attractor_api.web.render import page, pages

router = pages()


@router.get("/users", dependencies=[Depends(administrator_only)])
def user_list(store: TheStore) -> Response:
    return page("users.html", users=usage.of_everyone(store))


@router.get("/account")
def account_page(account: TheAccount, store: TheStore) -> Response:
    return page("account.html", user=get_me(account, store), tokens=account.tokens[::-1])
