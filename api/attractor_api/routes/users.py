"""Accounts: the administrator's routes, and each user's own."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from attractor.errors import Conflict, NotFound
from attractor.records.base import Page
from attractor.records.user import (
    Enrolment,
    Invitation,
    NewToken,
    Person,
    Quota,
    Token,
    Usage,
    User,
    usage_table,
)
from attractor.store import Store, removal, usage
from attractor.store.accounts import Account, checked_email, new_account
from attractor.tickets import link_with
from attractor_api import roster
from attractor_api.identity import public_url
from attractor_api.routes.shared import TheAccount, TheStore, administrator_only

router = APIRouter(prefix="/v1", tags=["users"], dependencies=[Depends(administrator_only)])
own_router = APIRouter(prefix="/v1/me", tags=["users"])

UserName = Annotated[str, Path(description="A user's name or id.")]
_ROSTER = {"requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}}}


class UserChange(BaseModel):
    """Only the fields that are given change."""

    model_config = ConfigDict(extra="forbid")

    full_name: str = Field("", max_length=200, pattern=r"^[^\x00-\x1f]*$")
    email: str | None = Field(None, max_length=254)
    quota: Quota = Field(Quota(), description="A null limit goes back to the service's setting.")


def _public(account: Account) -> User:
    return User.model_validate(account.model_dump())


def _invite(store: Store, accounts: list[Account], request: Request) -> list[Invitation]:
    url, invitations = public_url(request), []
    for account in accounts:
        link, token = link_with(url, account.new_ticket()), account.new_token("first").token
        invitations.append(Invitation(**account.model_dump(), link=link, token=token))
    store.accounts.add(accounts)
    return invitations


def _require_free(store: Store, email: str | None, own_id: str) -> None:
    for other in store.accounts.all() if email else ():
        if other.email == email and other.id != own_id:
            raise Conflict(f"The user {other.name!r} has this address already.", field="email")


@router.post("/users", status_code=201)
def add_user(person: Person, store: TheStore, request: Request) -> Invitation:
    """Add a user. The answer has their sign-in link and first token, which cannot be shown again."""
    account = new_account(person)
    _require_free(store, account.email, account.id)
    return _invite(store, [account], request)[0]


@router.post("/roster", response_model=Enrolment, openapi_extra=_ROSTER)
async def add_roster(
    store: TheStore,
    request: Request,
    column: Annotated[str | None, Query(description="The heading of the column that has the names.")] = None,
) -> Enrolment:
    """Add the new users in a CSV file or workbook. If any row is faulty, nobody is added."""

    def enrol(content: bytes) -> Enrolment:
        added, existing, notes = roster.read(content, column, store.accounts.all())
        return Enrolment(added=_invite(store, added, request), existing=existing, notes=notes)

    return await run_in_threadpool(enrol, await request.body())


@router.get("/users")
def list_users(store: TheStore) -> Page[User]:
    """List all users except the administrator, in the order of their names."""
    return Page(items=list(map(_public, store.accounts.all())))


@router.patch("/users/{name}")
def change_user(name: UserName, change: UserChange, store: TheStore) -> User:
    given, account_id = change.model_fields_set, store.accounts.get(name).id
    _require_free(store, email := checked_email(change.email), account_id)

    def edit(account: Account) -> None:
        account.quota = account.quota.model_copy(update=change.quota.model_dump(exclude_unset=True))
        if "full_name" in given:
            account.full_name = change.full_name
        if "email" in given and email != account.email:
            account.email, account.subject = email, None

    return _public(store.accounts.update(account_id, edit)[0])


@router.post("/users/{name}/link")
def make_link(
    name: UserName,
    store: TheStore,
    request: Request,
    revoke: Annotated[bool, Query(description="First end all of the user's tokens and sessions.")] = False,
    restore: Annotated[bool, Query(description="Give a removed user back their account and work.")] = False,
) -> Invitation:
    """Make a new sign-in link, which replaces the previous one."""
    found = store.accounts.get(name)
    if found.removed and restore:
        _require_free(store, found.email, found.id)

    def edit(account: Account) -> str:
        if account.removed and not restore:
            raise Conflict(f"{account.name!r} was removed. `attractor users link --restore` takes that back.")
        if revoke:
            account.revoke_all()
        account.removed = None
        return account.new_ticket()

    account, ticket = store.accounts.update(found.id, edit)
    return Invitation(**account.model_dump(), link=link_with(public_url(request), ticket))


@router.delete("/users/{name}", status_code=204)
def remove_user(
    name: UserName,
    store: TheStore,
    delete_work: Annotated[bool, Query(description="Delete their jobs, data sets and models too.")] = False,
) -> None:
    """Remove a user at once, and cancel their unfinished jobs. By default their work stays."""
    removal.remove_user(store, name, delete_work=delete_work)


@router.get("/usage")
def list_usage(store: TheStore) -> Page[Usage]:
    """What each user stores and has run, beside their quotas."""
    return Page(items=usage.of_everyone(store))


@router.get("/usage.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_usage_table(store: TheStore) -> Response:
    return Response(usage_table(usage.of_everyone(store)).to_csv(), media_type="text/csv")


@own_router.get("")
def get_me(account: TheAccount, store: TheStore) -> Usage:
    """Who you are, what you have used, and your quotas."""
    return (usage.of_everyone(store) if store.viewer.is_admin else usage.of(store, [account]))[0]


@own_router.get("/tokens")
def list_tokens(account: TheAccount) -> Page[Token]:
    return Page(items=[Token.model_validate(each.model_dump()) for each in reversed(account.tokens)])


@own_router.post("/tokens", status_code=201)
def add_token(
    store: TheStore, name: Annotated[str, Body(embed=True, max_length=100, pattern=r"^[^\x00-\x1f]+$")]
) -> NewToken:
    """Make a token. The answer has its secret, which cannot be shown again."""
    if store.viewer.is_admin:
        raise Conflict("The administrator has only the home's token, which `attractor token` prints.")
    return store.accounts.update(store.viewer.account, lambda account: account.new_token(name))[1]


@own_router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(token_id: str, account: TheAccount, store: TheStore) -> None:
    """Revoke a token at once, and end the session of any browser that signed in with it."""
    if all(each.id != token_id for each in account.tokens):
        raise NotFound(f"You have no token {token_id[:200]!r}. `attractor tokens` lists yours.")

    def edit(account: Account) -> None:
        account.tokens = [each for each in account.tokens if each.id != token_id]

    store.accounts.update(account.id, edit)
