"""Faults in words that may reach the coordinator or a log. An error's own text may quote a cell or an id."""

import json
import logging
import sys
import traceback
from pathlib import Path

from ppsvm_common.errors import BadInput, PpsvmError
from ppsvm_party.policy.audit_log import Event, now


def for_coordinator(error: BaseException) -> PpsvmError:
    """Return an error that may leave the party."""
    if isinstance(error, PpsvmError):
        return error.for_others()
    if isinstance(error, MemoryError):
        return BadInput("the job needs more memory than its machine has.", "Use fewer rows or columns.", public=True)
    return PpsvmError('its daemon met an internal error, which "ppsvm party log" shows there.', public=True)


def for_log(error: BaseException) -> Event:
    """Return the public wording, and where to look: the line of a table or, if the wording is no help, of the code."""
    details: Event = {"message": for_coordinator(error).text}
    if isinstance(error, PpsvmError) and error.public:
        return details | ({"at": error.place} if error.place else {})
    frames = traceback.extract_tb(error.__traceback__)
    calls = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
    return details | {"exception": type(error).__name__, "calls": calls}


def log_to_standard_error() -> None:
    """Make the whole process log one JSON object a line."""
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
