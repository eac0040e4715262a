"""Runs the API, provided that its Redis is fit for it."""

import socket
import threading

import uvicorn

from attractor.errors import Unavailable
from attractor.loading import loading
from attractor.settings import Settings
from attractor.store import requirements
from attractor_api.app import create_app


def serve(settings: Settings, descriptor: int | None) -> None:
    """While Redis is away the API answers 503. It then checks Redis on its return, and stops for a fault."""
    with loading():
        app = create_app(settings)
    config = uvicorn.Config(
        app,
        host=settings.host,
        port=settings.port,
        log_config=None,
        ws="none",
        access_log=False,
        server_header=False,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=1,  # Long polls and event streams would never end; their clients come back.
    )
    server, refusals = uvicorn.Server(config), []

    def check_on_return() -> None:
        try:
            requirements.require(settings, wait=True)
        except Unavailable as refusal:
            refusals.append(refusal)
            server.should_exit = True

    try:
        requirements.require(settings)
    except requirements.Unreachable:
        threading.Thread(target=check_on_return, daemon=True).start()
    server.run(None if descriptor is None else [socket.socket(fileno=descriptor)])
    if refusals:
        raise refusals[0]
