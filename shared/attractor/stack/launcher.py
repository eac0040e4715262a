"""One home's whole service, or one machine's workers, kept running until told to stop."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from attractor import home
from attractor.errors import Unavailable
from attractor.settings import Settings
from attractor.stack import devices, tether
from attractor.stack.children import Child, Server, python, require, server_command
from attractor.stack.lanes import tuned
from attractor.stack.server_socket import ServerSocket

log = logging.getLogger(__name__)

_TICK = 0.05
_START_LIMIT = 120


def serve(settings: Settings, *, transient: bool = False, on_ready: Callable[[str], None] = print) -> None:
    """A transient stack stops when the last process that joined it has left."""
    require("fastapi", "celery", "torch", extra="server")
    stopping = _stop_on_signals()
    with ExitStack() as exits:
        claim = exits.enter_context(settings.open_to_append("stack.lock"))
        users = exits.enter_context(settings.open_to_append("users.lock"))
        _await_home(settings, lambda: home.lock(claim))
        settings.service_token()
        listener = exits.enter_context(_listen(settings.host, 0 if transient else settings.port))
        environment = os.environ | {"ATTRACTOR_HOME": str(settings.home)}
        # The server's lifeline is held by the other children too, so it outlives their handing back of jobs.
        (lifeline, _), (server_lifeline, server_holder) = os.pipe(), os.pipe()
        servers: list[Child] = []
        address = None
        if not settings.redis_url:
            address = exits.enter_context(closing(ServerSocket()))
            path = address.path
            environment["ATTRACTOR_REDIS_URL"] = f"unix://{path}"
            folder, held = settings.folder("valkey"), (claim.fileno(),)
            command = server_command(folder, path)
            servers.append(Server("server", command, environment, server_lifeline, held, folder=folder))
            exits.callback(_stop, servers)
            _await(servers[0], lambda: path.exists(), stopping, f"See {settings.home / 'valkey/server.log'}.")

        api_command = python("attractor_api", str(listener.fileno()))
        children = [Child("api", api_command, environment, lifeline, (server_holder, listener.fileno()))]
        exits.callback(_stop, children)
        children[0].keep_alive()

        def start_workers(lanes: list[str], cards: list[devices.Gpu]) -> None:
            for worker in _workers(settings, lanes, cards, environment, lifeline):
                children.append(replace(worker, shared=(server_holder,)))
                children[-1].keep_alive()

        # The first job waits longest for the quick lane to load torch. The other lanes would compete with
        # that for the cores, and can get no job until the API answers.
        start_workers(["quick"], [])
        redis_url = settings.redis_url or environment["ATTRACTOR_REDIS_URL"]
        described = _describe_plugins(settings.model_copy(update={"redis_url": redis_url}))
        url, cards = _url(listener), devices.gpus()
        _await(
            children[0], lambda: _is_serving(url), stopping, "Check ATTRACTOR_REDIS_URL, and the log above."
        )
        start_workers(["cpu"], cards)
        while described.is_alive() and not stopping.is_set():
            described.join(_TICK)

        notices = exits.enter_context(ExitStack())

        def publish() -> None:
            processes = {child.name: child.process.pid for child in servers + children if child.process}
            stores = environment.get("ATTRACTOR_REDIS_URL") or settings.redis_url, settings.blob_url
            notice = home.publish(
                settings.home, home.Running(url, os.getpid(), transient, processes, *stores)
            )
            notices.close()
            notices.enter_context(notice)

        if address:
            address.restore(servers[0])
        publish()
        on_ready(url)
        while not stopping.wait(_TICK) and not (transient and home.lock(users)):
            if address:
                address.restore(servers[0])
            if _keep_alive(servers + children):
                with suppress(OSError):  # A full disk must not take the service down.
                    publish()


def run_workers(lanes: list[str]) -> None:
    require("celery", "torch", extra="worker")
    cards = devices.gpus() if "gpu" in lanes else []
    if "gpu" in lanes and all(card.fault for card in cards):
        no_driver = "There is no CUDA device here: no NVIDIA driver is loaded."
        raise Unavailable("\n".join(str(card.fault) for card in cards) or no_driver)
    stopping, (lifeline, _) = _stop_on_signals(), os.pipe()
    _describe_plugins(settings := Settings())
    children = _workers(settings, lanes, cards, dict(os.environ), lifeline)
    try:
        while not stopping.wait(_TICK):
            _keep_alive(children)
    finally:
        _stop(children)


def _describe_plugins(settings: Settings) -> threading.Thread:
    """Tells the API of this machine's plug-ins, or that it has none, while the workers start."""

    def publish() -> None:
        from attractor.store import connection, plugins

        with connection.connect(settings) as redis:
            plugins.publish(redis)

    thread = threading.Thread(target=publish, daemon=True)
    thread.start()
    return thread


def _workers(
    settings: Settings, lanes: list[str], cards: list[devices.Gpu], environment: dict[str, str], lifeline: int
) -> list[Child]:
    """One Celery worker for each CPU lane and each card. A faulty card's worker only reports the fault."""
    arguments = [[lane] for lane in lanes if lane != "gpu"] + [
        ["gpu", str(card.index or 0)] for card in cards
    ]
    return [
        Child(
            "".join(words),
            python("attractor_worker", *words),
            tuned(environment, settings, words[0]),
            lifeline,
        )
        for words in arguments
    ]


def _keep_alive(children: Iterable[Child]) -> bool:
    return sum(child.keep_alive() for child in children) > 0


def _stop(children: list[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait()


def _stop_on_signals() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    return stopping


def _await_home(settings: Settings, take: Callable[[], bool]) -> None:
    """Two servers would open the same folder without complaint. One that is stopping soon lets go."""
    deadline = time.monotonic() + 3 * tether.GRACE
    while not take():
        if stack := home.running(settings.home):
            raise Unavailable(
                f"attractor already runs in {settings.home}, at {stack.url} (process {stack.pid})."
            )
        if time.monotonic() > deadline:
            raise Unavailable(f"Another process holds {settings.home / 'stack.lock'}. Stop it first.")
        time.sleep(_TICK)


def _await(child: Child, ready: Callable[[], bool], stopping: threading.Event, remedy: str) -> None:
    deadline = time.monotonic() + _START_LIMIT
    child.keep_alive()
    while not ready():
        ended = child.process is None or child.process.poll() is not None
        if stopping.wait(0.01) or ended or time.monotonic() > deadline:
            raise Unavailable(f"The {child.name} process did not start. {remedy}")


def _listen(host: str, port: int) -> socket.socket:
    """The launcher owns the port, so requests wait in its backlog while the API restarts."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port."
        ) from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_serving(url: str) -> bool:
    """A service that is full must start too, since only then can its jobs be finished or deleted."""
    with suppress(OSError, HTTPException), closing(HTTPConnection(urlsplit(url).netloc, timeout=1)) as api:
        api.request("GET", "/health", headers={"Host": "localhost"})
        answer = api.getresponse()
        return answer.status == 200 or b'"urn:attractor:full"' in answer.read()
    return False
