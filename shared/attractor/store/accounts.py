"""Users, and the tokens, links and sessions that sign them in. Every secret is stored only as a hash."""

import hashlib
import hmac
import secrets
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from attractor.errors import Conflict, InvalidInput, NotFound
from attractor.records.base import ADMIN
from attractor.records.user import NewToken, Person, Token, User
from attractor.store.connection import PREFIX, Redis
from attractor.store.viewer import Viewer, account_named

ACCESS = f"{PREFIX}access"
SESSION_SECONDS = 30 * 86_400
_LINK_LIFETIME = timedelta(days=14)
_MOST_TOKENS, _LONGEST_NAME = 20, 100


class StoredToken(Token):
    hash: str


class Account(User):
    """A user as stored. It never leaves the service."""

    handle: str  # The name with its case folded.
    tokens: list[StoredToken] = Field([])
    ticket: str | None = None  # The hash of the secret in the sign-in link.
    ticket_expires: datetime | None = None
    subject: str | None = None  # The issuer and subject that first signed in by OpenID Connect.
    epoch: int = 0  # Sessions of an earlier epoch are void.

    @property
    def viewer(self) -> Viewer:
        return Viewer(self.name, self.id)

    def new_token(self, name: str) -> NewToken:
        if len(self.tokens) >= _MOST_TOKENS:
            raise Conflict(f"You have {_MOST_TOKENS} tokens, which is the limit. Revoke one first.")
        secret = self._secret()
        made = NewToken(id=f"token_{secrets.token_hex(4)}", name=name, created=_now(), token=secret)
        self.tokens.append(StoredToken(**made.model_dump(), hash=_hash(secret)))
        return made

    def new_ticket(self) -> str:
        """Makes a sign-in link, which replaces the previous one."""
        secret = self._secret()
        self.ticket, self.ticket_expires = _hash(secret), _now() + _LINK_LIFETIME
        return secret

    def revoke_all(self) -> None:
        self.tokens, self.ticket, self.subject, self.epoch = [], None, None, self.epoch + 1

    def _secret(self) -> str:
        """A secret starts with its account's id, so that no index of hashes is needed."""
        return f"{self.id}_{secrets.token_hex(24)}"


ADMINISTRATOR = Account(name=ADMIN, id=ADMIN, handle=ADMIN)


def new_account(person: Person) -> Account:
    name = unicodedata.normalize("NFC", person.name.strip())
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()) or "/" in name or not name.strip("."):
        message = f"{name[:200]!r} cannot be a name. Use 1 to {_LONGEST_NAME} characters, and no slash."
        raise InvalidInput(message, field="name")
    if name.casefold() == ADMIN:
        raise Conflict(f"{ADMIN!r} is the administrator's name. Choose another.", field="name")
    return Account(
        id=secrets.token_hex(6),
        name=name,
        handle=name.casefold(),
        full_name=person.full_name.strip(),
        email=checked_email(person.email),
        created=_now(),
    )


def checked_email(given: str | None) -> str | None:
    email = (given or "").strip().lower()
    if email and not (all(email.partition("@")) and email.isprintable() and " " not in email):
        raise InvalidInput(f"{email!r} is not an email address.", field="email")
    return email or None


class Accounts:
    def __init__(self, redis: Redis, change: Callable[..., Any]):
        self._redis, self._change = redis, change

    def _text(self, account_id: str) -> str:
        stored = self._redis.hget(ACCESS, f"account:{account_id}".encode(errors="replace"))
        return str(stored or "").partition(" ")[2]

    def by_id(self, account_id: str) -> Account | None:
        if account_id == ADMIN:
            return ADMINISTRATOR
        return Account.model_validate_json(text) if (text := self._text(account_id)) else None

    def get(self, name: str) -> Account:
        """Finds a user by name or id. A name means the user who has it, or else the one who had it last."""
        account = self.by_id(account_named(self._redis, name)) or self.by_id(name)
        if account is ADMINISTRATOR:
            raise Conflict("The administrator's account cannot be changed. Its token is the home's own.")
        if not account:
            raise NotFound(f"There is no user {name[:200]!r}. `attractor users` lists them.")
        return account

    def all(self, *, removed: bool = False) -> list[Account]:
        """Lists the accounts in the order of their names."""
        texts = dict(self._redis.hscan_iter(ACCESS, "account:*", count=5000)).values()
        accounts = (Account.model_validate_json(text.partition(" ")[2]) for text in texts)
        return sorted((each for each in accounts if removed or not each.removed), key=lambda a: a.handle)

    def add(self, accounts: Sequence[Account]) -> None:
        """Adds all these accounts, or none of them."""
        changes = [
            {"id": each.id, "text": each.model_dump_json(), "was": "", "claims": each.handle}
            for each in accounts
        ]
        self._put(changes)

    def update[T](self, account_id: str, edit: Callable[[Account], T]) -> tuple[Account, T]:
        """`edit` changes the account in place. It runs again if another change came between."""
        while True:
            account = Account.model_validate_json(was := self._text(account_id))
            was_removed, value = account.removed, edit(account)
            change = {"id": account_id, "text": account.model_dump_json(), "was": was}
            if self._put(
                [change | {"claims": account.handle} if was_removed and not account.removed else change]
            ):
                return account, value

    def _put(self, changes: list[dict[str, str]]) -> bool:
        reply = self._change("put_accounts", accounts=changes)
        if reply.get("refused") == "taken":
            name = reply["name"]
            raise Conflict(f"There is already a user {name!r}. `attractor users link` makes them a new link.")
        return not reply

    def by_token(self, token: str) -> tuple[Account, str] | None:
        """The account, and the token's id."""
        if account := self._live(token.partition("_")[0]):
            for each in account.tokens:
                if hmac.compare_digest(each.hash, _hash(token)):
                    return account, each.id
        return None

    def redeem(self, ticket: str) -> Account | None:
        """The secret of a sign-in link works once."""

        def is_valid(account: Account) -> bool:
            is_fresh = account.ticket_expires is not None and account.ticket_expires > _now()
            return is_fresh and hmac.compare_digest(account.ticket or "", _hash(ticket))

        def spend(account: Account) -> bool:
            if was_valid := is_valid(account):
                account.ticket = None
            return was_valid

        account = self._live(ticket.partition("_")[0])
        return account if account and is_valid(account) and self.update(account.id, spend)[1] else None

    def open_session(self, key: str, account: Account, token_id: str = "") -> None:
        """A session that a token opened ends when that token is revoked."""
        self._redis.set(_session(key), f"{account.id} {account.epoch} {token_id}", ex=SESSION_SECONDS)

    def close_session(self, key: str) -> None:
        self._redis.delete(_session(key))

    def by_session(self, key: str) -> Account | None:
        if not (stored := self._redis.get(_session(key))):
            return None
        account_id, epoch, token_id = stored.split(" ")
        account = self._live(account_id)
        if account and account.epoch == int(epoch) and token_id in ("", *(t.id for t in account.tokens)):
            return account
        return None

    def _live(self, account_id: str) -> Account | None:
        account = self.by_id(account_id)
        return account if account and not account.removed else None


def _hash(secret: str) -> str:
    """The secrets are long and random, so a quick hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _session(key: str) -> str:
    return f"{PREFIX}session:{_hash(key)}"


def _now() -> datetime:
    return datetime.now(UTC)
