"""Reading and writing files. A crash leaves either the old file or the whole new one."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ppsvm_common.errors import BadInput, MachineFault
from ppsvm_common.leftovers import held, sweep
from ppsvm_common.system import LINUX, require_linux

if LINUX:
    import fcntl


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path`, durably, if the block succeeds. `private` means mode 0600.

    Otherwise a file that is there keeps its mode. A link is followed.
    """
    check_replaceable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    with trying_to("write to its disk", f"write {path}"):
        target.parent.mkdir(parents=True, exist_ok=True)
        sweep_drafts(target.parent, target.name)
        with (_replacing if LINUX else _replacing_portably)(target, draft, 0o600 if private else 0o666) as file:
            if not private and target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def _replacing(target: Path, draft: Path, mode: int) -> Iterator[BinaryIO]:
    with held(draft, mode) as handle, open(handle, "wb", closefd=False) as file:
        yield file
        os.replace(draft, target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def _replacing_portably(target: Path, draft: Path, mode: int) -> Iterator[BinaryIO]:
    """Windows cannot lock a file as Linux does, rename one that is open, or open a folder."""
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
        try:
            os.replace(draft, target)
        except PermissionError:
            raise MachineFault(f"cannot replace {target}: it is read-only, or open in another program.") from None
    finally:
        with suppress(FileNotFoundError):
            draft.chmod(mode)  # Nor can it remove a read-only file.
            draft.unlink()


def sweep_drafts(folder: Path, name: str | None = None) -> None:
    """Remove what a killed `atomic_write` left in the folder: of the file `name`, or else of any."""
    pattern = re.compile(rf"\.{re.escape(name) if name else '.+'}\.[0-9a-f]{{8}}\.tmp")
    with suppress(OSError):
        sweep(folder / entry for entry in os.listdir(folder) if pattern.fullmatch(entry))


def make_private_folder(folder: Path) -> None:
    """Make the folder with mode 0700. One that is there is left as it is."""
    with trying_to("write to its disk", f"make {folder}"):
        folder.mkdir(0o700, parents=True, exist_ok=True)


def check_replaceable(path: Path) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        what = "a folder" if os.path.isdir(path) else "a device or a pipe"
        raise BadInput(f"{path} is {what}.", "Name a file to write.", public=f"one of its files is {what}.")


def read_file(path: Path) -> bytes:
    with trying_to("read one of its files", f"read {path}"):
        return path.read_bytes()


@contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Make the folder if need be, and hold it. Without `wait`, a folder that is held raises BlockingIOError."""
    require_linux()
    with trying_to("use its folder", f"use {folder}"):
        folder.mkdir(exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(handle)


@contextmanager
def trying_to(action: str, with_path: str = "") -> Iterator[None]:
    """Report a fault of the disk. `action` may be told to other members, and `with_path` says it for this one."""
    try:
        yield
    except OSError as error:
        told, own = (f"cannot {words}: {error.strerror}." for words in (action, with_path or action))
        raise MachineFault(own, public=told if with_path else True) from None
