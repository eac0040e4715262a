"""Getting files onto the disk, and saying why that failed."""

import ctypes
import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
_PIECE, _WRITE_AND_WAIT = 2**24, 7  # Bytes, and the flags of sync_file_range.


def sync(path: Path) -> None:
    """When this returns, the file's content or the folder's names outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
            import fcntl

            with suppress(OSError):  # Network file systems have only fsync.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        if sys.platform == "linux":
            _write_back_in_pieces(descriptor)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_back_in_pieces(descriptor: int) -> None:
    """Redis syncs its log to the same disk and answers nobody meanwhile, so it must not wait long."""
    for start in range(0, os.fstat(descriptor).st_size - _PIECE, _PIECE):
        span = ctypes.c_int64(start), ctypes.c_int64(_PIECE)
        if ctypes.CDLL(None, use_errno=True).sync_file_range(descriptor, *span, _WRITE_AND_WAIT) == 0:
            continue
        # The system reports a failed write only once, so the fsync that follows would not.
        if (code := ctypes.get_errno()) in (errno.EIO, *FULL):
            raise OSError(code, os.strerror(code))


def remedy(code: int | None) -> str:
    """What to do about a write that failed with this errno."""
    if code in FULL:
        return "Free some space, or delete old jobs and models."
    if code in READ_ONLY:
        return "Let the service's user write there, or point ATTRACTOR_HOME or ATTRACTOR_BLOB_URL elsewhere."
    return "Check the disk and its mount."
