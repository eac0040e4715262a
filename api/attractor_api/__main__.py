"""`python -m attractor_api [DESCRIPTOR]` serves on the settings' address, or on a socket that it inherits."""

import socket
import sys

import uvicorn

from attractor import logs
from attractor.settings import Settings
from attractor_api.app import create_app

logs.configure()
settings = Settings()
config = uvicorn.Config(
    create_app(settings),
    host=settings.host,
    port=settings.port,
    log_config=None,
    access_log=False,
    server_header=False,
    timeout_keep_alive=30,
    timeout_graceful_shutdown=1,  # Long polls and event streams would never end; their clients come back.
)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))] if sys.argv[1:] else None)
