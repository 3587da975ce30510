"""A party's privacy budget: the sum of rho over every noisy release in the life of its folder.

It is kept twice, in ledger/budget.json and in the log, and jobs stop unless the two agree. A charge is written to the
ledger, then to the log, and is then marked as logged. So a crash on the way never looks like a log that was cut.
"""

import contextlib
import hashlib
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from ppsvm_common.errors import BadInput, PpsvmError, Refused
from ppsvm_common.files import atomic_write, locked, read_file
from ppsvm_common.schema import Schema
from ppsvm_common.study.description import Finding
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.audit_log import AuditLog, Event, LogCursor, is_unaltered

LEDGER_FOLDER = "ledger"
# The events of the log that hold a `LedgerEntry`.
CHARGED, MENDED, _RECALLED = "charged", "mended", "recalled"


class LedgerEntry(Schema):
    """One charge, and the total after it. The default is the state of a folder that has had none."""

    number: NonNegativeInt = 0
    job: str = ""
    purpose: str = ""
    rho: NonNegativeFloat = 0.0
    spent_rho: NonNegativeFloat = 0.0

    @classmethod
    def in_event(cls, event: Event) -> Self | None:
        if event.get("event") in (CHARGED, MENDED, _RECALLED) and is_unaltered(event):
            with contextlib.suppress(BadInput):  # The chain reports a line of another release.
                return cls.parse({name: event.get(name) for name in cls.model_fields}, "the log")
        return None

    def or_more(self, other: "LedgerEntry") -> "LedgerEntry":
        return LedgerEntry(number=max(self.number, other.number), spent_rho=max(self.spent_rho, other.spent_rho))

    def covers(self, other: "LedgerEntry") -> bool:
        return self.number >= other.number and self.spent_rho >= other.spent_rho


class _Stored(Schema):
    version: Literal[1] = 1
    last: LedgerEntry
    logged: bool
    checksum: str

    @model_validator(mode="after")
    def _check_sum(self) -> Self:
        if self.checksum != _checksum(self.last, self.logged):
            raise ValueError("the checksum is wrong")
        return self


@dataclass
class _Tally:
    """What the log says of the budget, as far as it has been read."""

    cursor: LogCursor = field(default_factory=LogCursor)
    last: LedgerEntry = field(default_factory=LedgerEntry)
    most: LedgerEntry = field(default_factory=LedgerEntry)
    recalled: bool = False
    in_models: float | None = None  # Read only if there is no other record.


@dataclass(frozen=True)
class _State:
    stored: LedgerEntry | None  # None unless the ledger is there and whole.
    most: LedgerEntry  # The most that any record shows.
    fault: str | None
    trusted: bool  # Whether a whole record vouches for `most`.
    in_log: bool  # Whether the log has the ledger's last charge.


