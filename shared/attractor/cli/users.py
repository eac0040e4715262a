"""`attractor users`, `tokens`, `me` and `share`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter
from rich.filesize import decimal

from attractor.cli.connect import connect
from attractor.cli.show import Json, err, plain, print_json, print_rows, say
from attractor.client.transport import is_loopback
from attractor.errors import InvalidInput
from attractor.records.user import Usage, usage_table

app = App(name="users", help="Add and remove users, and see what they use.")
tokens = App(name="tokens", help="Make, list and revoke your own tokens.")

Names = Annotated[str, Parameter(required=True)]


@app.command
def add(name: str, /, *, email: str | None = None, full_name: str = "", json: Json = False) -> None:
    """Add one user, and print their sign-in link and first token."""
    with connect() as lab:
        user = lab.users.add(name, email=email, full_name=full_name)
    if json:
        print_json(user)
    else:
        say(f"Added {user.name}.\n  Link:  {user.link}\n  Token: {user.token}")
    _check_link(user.link)


@app.command
def roster(file: Path, /, *, out: Path | None = None, column: str | None = None, json: Json = False) -> None:
    """Add everyone on a class list who is not a user yet, and print their links and tokens as CSV.

    Parameters
    ----------
    file
        A CSV file or a workbook, as a school system exports it.
    out
        A new file to write the CSV to, which only you can read.
    column
        The heading of the column that has the names, if it is not found.
    """
    if out:  # The secrets cannot be shown again, so the file must be ready first.
        try:
            out.touch(0o600, exist_ok=False)
        except FileExistsError:
            raise InvalidInput(
                f"{out} exists, and may hold other links. Name a new file.", field="out"
            ) from None
    try:
        with connect() as lab:
            enrolment = lab.users.add_roster(file, column=column)
            if out:
                out.write_text(enrolment.to_csv(), "utf-8-sig", newline="")
    finally:
        if out and not out.stat().st_size:
            out.unlink()
    if json:
        print_json(enrolment)
    elif not out:
        sys.stdout.write(enrolment.to_csv())
    counts = f"New users: {len(enrolment.added):,}. Already here: {len(enrolment.existing):,}."
    err.print(plain(" ".join([counts, *enrolment.notes])), soft_wrap=True)
    if enrolment.added:
        _check_link(enrolment.added[0].link)


def _check_link(link: str) -> None:
    if is_loopback(link):
        err.print(
            "Such a link works only on this machine. For others, set ATTRACTOR_PUBLIC_URL for the service.",
            soft_wrap=True,
        )


@app.default
@app.command(name="list")
def list_users(*, json: Json = False) -> None:
    """List the users."""
    with connect() as lab:
        users = lab.users.list()
    if json:
        print_json(users)
    elif users:
        print_rows(
            ["name", "full name", "email"], [[each.name, each.full_name, each.email] for each in users]
        )
    else:
        say("There are no users but the administrator. `attractor users add NAME` adds one.")


@app.command
def link(name: str, /, *, revoke: bool = False, restore: bool = False) -> None:
    """Print a new sign-in link for a user.

    Parameters
    ----------
    revoke
        First end all of the user's tokens and sessions.
    restore
        Give a removed user back their account and work.
    """
    with connect() as lab:
        say(made := lab.users.link(name, revoke=revoke, restore=restore))
    _check_link(made)


@app.command
def change(
    name: str,
    /,
    *,
    email: str | None = None,
    full_name: str | None = None,
    gigabytes: float | None = None,
    jobs: int | None = None,
    hours: float | None = None,
    usual_quota: bool = False,
) -> None:
    """Change a user's email, full name or quota.

    Parameters
    ----------
    gigabytes
        What they may store.
    jobs
        How many unfinished jobs they may have.
    hours
        Their running time in seven days.
    usual_quota
        Go back to the service's settings for the limits that are not given.
    """
    limits = {"bytes": gigabytes and gigabytes * 1e9 // 1, "jobs": jobs, "hours": hours}
    fields: dict[str, Any] = {"email": email, "full_name": full_name}
    fields["quota"] = {limit: value for limit, value in limits.items() if usual_quota or value is not None}
    with connect() as lab:
        user = lab.users.change(
            name, **{field: value for field, value in fields.items() if value is not None}
        )
    say(f"Changed {user.name}.")


@app.command
def remove(*names: Names, delete_work: bool = False) -> None:
    """End users' access at once, and cancel their unfinished jobs.

    Parameters
    ----------
    delete_work
        Delete their jobs, data sets and models too. Otherwise those stay, for you to see.
    """
    with connect() as lab:
        for name in names:
            lab.users.remove(name, delete_work=delete_work)
            say(f"Removed {name}" + (", and deleted their work." if delete_work else ". Their work stays."))


@app.command
def usage(*, csv: bool = False, json: Json = False) -> None:
    """Show what each user stores and has run, beside their quotas."""
    with connect() as lab:
        users = lab.users.usage()
    if csv:
        sys.stdout.write(usage_table(users).to_csv())
    else:
        (print_json if json else _print_usage)(users)


def me(*, json: Json = False) -> None:
    with connect() as lab:
        user = lab.users.me()
    if json:
        print_json(user)
    else:
        _print_usage([user])


def _print_usage(users: list[Usage]) -> None:
    def beside(used: Any, most: Any, words: Any) -> str:
        return str(words(used) if most is None else f"{words(used)} of {words(most)}")

    rows = [
        [
            each.name + " (removed)" * bool(each.removed),
            each.jobs,
            beside(each.unfinished_jobs, each.quota.jobs, str),
            beside(each.stored_bytes, each.quota.bytes, decimal),
            beside(each.recent_hours, each.quota.hours, lambda hours: f"{round(hours, 2):g}"),
        ]
        for each in users
    ]
    print_rows(["name", "jobs", "unfinished", "stored", "hours in 7 days"], rows)


@tokens.command(name="add")
def add_token(name: Annotated[str, Parameter(help="What it is for, such as laptop.")], /) -> None:
    """Print a new token. It cannot be shown again."""
    with connect() as lab:
        say(lab.tokens.add(name).token)


@tokens.default
@tokens.command(name="list")
def list_tokens(*, json: Json = False) -> None:
    """List your tokens, without their secrets."""
    with connect() as lab:
        found = lab.tokens.list()
    if json:
        print_json(found)
    else:
        print_rows(
            ["name", "created", "id"], [[t.name, f"{t.created.astimezone():%d %b %Y}", t.id] for t in found]
        )


@tokens.command
def revoke(*names: Names) -> None:
    """End tokens at once, by name or id."""
    with connect() as lab:
        for name in names:
            lab.tokens.revoke(name)
            say(f"Revoked {name}.")


def share(
    what: Literal["job", "data", "model"],
    name: Annotated[str, Parameter(help="An id, or a name, which means its newest version.")],
    /,
    *,
    stop: Annotated[bool, Parameter(help="Make every version of that name private again.")] = False,
) -> None:
    with connect() as lab:
        shelf: Any = {"job": lab.jobs, "data": lab.datasets, "model": lab.models}[what]
        found = shelf.get(name).share(not stop)
    known_as = f"{found.owner}/{found.name}" if found.name else found.id
    say(f"{name} is private." if stop else f"Every user can now use it, as {known_as}.")
