"""Runs a command, and ends it and all its descendants when standard input closes or SIGTERM comes.

The launcher holds the other end of that input, so even kill -9 of the launcher leaves no orphan.
This file runs as a script, as the leader of its own process group, with the standard library alone.
"""

import os
import signal
import subprocess
import sys
import threading

GRACE = 8


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)

    def stop(*_: object) -> None:
        child.terminate()
        signal.alarm(GRACE)

    def watch() -> None:
        while os.read(0, 1):
            pass
        stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGALRM, lambda *_: child.kill())
    threading.Thread(target=watch, daemon=True).start()
    child.wait()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
