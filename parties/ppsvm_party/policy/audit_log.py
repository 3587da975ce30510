"""log.jsonl: who asked this party for what, and what it disclosed or refused. Each line is chained to the one before.

The file log.head holds the length and last hash of the log when it was last synced, so a cut-off end shows too.
"""

import datetime
import hashlib
import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppsvm_common.errors import BadInput
from ppsvm_common.files import locked, read_file

VERSION = 1
_FIRST = "0" * 64

Event = dict[str, Any]
logger = logging.getLogger("ppsvm.party")


@dataclass
class LogContents:
    events: list[Event] = field(default_factory=list)
    torn: list[int] = field(default_factory=list)  # Lines that a crash cut short.
    fault: str | None = None


@dataclass(frozen=True)
class AuditLog:
    party_folder: Path

    @property
    def path(self) -> Path:
        return self.party_folder / "log.jsonl"

    def append(self, event: str, *, sync: bool = False, **details: Any) -> None:
        """Add a line, which survives a crash and, with `sync`, a power cut. `details` must hold no cell or id."""
        try:
            with locked(self.party_folder), open(self.path, "a+b", opener=_private) as file:
                # Chained to the synced hash if the end is gone, so that writing on never hides the gap.
                length, previous = self._head()
                file.seek(length)
                lines = file.read().split(b"\n")
                previous = next((old["hash"] for old in map(_parse, reversed(lines)) if old), previous)
                entry = {"version": VERSION, "time": now(), "event": event, **details, "previous": previous}
                entry["hash"] = _hash(entry)
                file.write((b"\n" if lines[-1] else b"") + json.dumps(entry).encode() + b"\n")
                file.flush()
                if sync:
                    os.fsync(file.fileno())
                    self._move_head(file.tell(), entry["hash"])
        except OSError as error:
            raise BadInput(f"cannot write to its log: {error.strerror}.", public=True) from None
        logger.info(event, extra={"entry": entry})

    def read(self) -> LogContents:
        """Return every event, and the first break in the chain."""
        reading, previous, (_, head) = LogContents(), _FIRST, self._head()
        lines = read_file(self.path).splitlines() if self.path.exists() else []
        for number, line in enumerate(lines, 1):
            entry = _parse(line)
            if entry is None:
                reading.torn.append(number)
                continue
            if entry.get("version") != VERSION:
                reading.fault = reading.fault or f"line {number} was written by another release"
            elif entry["hash"] != _hash(entry):
                reading.fault = reading.fault or f"line {number} was altered"
            elif entry.get("previous") != previous:
                reading.fault = reading.fault or f"a line before line {number} was removed, moved or altered"
            previous = entry["hash"]
            reading.events.append(entry)
        if head not in (_FIRST, *(entry["hash"] for entry in reading.events)):
            reading.fault = reading.fault or "its last lines were removed or altered"
        return reading

    def _head(self) -> tuple[int, str]:
        path = self.path.with_suffix(".head")
        match read_file(path).decode(errors="replace").split() if path.exists() else []:
            case [length, digest] if length.isdecimal():
                return int(length), digest
        return 0, _FIRST

    def _move_head(self, length: int, digest: str) -> None:
        # One short write of fixed size, in place. If it is lost, the older head is still true.
        with open(_private(self.path.with_suffix(".head"), os.O_WRONLY | os.O_CREAT), "w") as file:
            file.write(f"{length:018} {digest}\n")


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _parse(line: bytes) -> Event | None:
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    return entry if isinstance(entry, dict) and isinstance(entry.get("hash"), str) else None


def _hash(entry: Event) -> str:
    return hashlib.sha256(json.dumps({key: entry[key] for key in entry if key != "hash"}).encode()).hexdigest()
