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
        """Add a user. The answer has their `token` and sign-in `link`, which cannot be shown again."""
        person = {"name": name, "email": email, "full_name": full_name}
        return Invitation.model_validate(self._transport.request("POST", "/v1/users", json=person).json())

    def add_roster(self, path: str | os.PathLike[str], *, column: str | None = None) -> Enrolment:
        """Add everyone in a CSV file or workbook who is not a user yet.

        `column` is the heading of their names.
        """
        options = {
            "content": Path(path).expanduser().read_bytes(),
            "params": {"column": column} if column else {},
        }
        return Enrolment.model_validate(self._transport.request("POST", "/v1/roster", **options).json())

    def list(self) -> builtins.list[User]:
        return [User.model_validate(each) for each in self._transport.pages("/v1/users")]

    def link(self, name: str | User, *, revoke: bool = False, restore: bool = False) -> str:
        """Make a new sign-in link. `revoke` ends all tokens and sessions, and `restore` undoes a removal."""
        flags = {"revoke": revoke, "restore": restore}
        return str(self._transport.request("POST", f"{_path(name)}/link", params=flags).json()["link"])

    def change(self, name: str | User, **fields: Any) -> User:
        """Change a user's `email`, `full_name` or `quota`, such as `{"hours": 40}`.

        A limit of None means the service's default.
        """
        if unknown := fields.get("quota", {}).keys() - Quota.model_fields.keys():
            raise InvalidInput(
                f"A quota has `bytes`, `jobs` and `hours`, and no {min(unknown)!r}.", field="quota"
            )
        return User.model_validate(self._transport.request("PATCH", _path(name), json=fields).json())

    def remove(self, name: str | User, *, delete_work: bool = False) -> None:
        """Remove a user at once. Their work stays for the administrator, unless `delete_work` is set."""
        self._transport.request("DELETE", _path(name), params={"delete_work": delete_work})

    def usage(self) -> builtins.list[Usage]:
        """What everyone stores and has run, with the administrator first."""
        return [Usage.model_validate(each) for each in self._transport.pages("/v1/usage")]

    def me(self) -> Usage:
        """Your own account, usage and quotas. Any user may call this."""
        return Usage.model_validate(self._transport.request("GET", "/v1/me").json())


class Tokens:
    def __init__(self, transport: Transport):
        self._transport = transport

    def add(self, name: str) -> NewToken:
        """Make a token. Its secret is in `token`, and cannot be shown again."""
        return NewToken.model_validate(
            self._transport.request("POST", "/v1/me/tokens", json={"name": name}).json()
        )

    def list(self) -> builtins.list[Token]:
        return [Token.model_validate(each) for each in self._transport.pages("/v1/me/tokens")]

    def revoke(self, name: str | Token) -> None:
        """Revoke the token with this id, or every token with this name."""
        ids = [name.id] if isinstance(name, Token) else [t.id for t in self.list() if name in (t.id, t.name)]
        if not ids:
            raise NotFound(f"You have no token {name!r}. `attractor tokens` lists yours.")
        for token_id in ids:
            self._transport.request("DELETE", f"/v1/me/tokens/{segment(token_id)}")


def _path(user: str | User) -> str:
    return f"/v1/users/{segment(user.id if isinstance(user, User) else user)}"
