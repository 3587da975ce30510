"""log.jsonl: who asked this party for what, what it disclosed or refused, and a second copy of the ledger's totals.

The file log.head holds the length and last hash of the log when it was last synced, so a cut-off end shows too.
"""

import contextlib
import datetime
import io
import json
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from ppsvm_common.errors import MachineFault
from ppsvm_common.files import atomic_write, locked, read_file, trying_to
from ppsvm_common.net.supervision import Stamps, stamps
from ppsvm_party.store import log_chain as chain
from ppsvm_party.store.log_chain import ChainReading, Totals
from ppsvm_party.store.log_chain import Event as Event

logger = logging.getLogger("ppsvm.party")
WAY_OUT = (
    'No job runs until its owner runs "ppsvm party log DIR --acknowledge". If a tool such as '
    'logrotate moved or emptied it, use "ppsvm party log DIR --rotate" from now on.'
)


@dataclass
class _Known:
    """What this process has verified of a log. It holds until anyone else writes, which changes the stamp."""

    stamp: Stamps
    reading: ChainReading = field(default_factory=ChainReading)
    mutex: threading.Lock = field(default_factory=threading.Lock)


_KNOWN: dict[Path, _Known] = {}


class AuditLog:
    def __init__(self, party_folder: Path) -> None:
        self.party_folder = party_folder
        self.path, self.head_path = party_folder / "log.jsonl", party_folder / "log.head"
        self._seen: Totals = {}

    def append(self, event: str, *, sync: bool = False, **details: Any) -> None:
        """Add a line, which survives a crash and, with `sync`, a power cut. `details` must hold no cell or id."""
        try:
            with locked(self.party_folder):
                entry = self._append(event, sync, details)
        except MachineFault as fault:
            unlogged = {"time": now(), "event": event, **details, "not_logged": fault.for_others().text}
            logger.error(event, extra={"entry": unlogged})
            raise
        self._seen = chain.highest(self._seen, details.get("totals", {}))
        logger.info(event, extra={"entry": entry})

    def count(self, totals: Totals) -> None:
        """Log those of the totals that have risen."""
        if risen := chain.above(totals, self.follow().totals):
            self.append("counted", sync=True, totals=risen)

    def totals(self) -> Totals:
        """Raise unless the log verifies."""
        seen, reading = self._seen, self.follow()
        if lost := chain.above(seen, reading.totals):
            # The folder went back in time. Put on disk what is now only in memory, where a restart would lose it.
            self.append(chain.RECALLED, sync=True, totals=lost)
            reading = self.follow()
        self._seen = reading.totals
        _check_whole(reading)
        return reading.totals

    def follow(self) -> ChainReading:
        """Verify the lines that this process has not yet read. Writers do not wait for that."""
        with contextlib.ExitStack() as stack:
            with locked(self.party_folder, shared=True):
                known, snapshot = self._known(), stack.enter_context(self._snapshot())
            with known.mutex:
                if known.reading.offset <= snapshot[1]:  # Or else another thread has read further meanwhile.
                    for _ in known.reading.follow(*snapshot):
                        pass
                return ChainReading(totals=known.reading.totals, fault=known.reading.fault)

    def read(self) -> ChainReading:
        """Verify every line afresh, and keep the events."""
        reading = ChainReading()
        with contextlib.ExitStack() as stack:
            with locked(self.party_folder, shared=True):
                snapshot = stack.enter_context(self._snapshot())
            reading.events = list(reading.follow(*snapshot))
        return reading

    def rotate(self, by: str, salvaged: Totals | None = None) -> Path:
        """Archive the log, and begin a new one with its last hash and its totals. A crash leaves one or the other.

        A damaged log needs `salvaged`, the totals that other records show.
        """
        with locked(self.party_folder):
            reading, archive = ChainReading(), self.path.with_name(f"log-{re.sub('[-:.]', '', now()[:23])}Z.jsonl")
            with self._snapshot() as snapshot:
                for _ in reading.follow(*snapshot):
                    pass
            if salvaged is None:
                _check_whole(reading)
            details = {"by": by, "archive": archive.name}
            last = self._append(chain.CLOSED, True, details)["hash"]
            with atomic_write(archive, private=True) as copy, self.path.open("rb") as file:
                shutil.copyfileobj(file, copy)
            self._move_head(0, last, sync=True)  # This is true of both the old file and the new.
            opening: Event = {**details, "totals": chain.highest(reading.totals, salvaged or {})}
            opening |= {"fault": reading.fault} if reading.fault else {}
            entry = _entry(chain.ACKNOWLEDGED if reading.fault else chain.ROTATED, opening, last)
            with atomic_write(self.path, private=True) as new:
                length = new.write(json.dumps(entry).encode() + b"\n")
            self._move_head(length, entry["hash"])
        return archive

    def _append(self, event: str, sync: bool, details: Event) -> Event:
        with trying_to("write to its log"), open(self.path, "a+b", opener=_private) as file:
            known, size = self._known(), file.seek(0, os.SEEK_END)
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            # Chained to the synced hash if the end is gone, so that writing on never hides the gap.
            length, previous = self._head()
            file.seek(length)
            lines = map(chain.parse, reversed(file.read().split(b"\n")))
            entry = _entry(event, details, next((old["hash"] for old in lines if old), previous))
            file.write((b"\n" if torn else b"") + json.dumps(entry).encode() + b"\n")
            file.flush()
            # The system's own stamps are coarse, and would hide an edit that came just after this write.
            os.utime(file.fileno(), ns=(time.time_ns(),) * 2)
            known.stamp = stamps([self.path])
            if sync:
                os.fsync(file.fileno())
                self._move_head(file.tell(), entry["hash"])
        return entry

    @contextlib.contextmanager
    def _snapshot(self) -> Iterator[tuple[BinaryIO, int, str]]:
        """The file, its length and its head. Taken under the lock, they outlast any append or rotation."""
        with trying_to("read its log"), self.path.open("rb") if self.path.exists() else io.BytesIO() as file:
            yield file, file.seek(0, os.SEEK_END), self._head()[1]

    def _known(self) -> _Known:
        stamp, known = stamps([self.path]), _KNOWN.get(self.path)
        if known is None or known.stamp != stamp:
            known = _KNOWN[self.path] = _Known(stamp)
        return known

    def _head(self) -> tuple[int, str]:
        match read_file(self.head_path).decode(errors="replace").split() if self.head_path.exists() else []:
            case [length, digest] if length.isdecimal():
                return int(length), digest
        return 0, chain.NO_HASH

    def _move_head(self, length: int, digest: str, *, sync: bool = False) -> None:
        # One short write of fixed size, in place. If it is lost, the older head is still true.
        with trying_to("write to its log"), open(_private(self.head_path, os.O_WRONLY | os.O_CREAT), "w") as file:
            print(f"{length:018} {digest}", file=file, flush=True)
            if sync:
                os.fsync(file.fileno())


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def _entry(event: str, details: Event, previous: str) -> Event:
    return chain.hashed({"version": chain.VERSION, "time": now(), "event": event, **details, "previous": previous})


def _check_whole(reading: ChainReading) -> None:
    if reading.fault:
        raise MachineFault(f"its log does not verify: {reading.fault}.", WAY_OUT, public=True)


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)
