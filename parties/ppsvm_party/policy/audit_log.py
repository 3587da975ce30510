"""log.jsonl: who asked this party for what, and what it disclosed or refused. Each line is chained to the one before.

The file log.head holds the length and last hash of the log when it was last synced, so a cut-off end shows too.
"""

import datetime
import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator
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


@dataclass
class LogCursor:
    """How far a reader has followed the chain."""

    offset: int = 0
    lines: int = 0
    previous: str = _FIRST
    head: str = _FIRST  # The last synced hash that it has met.
    edition: object = None
    torn: list[int] = field(default_factory=list)
    fault: str | None = None


# By log: its file's state when this process last wrote or looked, and a token that lasts until anyone else writes.
_EDITIONS: dict[Path, tuple[tuple[int, ...], object]] = {}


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
                edition, size = self._edition(), file.seek(0, os.SEEK_END)
                torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                # Chained to the synced hash if the end is gone, so that writing on never hides the gap.
                length, previous = self._head()
                file.seek(length)
                lines = file.read().split(b"\n")
                previous = next((old["hash"] for old in map(_parse, reversed(lines)) if old), previous)
                entry = {"version": VERSION, "time": now(), "event": event, **details, "previous": previous}
                entry["hash"] = _hash(entry)
                file.write((b"\n" if torn else b"") + json.dumps(entry).encode() + b"\n")
                file.flush()
                # The system's own stamps are coarse, and would hide an edit that came just after this write.
                os.utime(file.fileno(), ns=(time.time_ns(),) * 2)
                _EDITIONS[self.path] = self._stamp(), edition
                if sync:
                    os.fsync(file.fileno())
                    self._move_head(file.tell(), entry["hash"])
        except OSError as error:
            raise BadInput(f"cannot write to its log: {error.strerror}.", public=True) from None
        logger.info(event, extra={"entry": entry})

    def read(self) -> LogContents:
        """Return every event, and the first break in the chain."""
        cursor = LogCursor()
        return LogContents(list(self.follow(cursor)), cursor.torn, cursor.fault)

    def only_grew(self, cursor: LogCursor) -> bool:
        """Whether nothing but this process's own appends has touched the log since the cursor began."""
        with locked(self.party_folder, shared=True):
            return cursor.edition is self._edition()

    def follow(self, cursor: LogCursor) -> Iterator[Event]:
        """Yield the events after the cursor, and move it. It keeps the first break in the chain."""
        with locked(self.party_folder, shared=True):
            cursor.edition = cursor.edition or self._edition()
            (_, head), (size, *_) = self._head(), self._stamp()
        for line in self._lines(cursor.offset, size):
            continued = line == b"\n" and cursor.torn[-1:] == [cursor.lines]  # The next append ended a torn line.
            cursor.offset, cursor.lines = cursor.offset + len(line), cursor.lines + (not continued)
            entry, number = _parse(line), cursor.lines
            if entry is None:
                cursor.torn += [] if continued else [number]
                continue
            if entry.get("version") != VERSION:
                cursor.fault = cursor.fault or f"line {number} was written by another release"
            elif not is_unaltered(entry):
                cursor.fault = cursor.fault or f"line {number} was altered"
            elif entry.get("previous") != cursor.previous:
                cursor.fault = cursor.fault or f"a line before line {number} was removed, moved or altered"
            cursor.previous = entry["hash"]
            if cursor.previous == head:
                cursor.head = head
            yield entry
        if head not in (_FIRST, cursor.head):
            cursor.fault = cursor.fault or "its last lines were removed or altered"

    def _lines(self, start: int, end: int) -> Iterator[bytes]:
        if start >= end:
            return
        try:
            with open(self.path, "rb") as file:
                file.seek(start)
                while line := file.readline(end - file.tell()):
                    yield line
        except OSError as error:
            raise BadInput(f"cannot read its log: {error.strerror}.", public=True) from None

    def _stamp(self) -> tuple[int, ...]:
        """The file's size, and all else that a write changes."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return (0,)
        except OSError as error:
            raise BadInput(f"cannot read its log: {error.strerror}.", public=True) from None
        return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns

    def _edition(self) -> object:
        stamp = self._stamp()
        if self.path not in _EDITIONS or _EDITIONS[self.path][0] != stamp:
            _EDITIONS[self.path] = stamp, object()
        return _EDITIONS[self.path][1]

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


def is_unaltered(event: Event) -> bool:
    return bool(event["hash"] == _hash(event))


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _parse(line: bytes) -> Event | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) and isinstance(entry.get("hash"), str) else None


def _hash(entry: Event) -> str:
    return hashlib.sha256(json.dumps({key: entry[key] for key in entry if key != "hash"}).encode()).hexdigest()