class Budget:
    """Keep one for as long as the daemon runs: it reads each line of the log once, and remembers what it has seen.

    Every method waits for the disk. While the records are damaged, `spent`, `check` and `charge` raise `Refused`.
    """

    def __init__(self, folder: Path, policy: Policy) -> None:
        self._policy, self._log = policy, AuditLog(folder)
        self.path = folder / LEDGER_FOLDER / "budget.json"
        self._mutex, self._tally, self._seen = threading.Lock(), _Tally(), LedgerEntry()

    def spent(self) -> float:
        with self._held(writing=False):
            return self._sound_state().most.spent_rho

    def spent_or_fault(self) -> float | Finding:
        """For a description, which damage must not stop: scoring and the exact modes need no budget."""
        try:
            return self.spent()
        except PpsvmError as error:
            return Finding.of("budget", error, public=True)

    def check(self, rho: float) -> None:
        self._policy.check_budget(self.spent(), rho)

    def charge(self, job_id: str, rho: float, purpose: str) -> int:
        """Spend `rho` for good. Returns the charge's number, which counts from 1 over the life of the folder."""
        if not 0 < rho < math.inf:
            raise BadInput("a charge to its privacy budget must be a positive number.", public=True)
        with self._held(writing=True):
            state = self._sound_state()
            self._policy.check_budget(state.most.spent_rho, rho)
            if state.stored and not state.in_log:  # A crash came between the two writes.
                self._log.append(CHARGED, sync=True, **state.stored.model_dump())
            # Rounded up, so that a charge is never too small to count.
            total = max(state.most.spent_rho + rho, math.nextafter(state.most.spent_rho, math.inf))
            charge = LedgerEntry(number=state.most.number + 1, job=job_id, purpose=purpose, rho=rho, spent_rho=total)
            self._store(charge, logged=False)
            self._log.append(CHARGED, sync=True, **charge.model_dump())
            self._store(charge, logged=True)
            self._seen = charge
            return charge.number

    def mend(self, by: str, at_least: float | None = None) -> bool:
        """Make the records agree on the most that any of them shows, or on `at_least` if that is more.

        Returns whether there was anything to do.
        """
        with self._held(writing=True):
            state = self._state()
            spent, number = max(state.most.spent_rho, at_least or 0.0), state.most.number + 1
            if not state.fault and spent == state.most.spent_rho:
                return False
            if state.fault and not state.trusted and at_least is None:
                raise BadInput(
                    f"No whole record of the budget is left: {state.fault}.",
                    f"What is left shows that epsilon {self._policy.spent_epsilon(spent):g} or more was spent. Find "
                    'the true figure, as in the coordinator\'s last "ppsvm check", and give it with --spent-epsilon.',
                )
            if not (state.fault and state.trusted):
                # Charges of unknown numbers were lost. No folder has had one a second since 1970.
                number = max(number, int(time.time()))
            purpose = state.fault or "the owner raised what is spent"
            charge = LedgerEntry(number=number, purpose=purpose, rho=spent - state.most.spent_rho, spent_rho=spent)
            self._log.append(MENDED, sync=True, by=by, **charge.model_dump())
            self._store(charge, logged=True)
            return True

    @contextlib.contextmanager
    def _held(self, *, writing: bool) -> Iterator[None]:
        # A reader makes no folder, since it may be another user than the daemon's.
        folder = self.path.parent
        with self._mutex, locked(folder) if writing or folder.exists() else contextlib.nullcontext():
            yield

    def _sound_state(self) -> _State:
        state = self._state()
        if state.fault:
            raise Refused(
                f"its privacy budget cannot be trusted: {state.fault}.",
                'No job under --disclose model runs until its owner has run "ppsvm party budget DIR --mend".',
                public=True,
            )
        self._seen = state.most
        return state

    def _state(self) -> _State:
        stored, fault = None, None
        if self.path.exists():
            try:
                stored = _Stored.parse(read_file(self.path), self.path.name)
            except BadInput:
                fault = "ledger/budget.json is altered, cut short, unreadable or from a later release"
        last, tally = stored.last if stored else LedgerEntry(), self._read_log()
        if not last.or_more(tally.most).covers(self._seen):
            # Both records went back at once. Put on disk what is now only in memory, where a restart would lose it.
            self._log.append(_RECALLED, sync=True, **self._seen.model_dump())
            tally = self._read_log()
        most, in_log = last.or_more(tally.most), last == tally.last
        interrupted = stored is not None and not stored.logged and last.number == tally.last.number + 1
        if tally.recalled:
            fault = "its ledger and its log both show less than the daemon has charged"
        elif tally.cursor.fault:
            fault = f"its log does not verify, as {tally.cursor.fault}"
        elif not fault and not (in_log or interrupted):
            if stored is None:
                fault = "ledger/budget.json is missing, though its log has charges"
            elif last.number <= tally.last.number:
                fault = "ledger/budget.json is older than its log, or does not match it"
            else:
                fault = "its log lacks charges that ledger/budget.json has"
        if stored is None and not most.number:
            tally.in_models = self._charged_in_models() if tally.in_models is None else tally.in_models
            most = LedgerEntry(spent_rho=tally.in_models)
            if tally.in_models:
                fault = fault or "it holds models that were charged for, but its ledger and its log show no charge"
        fault = fault or (None if last.covers(most) else "its log shows more than ledger/budget.json")
        whole = [last] if stored else []
        whole += [tally.most] if tally.most.number and not tally.cursor.fault else []
        trusted = any(record.covers(most) for record in whole)
        return _State(last if stored else None, most, fault, trusted, in_log)

    def _read_log(self) -> _Tally:
        if not self._log.only_grew(self._tally.cursor):
            self._tally = _Tally()
        tally = self._tally
        for event in self._log.follow(tally.cursor):
            if charge := LedgerEntry.in_event(event):
                tally.last, tally.most = charge, tally.most.or_more(charge)
                if event["event"] == MENDED:  # The owner has answered for all before this line.
                    tally.cursor.fault, tally.recalled = None, False
                tally.recalled |= event["event"] == _RECALLED
        return tally

    def _charged_in_models(self) -> float:
        total = 0.0
        for path in model_path(self._log.party_folder, "any").parent.glob("*.ppsvm"):
            with contextlib.suppress(BadInput):  # A damaged model is no record.
                total += privacy.rho if (privacy := Model.load(path).header.privacy) else 0
        return total

    def _store(self, charge: LedgerEntry, *, logged: bool) -> None:
        stored = _Stored(last=charge, logged=logged, checksum=_checksum(charge, logged))
        with atomic_write(self.path, private=True) as file:
            file.write(stored.model_dump_json().encode())


def _checksum(charge: LedgerEntry, logged: bool) -> str:
    terms = charge.number, charge.job, charge.purpose, charge.rho.hex(), charge.spent_rho.hex(), logged
    return hashlib.sha256(ascii(terms).encode()).hexdigest()
