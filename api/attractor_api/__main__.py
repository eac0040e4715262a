"""`python -m attractor_api [DESCRIPTOR]` serves on the settings' address, or on a socket that it inherits."""

import socket
import sys

from attractor import logs
from attractor.loading import loading

logs.configure()
with loading():
    import uvicorn

    from attractor.settings import Settings
    from attractor_api.app import create_app

    settings = Settings()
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
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))] if sys.argv[1:] else None)
