import os
import socket
import sys
from contextlib import suppress
from typing import Annotated, Any

from cyclopts import Parameter

from attractor import logs
from attractor.cli.connect import connect
from attractor.cli.show import Json, print_json, print_rows
from attractor.errors import Unavailable
from attractor.home import running
from attractor.records.job import Lane
from attractor.settings import Settings
from attractor.stack.children import python, require
from attractor.tickets import sign_in_link

Host = Annotated[str | None, Parameter(help="The address to listen on. By default, 127.0.0.1.")]
Port = Annotated[int | None, Parameter(help="The port. By default, 8750; 0 takes a free one.")]


def _settings(**flags: Any) -> Settings:
    """Flags become variables, so that child processes have them too."""
    os.environ.update({f"ATTRACTOR_{name.upper()}": str(v) for name, v in flags.items() if v is not None})
    logs.configure()
    return Settings()


def serve(*, host: Host = None, port: Port = None) -> None:
    from attractor.stack import launcher

    settings = _settings(host=host, port=port)
    if settings.redis_url:
        require("celery", extra="server")
        from attractor.store import requirements

        with suppress(requirements.Unreachable):  # The launcher waits for it.
            requirements.require(settings, quiet=True)

    def announce(url: str) -> None:
        print(f"attractor is serving at {url}")
        print(f"  Pages:    {sign_in_link(settings.public_url or url, settings.service_token())}")
        print(f"  API docs: {url}/docs")
        print(f"  Home:     {settings.home}")
        print("Press Ctrl-C to stop.", flush=True)

    launcher.serve(settings, on_ready=announce)


def api(*, host: Host = None, port: Port = None) -> None:
    require("fastapi", "celery", extra="api")
    _settings(host=host, port=port).shared_redis()
    os.execv(sys.executable, python("attractor_api"))


def worker(
    *,
    lane: Annotated[
        list[Lane] | None, Parameter(help="Repeat for several. By default, quick and cpu.")
    ] = None,
    check: Annotated[
        bool, Parameter(help="Only check whether a worker runs on this host, and answer with the exit code.")
    ] = False,
) -> None:
    from attractor.stack import launcher

    settings = _settings()
    settings.shared_redis()
    require("celery", extra="worker")
    from attractor.store import Store, requirements

    if not check:
        # Each worker checks too, but the launcher would only start one that refuses again and again.
        requirements.require(settings, wait=True, quiet=True)
        launcher.run_workers([*(lane or ["quick", "cpu"])])
        return
    if not any(each.host == socket.gethostname() for each in Store(settings).workers.alive()):
        raise Unavailable("No worker on this host has reported lately.")


def workers(*, json: Json = False) -> None:
    with connect() as lab:
        alive = lab.workers()
    if json:
        print_json(alive)
        return
    columns = ["host", "pid", "lane", "device", "threads", "job"]
    print_rows(columns, [[getattr(each, column) for column in columns] for each in alive])
    for each in alive:
        if each.fault:
            print(each.fault_sentence())


def token(*, link: Annotated[bool, Parameter(help="Print a link that signs a browser in.")] = False) -> None:
    settings = Settings()
    stack = running(settings.home)
    url = settings.url or settings.public_url or (stack.url if stack else f"http://127.0.0.1:{settings.port}")
    print(sign_in_link(url, settings.service_token()) if link else settings.service_token())
