"""Keeping a member's folder from the machine's other users, and free of what a killed process left in it."""

import os
import stat
from pathlib import Path

from ppsvm_common.files import sweep_drafts
from ppsvm_common.study.job import ID_GLOB

_OTHERS = 0o077
_MODEL_FOLDERS = ("models", "staged/*/models")
_MODEL_FILES = f"{ID_GLOB}.ppsvm"
# The folder may hold its owner's own files too, so only these are looked into.
_SUBFOLDERS = (*_MODEL_FOLDERS, "earlier", "ledger/**")


def protect_folder(folder: Path) -> list[str]:
    """Close the folder and its models to other users, and sweep it. Returns notices of what was or was not changed."""
    sweep_folder(folder)
    notices = []
    if _is_open(folder):
        if reason := _why_shared(folder) or _close(folder):
            notices.append(f"Other users can open {folder}. It is left so, since {reason}.")
        else:
            notices.append(f"Other users could open {folder}. Now only its owner can (mode 0700).")
    models = (path for where in _MODEL_FOLDERS for path in folder.glob(f"{where}/{_MODEL_FILES}"))
    reasons = [_close(path) for path in models if not path.is_symlink() and _is_open(path)]
    if "" in reasons:
        notices.append(f"Other users could read models in {folder}. Now only their owner can (mode 0600).")
    if _is_open(folder) and (reason := max(reasons, default="")):
        notices.append(f"Other users can read a model in {folder}. It is left so, since {reason}.")
    return notices


def sweep_folder(folder: Path) -> None:
    for each in folder, *(found for where in _SUBFOLDERS for found in folder.glob(where)):
        sweep_drafts(each)


def _is_open(path: Path) -> bool:
    try:
        return bool(path.stat().st_mode & _OTHERS)
    except OSError:  # A staged model may have just been moved.
        return False


def _why_shared(folder: Path) -> str:
    """Say why the folder serves more than its member, so that to close it could break something else."""
    remedy = "a member is safer in a folder of its own"
    if Path(os.path.expanduser("~")).resolve().is_relative_to(folder.resolve()):
        return f"it is your home folder or holds it; {remedy}"
    found = folder.stat()
    owners = {entry.lstat().st_uid for entry in folder.glob("*/") if entry.name != "lost+found"}
    return f"other users keep files there; {remedy}" if found.st_mode & stat.S_ISVTX or owners - {found.st_uid} else ""


def _close(path: Path) -> str:
    """Take every right from other users, or say why not."""
    try:
        found = path.stat()
        if found.st_uid != os.geteuid():
            return "it belongs to another user"
        path.chmod(stat.S_IMODE(found.st_mode) & ~_OTHERS)
    except OSError as error:
        return f"its mode cannot be changed: {error.strerror}"
    return "its file system keeps no modes" if _is_open(path) else ""
