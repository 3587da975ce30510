"""Faults in words that are fit for a log. An error's own text may quote a cell or an id, so it is never logged."""

import json
import logging
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from ppsvm_common.errors import BadInput, PpsvmError
from ppsvm_party.policy.audit_log import Event, now


def for_coordinator(error: BaseException) -> PpsvmError:
    """An error whose `public` text may leave the party."""
    if isinstance(error, PpsvmError):
        return error
    if isinstance(error, MemoryError):
        return BadInput("the job needs more memory than its machine has. Use fewer rows or columns.")
    return PpsvmError('its daemon met an internal error, which "ppsvm party log" shows there.')


def for_log(error: BaseException, files: Iterable[str] = ()) -> Event:
    """The public wording, and where to look: the line of one of these table files, or of the code."""
    details: Event = {"message": for_coordinator(error).public}
    if not isinstance(error, PpsvmError):
        frames = traceback.extract_tb(error.__traceback__)
        calls = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
        return details | {"exception": type(error).__name__, "calls": calls}
    for file in files:
        if place := re.search(rf"(?<![\w.-]){re.escape(file)} (line|row) \d+", str(error)):
            return details | {"at": place[0]}
    return details


def log_to_standard_error() -> None:
    """One JSON object a line, for the whole process."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ppsvm.party").setLevel(logging.INFO)
    logging.captureWarnings(True)
    sys.excepthook = lambda *raised: logging.critical("crashed", exc_info=raised)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = getattr(record, "entry", None)
        if entry is None:  # A library's record: only its origin is safe to keep.
            entry = {"time": now(), "event": record.levelname.lower(), "from": f"{record.name}:{record.lineno}"}
            if record.exc_info and record.exc_info[1]:
                entry |= for_log(record.exc_info[1])
        return json.dumps(entry)
