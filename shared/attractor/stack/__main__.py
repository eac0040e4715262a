"""The transient stack that `attractor.local()` starts."""

import sys

from attractor import logs
from attractor.errors import AttractorError
from attractor.settings import Settings
from attractor.stack.launcher import serve

logs.configure()
try:
    serve(Settings(), transient=True)
except AttractorError as error:
    sys.exit(str(error))
