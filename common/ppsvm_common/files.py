"""Reading and writing files. A crash leaves either the old file or the whole new one."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ppsvm_common.errors import BadInput


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path`, durably, if the block succeeds. `private` means mode 0600.

    Otherwise a file that is there keeps its mode. A link is followed.
    """
    check_replaceable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    with _reporting(f"cannot write {path}", "cannot write to its disk"):
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666), "wb") as file:
            try:
                if not private and target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                os.replace(draft, target)
            finally:
                draft.unlink(missing_ok=True)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_replaceable(path: Path) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        what = "a folder" if os.path.isdir(path) else "a device or a pipe"
        raise BadInput(f"{path} is {what}.", "Name a file to write.", public=f"one of its files is {what}.")


def read_file(path: Path) -> bytes:
    with _reporting(f"cannot read {path}", "cannot read one of its files"):
        return path.read_bytes()


@contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Make the folder if need be, and hold it. Without `wait`, a folder that is held raises BlockingIOError."""
    with _reporting(f"cannot use {folder}", "cannot use its folder"):
        folder.mkdir(exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(handle)


@contextmanager
def _reporting(what: str, without_path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{what}: {error.strerror}.", public=f"{without_path}: {error.strerror}.") from None
