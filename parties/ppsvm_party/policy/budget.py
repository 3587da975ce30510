"""A party's privacy budget: the sum of rho over every noisy release in the life of its folder.

It is kept twice, in ledger/budget.json and in the log, and jobs stop unless the two agree. A charge is written to the
ledger, then to the log, and is then marked as logged. So a crash on the way never looks like a log that was cut.
"""

import contextlib
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt

from ppsvm_common.errors import BadInput, PpsvmError, Refused
from ppsvm_common.files import locked
from ppsvm_common.schema import Schema
from ppsvm_common.study.description import Finding
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.store.ledger_files import LEDGER_FOLDER, whole_record, write_record
from ppsvm_party.store.log_chain import Totals, above
from ppsvm_party.store.staging import stored_models

CHARGED, MENDED = "charged", "mended"
# Totals in the log. Charges from the number `_IN_DOUBT` on may have been lost from both records.
CHARGES, SPENT, _IN_DOUBT = "charges", "spent_rho", "charge_in_doubt"


class _Charge(Schema):
    """One charge, and the total after it. The default is the state of a folder that has had none."""

    number: NonNegativeInt = 0
    job: str = ""
    purpose: str = ""
    rho: NonNegativeFloat = 0.0
    spent_rho: NonNegativeFloat = 0.0

    @property
    def totals(self) -> Totals:
        return {CHARGES: self.number, SPENT: self.spent_rho}


class _Stored(Schema):
    version: Literal[1] = 1
    last: _Charge = _Charge()
    logged: bool = True


@dataclass(frozen=True)
class _State:
    number: int  # This and `spent` are the most that any record shows.
    spent: float
    fault: str | None = None
    trusted: bool = True  # Whether a whole record vouches for them.
    unlogged: _Charge | None = None  # A crash came between its two writes.


class Budget:
    """Keep one for as long as the daemon runs, since its log remembers the totals that it has seen.

    Every method waits for the disk. While the records are damaged, `spent`, `check` and `charge` raise.
    """

    def __init__(self, folder: Path, policy: Policy) -> None:
        self.policy, self._log = policy, AuditLog(folder)
        self.path = folder / LEDGER_FOLDER / "budget.json"

    def spent(self) -> float:
        # A reader makes no folder, since it may be another user than the daemon's.
        with locked(self.path.parent) if self.path.parent.exists() else contextlib.nullcontext():
            return self._sound_state().spent

    def spent_or_fault(self) -> float | Finding:
        """For a description, which damage must not stop: scoring and the exact modes need no budget."""
        try:
            return self.spent()
        except PpsvmError as error:
            return Finding.of("budget", error, public=True)

    def check(self, rho: float) -> None:
        self.policy.check_budget(self.spent(), rho)

    def charge(self, job_id: str, rho: float, purpose: str) -> int:
        """Spend `rho` for good. Returns the charge's number, which counts from 1 over the life of the folder."""
        if not 0 < rho < math.inf:
            raise BadInput("a charge to its privacy budget must be a positive number.", public=True)
        with locked(self.path.parent):
            state = self._sound_state()
            self.policy.check_budget(state.spent, rho)
            if state.unlogged:
                self._enter(CHARGED, state.unlogged)
            # Rounded up, so that a charge is never too small to count.
            total = max(state.spent + rho, math.nextafter(state.spent, math.inf))
            charge = _Charge(number=state.number + 1, job=job_id, purpose=purpose, rho=rho, spent_rho=total)
            write_record(_Stored(last=charge, logged=False), self.path)
            self._enter(CHARGED, charge)
            return charge.number

    def mend(self, by: str, at_least: float | None = None) -> bool:
        """Make the records agree on the most that any of them shows, or on `at_least` if that is more.

        Returns whether there was anything to do.
        """
        with locked(self.path.parent):
            state = self._state()
            spent, number = max(state.spent, at_least or 0.0), state.number + 1
            if not state.fault and spent == state.spent:
                return False
            if not state.trusted and at_least is None:
                raise BadInput(
                    f"No whole record of the budget is left: {state.fault}.",
                    f"What is left shows that epsilon {self.policy.spent_epsilon(spent):g} or more was spent. Find "
                    'the true figure, as in the coordinator\'s last "ppsvm check", and give it with --spent-epsilon.',
                )
            if not (state.fault and state.trusted):
                # Charges of unknown numbers were lost. No folder has had one a second since 1970.
                number = max(number, int(time.time()))
            purpose = state.fault or "the owner raised what is spent"
            self._enter(
                MENDED, _Charge(number=number, purpose=purpose, rho=spent - state.spent, spent_rho=spent), by=by
            )
            return True

    def begin(self, logged: Totals) -> None:
        """Write down that nothing is spent, so that from now on a missing file is a lost one. Needs the lock."""
        if not (self.path.exists() or logged.keys() & {CHARGES, _IN_DOUBT} or self._charged_in_models()):
            write_record(_Stored(), self.path)

    def is_ahead_of(self, logged: Totals) -> bool:
        return bool((stored := self._stored()) and stored.logged and above(stored.last.totals, logged))

    def salvage(self, logged: Totals) -> Totals:
        """Return the totals that follow a damaged log. They are in doubt unless the ledger vouches for them."""
        stored, left = self._stored(), {name: logged.get(name, 0) for name in (CHARGES, SPENT)}
        if stored and not above(left, stored.last.totals):
            return stored.last.totals
        return {_IN_DOUBT: left[CHARGES] + 1}

    def _enter(self, event: str, charge: _Charge, **details: str) -> None:
        details |= {"job": charge.job, "purpose": charge.purpose}
        self._log.append(event, sync=True, **details, rho=charge.rho, totals=charge.totals)
        write_record(_Stored(last=charge), self.path)

    def _sound_state(self) -> _State:
        state = self._state()
        if state.fault:
            raise Refused(
                f"its privacy budget cannot be trusted: {state.fault}.",
                'No job under --disclose model runs until its owner has run "ppsvm party budget DIR --mend".',
                public=True,
            )
        return state

    def _state(self) -> _State:
        totals, stored = self._log.totals(), self._stored()
        last, logged = (stored or _Stored()).last, (int(totals.get(CHARGES, 0)), float(totals.get(SPENT, 0)))
        number, spent = max(last.number, logged[0]), max(last.spent_rho, logged[1])
        if totals.get(_IN_DOUBT, 0) > logged[0]:
            fault = "its ledger and its log were both damaged"
            return _State(number, max(spent, self._charged_in_models()), fault, trusted=False)
        if not (stored or number) and (in_models := self._charged_in_models()):
            fault = "it holds models that were charged for, but its ledger and its log show no charge"
            return _State(number, in_models, fault, trusted=False)
        if not stored and (number or self.path.exists()):
            return _State(number, spent, "ledger/budget.json is missing, altered, unreadable or from a later release")
        if (last.number, last.spent_rho) == logged:
            return _State(number, spent)
        if stored and not stored.logged and last.number == logged[0] + 1 and last.spent_rho > logged[1]:
            return _State(number, spent, unlogged=last)
        if last.number <= logged[0]:
            return _State(number, spent, "ledger/budget.json is older than its log, or does not match it")
        return _State(number, spent, "its log lacks charges that ledger/budget.json has")

    def _stored(self) -> _Stored | None:
        return whole_record(_Stored, self.path)

    def _charged_in_models(self) -> float:
        return sum(model.header.privacy.rho for model in stored_models(self._log.party_folder) if model.header.privacy)
