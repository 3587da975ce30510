"""The lines of a log, and how they are verified. Each holds the hash of the one before."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

VERSION = 1
NO_HASH = "0" * 64
CLOSED = "closed"  # The last line of an archive.
ROTATED, ACKNOWLEDGED = "rotated", "acknowledged"  # The first line of the file that follows it.
RECALLED = "recalled"  # Marks a loss that the chain itself cannot show.

Event = dict[str, Any]
# The ledger's counts, such as the rho spent. None ever falls, so of two figures the higher is right.
Totals = Mapping[str, float]


@dataclass
class ChainReading:
    """One file's chain, as far as it has been followed."""

    offset: int = 0
    lines: int = 0
    last: str = NO_HASH
    head: str = NO_HASH  # The last synced hash that it has met.
    totals: Totals = field(default_factory=dict)  # The most that any unaltered line shows.
    torn: list[int] = field(default_factory=list)  # Lines that a crash cut short.
    broken: str | None = None  # The first break.
    fault: str | None = None  # That, or a missing end.
    events: list[Event] = field(default_factory=list)  # For a reader that keeps them.

    def follow(self, file: BinaryIO, end: int, head: str = NO_HASH) -> Iterator[Event]:
        """Yield the further events up to the byte `end`. The chain must pass through `head`."""
        file.seek(self.offset)
        while line := file.readline(end - self.offset):
            self.offset, self.lines = self.offset + len(line), self.lines + 1
            if (entry := parse(line)) is None:
                self.torn.append(self.lines)
                continue
            fault = self._take(entry)
            self.broken, self.last = self.broken or fault, entry["hash"]
            if head in (entry.get("previous"), entry["hash"]):
                self.head = head
            yield entry
        cut = "its last lines were removed or altered" if end else "it is missing or empty"
        self.fault = self.broken or (None if head in (NO_HASH, self.head) else cut)

    def _take(self, entry: Event) -> str | None:
        if entry.get("version") != VERSION:
            return f"line {self.lines} was written by another release"
        if not is_unaltered(entry):
            return f"line {self.lines} was altered"
        if "totals" in entry:
            self.totals = highest(self.totals, entry["totals"])
        if entry["event"] == RECALLED:
            return f"by line {self.lines} it had lost lines of which other records know"
        if entry["previous"] != self.last and not (self.lines == 1 and entry["event"] in (ROTATED, ACKNOWLEDGED)):
            return f"a line before line {self.lines} was removed, moved or altered"
        return None


def highest(one: Totals, other: Totals) -> Totals:
    return {**one, **above(other, one)}


def above(totals: Totals, known: Totals) -> Totals:
    return {name: count for name, count in totals.items() if count > known.get(name, 0)}


def parse(line: bytes) -> Event | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) and isinstance(entry.get("hash"), str) else None


def hashed(entry: Event) -> Event:
    fields = {key: value for key, value in entry.items() if key != "hash"}
    return fields | {"hash": hashlib.sha256(json.dumps(fields).encode()).hexdigest()}


def is_unaltered(entry: Event) -> bool:
    return bool(entry["hash"] == hashed(entry)["hash"])
