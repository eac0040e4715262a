"""Accounts, their tokens and their use of the service."""

from datetime import datetime

from pydantic import Field

from attractor.records.base import Record
from attractor.records.table import Table


class Quota(Record):
    """Where a limit is null, the service's setting applies."""

    bytes: int | None = Field(
        None, ge=0, le=2**53, description="The bytes of stored results, data sets and models."
    )
    jobs: int | None = Field(
        None, ge=0, le=10**9, description="The number of unfinished jobs, counting the children of sweeps."
    )
    hours: float | None = Field(None, ge=0, le=10**6, description="Running time in the last seven days.")


class Person(Record):
    name: str = Field(description="The user's name. Others refer to a shared item as `owner/name`.")
    full_name: str = Field("", max_length=200)
    email: str | None = Field(None, max_length=254, description="OpenID Connect finds the account by this.")


class User(Person):
    id: str = Field(description="A later user of the same name has another id, and none of this one's work.")
    created: datetime | None = None
    removed: datetime | None = None
    quota: Quota = Quota()


class Invitation(User):
    """A user with new secrets. The service keeps only their hashes, so it cannot show them again."""

    link: str = Field(repr=False, description="Signs one browser in, within 14 days.")
    token: str | None = Field(None, repr=False, description="For the SDK, the CLI and the sign-in page.")


class Enrolment(Record):
    """What became of a roster."""

    added: list[Invitation]
    existing: list[str] = Field(description="Users who were there already. Nothing of theirs has changed.")
    notes: list[str] = Field(description="How the roster was read.")

    def to_csv(self) -> str:
        columns = ["name", "full_name", "email", "link", "token"]
        rows = [[getattr(each, column) for column in columns] for each in self.added]
        return Table(columns=columns, rows=rows).to_csv()


class Token(Record):
    id: str
    name: str = Field(description="What it is for, such as `laptop`.")
    created: datetime


class NewToken(Token):
    token: str = Field(repr=False, description="The secret, which is shown only this once.")


class Usage(User):
    """`quota` has the limits that apply. For the administrator they are all null."""

    stored_bytes: int
    jobs: int = Field(description="The number of stored jobs. A sweep counts as one.")
    unfinished_jobs: int
    datasets: int
    models: int
    recent_hours: float = Field(description="Running time today and on the six days before, in UTC.")
    total_hours: float


def usage_table(users: list[Usage]) -> Table:
    columns = [*Person.model_fields, *(name for name in Usage.model_fields if name not in User.model_fields)]
    rows = [
        [
            *(getattr(user, column) for column in columns),
            *user.quota.model_dump().values(),
            user.removed and user.removed.isoformat(timespec="seconds"),
        ]
        for user in users
    ]
    return Table(columns=[*columns, *(f"quota_{name}" for name in Quota.model_fields), "removed"], rows=rows)
