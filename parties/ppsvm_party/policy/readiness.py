"""Whether a party's folder would let a job through. The daemon, its health check and the preflight all ask this."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from ppsvm_common.errors import MachineFault
from ppsvm_common.files import trying_to
from ppsvm_party.policy.audit_log import AuditLog

_ROOM = 1 << 20  # For a job's lines in the log, its ledger's files and a model of ordinary size.
_WRITTEN = ("", "ledger", "models", "staged")  # Each may be a mount of its own.


def check_ready(folder: Path) -> None:
    """Raise, in words that may leave, the fault of the disk or the log that a job would meet. Nothing is changed."""
    for name in _WRITTEN:
        if not name or os.path.lexists(folder / name):
            _check_writable(folder / name, f"its {name}/ folder" if name else "its folder")
    log = AuditLog(folder)
    for path in log.path, log.head_path:
        with trying_to(f"write to its {path.name}"), contextlib.suppress(FileNotFoundError):
            os.close(os.open(path, os.O_RDWR))
    log.totals()


def _check_writable(folder: Path, called: str) -> None:
    with trying_to(f"write to {called}"), tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"\0")
        if shutil.disk_usage(folder).free < _ROOM:
            raise MachineFault(f"the disk of {called} is full: a job needs {_ROOM >> 20} MiB free.", public=True)
