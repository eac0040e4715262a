"""`attractor backup`, `restore` and `prune`. They work on the stores themselves, beside the service."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from attractor.cli.show import print_rows, say
from attractor.display.words import counted
from attractor.errors import InvalidInput, Unavailable
from attractor.home import running
from attractor.settings import Settings
from attractor.stack.children import require
from attractor.stack.local import local

if TYPE_CHECKING:
    from attractor.store import Store
    from attractor.store.backup import Report
    from attractor.store.space import Stored

_LARGEST = 10


def backup(file: Path, /) -> None:
    """Write every job, data set and model to one file. The service may be running.

    Parameters
    ----------
    file
        The zip file to write. An earlier one is replaced once the new one is whole.
    """
    if file.is_dir() or not file.parent.is_dir():
        raise InvalidInput(f"Cannot write {file}. Give a file's name, in a folder that exists.")
    with _store() as store:
        from attractor.store.backup import back_up

        report = back_up(store, file)
    say(f"Saved {_contents(report)} in {file} ({decimal(file.stat().st_size)}).")
    if report.faults:
        advice = []
        if report.rescued:
            advice.append(
                f"The earlier backup had a sound copy of {counted(len(report.rescued), 'file')}, which the "
                f"new one keeps. Run `attractor restore {shlex.quote(str(file))}` to repair the service."
            )
        if lost := report.faults.keys() - report.rescued:
            advice.append(
                f"This backup has no sound copy of {counted(len(lost), 'file')}, and the rest is saved. "
                "Restore an older backup if you have one."
            )
        raise InvalidInput("\n".join([*_faults(report), *advice]))


def restore(file: Path, /) -> None:
    """Add what a backup holds and the service lacks, and replace damaged files. Nothing is removed.

    Parameters
    ----------
    file
        A file that `attractor backup` wrote.
    """
    require("celery", "redis", extra="store")
    from attractor.store import backup

    backup.check(file)
    with _store() as store:
        report = backup.restore(store, file)
    say(f"Restored {_contents(report)}, and wrote {counted(report.counts['files'], 'file')}.")
    if report.faults:
        advice = (
            "These files were already missing or damaged when the backup was made. The rest is restored. "
            "Restore an older backup too."
        )
        raise InvalidInput("\n".join([*_faults(report), advice]))


def prune(*, delete: bool = False, delete_unclaimed: bool = False) -> None:
    """Show what takes the space. Nothing is deleted without a flag.

    Parameters
    ----------
    delete
        Delete the models that have no name and that no job uses.
    delete_unclaimed
        Delete the files without a record. They may be the only copies of lost jobs' results.
    """
    with _store() as store:
        from attractor.store import recovery, space

        recovery.recover(store)
        kinds = space.survey(store)
        _print_space(kinds)
        for kind, is_asked, flag, free in (
            (space.UNUSED, delete, "--delete", space.free_models),
            (space.UNCLAIMED, delete_unclaimed, "--delete-unclaimed", space.free_files),
        ):
            if is_asked:
                say(f"Freed {decimal(_size(free(store, kinds.get(kind, []))))} of {kind}.")
            elif kind in kinds:
                say(f"`attractor prune {flag}` would free {decimal(_size(kinds[kind]))} of {kind}.")


def _print_space(kinds: "dict[str, list[Stored]]") -> None:
    if not kinds:
        say("Nothing is stored.")
        return
    ordered = sorted(kinds.items(), key=lambda item: -_size(item[1]))
    print_rows(
        ["kind", "files", "size"], [[kind, len(files), decimal(_size(files))] for kind, files in ordered]
    )
    every = sorted(
        ((file.blob.size, file.title, kind) for kind, files in ordered for file in files), reverse=True
    )
    rows = [[title, kind, decimal(size)] for size, title, kind in every[:_LARGEST]]
    print_rows(["what", "kind", "size"], rows, "The largest")


def _size(files: "list[Stored]") -> int:
    return sum(file.blob.size for file in files)


def _contents(report: "Report") -> str:
    jobs, sets, models = (report.counts[name] for name in ("jobs", "datasets", "models"))
    users = f"{counted(report.counts['users'], 'user')}, " if report.counts["users"] else ""
    return f"{users}{counted(jobs, 'job')}, {counted(sets, 'data set')} and {counted(models, 'model')}"


def _faults(report: "Report") -> list[str]:
    return [f"The file {key} is {fault}." for key, fault in report.faults.items()]


@contextmanager
def _store() -> "Iterator[Store]":
    """The stores that the settings name, or else those of the home's stack, which is started if need be."""
    require("celery", "redis", extra="store")
    from redis import RedisError

    from attractor.store import Store

    settings = Settings()
    with ExitStack() as exits:
        if not settings.redis_url:
            stack = running(settings.home)
            if settings.url and not (stack and _is_at(stack.url, settings.url)):
                raise Unavailable(
                    f"This command needs the stores of the service at {settings.url}. Run it on its "
                    "machine, with its ATTRACTOR_HOME and without ATTRACTOR_URL, or set its "
                    "ATTRACTOR_REDIS_URL and ATTRACTOR_BLOB_URL."
                )
            exits.enter_context(local())
            if not (stack := running(settings.home)):
                raise Unavailable(f"The service in {settings.home} has stopped. Try again.")
            settings = Settings(redis_url=stack.redis_url, blob_url=stack.blob_url)
        try:
            yield Store(settings)
        except RedisError as error:
            raise Unavailable(
                f"Redis does not answer ({error}). Run the command again once it does."
            ) from None


def _is_at(own: str, given: str) -> bool:
    return given.rstrip("/").replace("//localhost", "//127.0.0.1") == own
