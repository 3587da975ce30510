"""Holds a job's messages to the table of disclosures, and logs each entry before it is first used."""

import copy
from collections import Counter
from collections.abc import Collection
from typing import Self

from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import Refused
from ppsvm_common.mpc.gram_plan import SPARE_COLUMNS
from ppsvm_common.net.channel import MAX_RECORD_BYTES, Direction
from ppsvm_common.steps import Step
from ppsvm_common.study.disclosures import UNINFORMATIVE, Disclosure, disclosed_by
from ppsvm_party.policy.audit_log import AuditLog, Event

_UNINFORMATIVE = frozenset(tag for tags in UNINFORMATIVE.values() for tag in tags)


class DisclosureGuard:
    def __init__(self, log: AuditLog, job: str, step: Step, traits: Collection[str] = ()) -> None:
        self.logged: Event = {"job": job, "step": step}  # What each of its lines in the log also holds.
        # The job's public sizes, which its program adds as it learns them.
        self.sizes = {"record": MAX_RECORD_BYTES}
        self._log = log
        self._allowed = {entry.value: entry for entry in disclosed_by(traits)}
        self._used = Counter[tuple[Direction, Disclosure]]()
        self._in_log: set[Disclosure] = set()

    def for_query(self) -> Self:
        """Hold one of a scoring job's queries to sizes of its own. Each entry is still logged once for the job."""
        guard = copy.copy(self)
        guard.sizes, guard.logged, guard._used = dict(self.sizes), self.logged | {"step": Step.SCORE}, Counter()
        return guard

    def learn(self, summary: Summary, outputs: int, new_rows: int = 0) -> None:
        """Add the sizes that follow from the pooled table."""
        self.sizes |= {"rows": summary.rows + new_rows, "classes": len(summary.classes), "outputs": outputs}
        self.sizes["gram_width"] = summary.encoding.features + SPARE_COLUMNS
        self.sizes["map_inputs"] = summary.encoding.features + 1

    def check(self, direction: Direction, tag: str, elements: int) -> None:
        if tag in _UNINFORMATIVE:
            return
        entry = self._allowed.get(tag)
        if entry is None:
            raise Refused(f'refused to disclose "{tag}", which is not among the disclosures of this job.', public=True)
        if self._used[direction, entry] + elements > entry.most_elements(self.sizes):
            raise Refused(f'refused to disclose more of "{tag}" than this job may.', public=True)
        if entry not in self._in_log:
            log_disclosure(self._log, entry, **self.logged)
            self._in_log.add(entry)
        self._used[direction, entry] += elements


def log_disclosure(log: AuditLog, entry: Disclosure, **details: object) -> None:
    log.append("disclosing", sync=False, **details, tag=entry.value, to=entry.audience, what=entry.sentence)
