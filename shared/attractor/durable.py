"""Getting files onto the disk, and saying why that failed."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)


def sync(path: Path) -> None:
    """When this returns, the file's content or the folder's names outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
            import fcntl

            with suppress(OSError):  # Network file systems have only fsync.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remedy(code: int | None) -> str:
    """What to do about a write that failed with this errno."""
    if code in FULL:
        return "Free some space, or delete old jobs and models."
    if code in READ_ONLY:
        return "Let the service's user write there, or point ATTRACTOR_HOME or ATTRACTOR_BLOB_URL elsewhere."
    return "Check the disk and its mount."
