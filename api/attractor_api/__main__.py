"""`python -m attractor_api [DESCRIPTOR]` serves on the settings' address, or on a socket that it inherits."""

import sys

from attractor import logs
from attractor.errors import AttractorError
from attractor.loading import loading

logs.configure()
with loading():
    from attractor.settings import Settings
    from attractor_api.server import serve

try:
    serve(Settings(), int(sys.argv[1]) if sys.argv[1:] else None)
except AttractorError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(3)
