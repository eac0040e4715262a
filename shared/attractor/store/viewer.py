"""Who may see and change what. Jobs, data sets and models are all read through these rules."""

from dataclasses import dataclass

from attractor.errors import Forbidden
from attractor.records.base import ADMIN
from attractor.store.connection import PREFIX, Redis

SHARED = f"{PREFIX}shared"  # The ids of jobs and the entries that everyone may see.
ACCOUNT_NAMES = f"{PREFIX}account-names"


@dataclass(frozen=True)
class Viewer:
    """The service's own work, such as recovery, is done as the administrator."""

    name: str = ADMIN
    account: str = ADMIN

    @property
    def is_admin(self) -> bool:
        return self.account == ADMIN

    def may_change(self, account: str) -> bool:
        return self.is_admin or account == self.account

    def may_see(self, account: str, shared: bool) -> bool:
        """What a viewer may not see must answer exactly as if it did not exist."""
        return shared or self.may_change(account)

    def require_own(self, account: str, what: str) -> None:
        """Refuses a change to something that the viewer may see but does not own."""
        if not self.may_change(account):
            raise Forbidden(f"This {what} is shared with you. Only its owner can change or delete it.")

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden(f"Only the administrator can do this, and you are signed in as {self.name!r}.")

    def scopes(self, account: str | None = None) -> list[str]:
        """The suffixes of the Redis indexes that list what the viewer may see, or only one account's part.

        The administrator's own things have no index of their own, so that of everything is used.
        """
        if self.is_admin:
            return ["" if account in (None, ADMIN) else f"@{account}"]
        own, shared = f"@{self.account}", "@shared"
        return [own, shared] if account is None else [own if account == self.account else shared]


def account_named(redis: Redis, owner: str) -> str:
    """The account that has this name, or had it last. An unknown name gives one that owns nothing."""
    handle = owner.casefold().encode(errors="replace")
    return ADMIN if handle == ADMIN.encode() else str(redis.hget(ACCOUNT_NAMES, handle) or "nobody")
