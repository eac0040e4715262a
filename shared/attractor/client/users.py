"""Accounts: `lab.users` for the administrator, and `lab.tokens` for each user."""

import builtins
import os
from pathlib import Path
from typing import Any

from attractor.client.transport import Transport, segment
from attractor.errors import InvalidInput, NotFound
from attractor.records.user import Enrolment, Invitation, NewToken, Quota, Token, Usage, User


class Users:
    def __init__(self, transport: Transport):
        self._transport = transport

    def add(self, name: str, *, email: str | None = None, full_name: str = "") -> Invitation:
        """The account, with its `token` and its sign-in `link`. Neither can be shown again."""
        person = {"name": name, "email": email, "full_name": full_name}
        return Invitation.model_validate(self._transport.request("POST", "/v1/users", json=person).json())

    def add_roster(self, path: str | os.PathLike[str], *, column: str | None = None) -> Enrolment:
        """Add everyone in a CSV file or workbook who is not a user yet. `column` heads their names."""
        options = {
            "content": Path(path).expanduser().read_bytes(),
            "params": {"column": column} if column else {},
        }
        return Enrolment.model_validate(self._transport.request("POST", "/v1/roster", **options).json())

    def list(self) -> builtins.list[User]:
        return [User.model_validate(each) for each in self._transport.pages("/v1/users")]

    def link(self, name: str | User, *, revoke: bool = False, restore: bool = False) -> str:
        """A new sign-in link. `revoke` ends all tokens and sessions; `restore` takes a removal back."""
        flags = {"revoke": revoke, "restore": restore}
        return str(self._transport.request("POST", f"{_path(name)}/link", params=flags).json()["link"])

    def change(self, name: str | User, **fields: Any) -> User:
        """`email`, `full_name`, or a `quota` such as `{"hours": 40}`. A limit of None is the usual one."""
        if unknown := fields.get("quota", {}).keys() - Quota.model_fields.keys():
            raise InvalidInput(
                f"A quota has `bytes`, `jobs` and `hours`, and no {min(unknown)!r}.", field="quota"
            )
        return User.model_validate(self._transport.request("PATCH", _path(name), json=fields).json())

    def remove(self, name: str | User, *, delete_work: bool = False) -> None:
        """Access ends at once. The user's work stays for the administrator, unless `delete_work`."""
        self._transport.request("DELETE", _path(name), params={"delete_work": delete_work})

    def usage(self) -> builtins.list[Usage]:
        """What everyone stores and has run, with the administrator first."""
        return [Usage.model_validate(each) for each in self._transport.pages("/v1/usage")]

    def me(self) -> Usage:
        """For any user: their own account, usage and quotas."""
        return Usage.model_validate(self._transport.request("GET", "/v1/me").json())


class Tokens:
    def __init__(self, transport: Transport):
        self._transport = transport

    def add(self, name: str) -> NewToken:
        """Its secret, `token`, cannot be shown again."""
        return NewToken.model_validate(
            self._transport.request("POST", "/v1/me/tokens", json={"name": name}).json()
        )

    def list(self) -> builtins.list[Token]:
        return [Token.model_validate(each) for each in self._transport.pages("/v1/me/tokens")]

    def revoke(self, name: str | Token) -> None:
        """By id, or every token of that name."""
        ids = [name.id] if isinstance(name, Token) else [t.id for t in self.list() if name in (t.id, t.name)]
        if not ids:
            raise NotFound(f"You have no token {name!r}. `attractor tokens` lists yours.")
        for token_id in ids:
            self._transport.request("DELETE", f"/v1/me/tokens/{segment(token_id)}")


def _path(user: str | User) -> str:
    return f"/v1/users/{segment(user.id if isinstance(user, User) else user)}"
