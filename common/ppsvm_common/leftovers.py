"""Files and folders that must not outlive the process that made them.

That process holds a lock on each. The system frees the lock however the process ends, even by SIGKILL, so any other
can tell a leftover from what is in use.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from ppsvm_common.system import LINUX, require_linux

if LINUX:
    import fcntl


@contextlib.contextmanager
def held(path: Path, mode: int, *, folder: bool = False) -> Iterator[int]:
    """Make a file or a folder, and yield its descriptor. On leaving, whatever is still at `path` is removed."""
    require_linux()
    while True:
        if folder:
            path.mkdir(mode)
            try:
                handle = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                continue
        else:
            handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with contextlib.suppress(OSError):  # Where the file system has no locks, nothing is swept either.
                fcntl.flock(handle, fcntl.LOCK_EX)
            if _is_at(handle, path):  # Otherwise a sweep came before the lock, and it is made again.
                try:
                    yield handle
                finally:
                    _remove(path, folder)
                return
        finally:
            os.close(handle)


def sweep(paths: Iterable[Path], *, folders: bool = False) -> None:
    """Remove each of these files, or folders, that is this user's and that nobody holds. Only Linux can tell."""
    for path in paths if LINUX else ():
        with contextlib.suppress(OSError):
            found = path.lstat()
            if found.st_uid == os.geteuid() and (stat.S_ISDIR if folders else stat.S_ISREG)(found.st_mode):
                handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                try:
                    fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)  # This fails while it is held.
                    if _is_at(handle, path):
                        _remove(path, folders)
                finally:
                    os.close(handle)


def _is_at(handle: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(handle), path.lstat())
    except FileNotFoundError:
        return False


def _remove(path: Path, folder: bool) -> None:
    if folder:
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
