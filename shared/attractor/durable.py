"""Getting files onto the disk, and saying why that failed."""

import ctypes
import errno
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
_PIECE, _MS_SYNC = 2**24, 4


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


def sync_in_pieces(path: Path) -> None:
    """As `sync`. Redis answers nobody while it syncs its log to the same disk, so it must get its turns."""
    if sys.platform == "linux" and (size := path.stat().st_size) > _PIECE:
        msync = ctypes.CDLL(None, use_errno=True).msync  # `mmap.flush` would hold the GIL.
        code = 0
        # Some network file systems cannot map a file. They get the one sync below.
        with suppress(OSError), path.open("r+b") as file, mmap.mmap(file.fileno(), size) as pages:
            first = ctypes.addressof(ctypes.c_char.from_buffer(pages))
            for start in range(first, first + size - _PIECE, _PIECE):
                if msync(ctypes.c_void_p(start), ctypes.c_size_t(_PIECE), _MS_SYNC):
                    code = ctypes.get_errno()
        if code:  # The system reports a failed write only once.
            raise OSError(code, os.strerror(code))
    sync(path)


def remedy(code: int | None) -> str:
    """What to do about a write that failed with this errno."""
    if code in FULL:
        return "Free some space, or delete old jobs and models."
    if code in READ_ONLY:
        return "Let the service's user write there, or point ATTRACTOR_HOME or ATTRACTOR_BLOB_URL elsewhere."
    return "Check the disk and its mount."
