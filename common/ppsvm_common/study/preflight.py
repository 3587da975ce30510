"""The result of a preflight: every problem that would stop a job, at once. No job opens, so no data moves."""

import contextlib
import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ppsvm_common.data.columns import Survey
from ppsvm_common.errors import PpsvmError, Refused
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.description import Finding, Topic
from ppsvm_common.study.job import Mode
from ppsvm_common.study.policy import Balance, Policy

WHOLE_STUDY = ""
_EXPIRY_WARNING = datetime.timedelta(days=30)


@dataclass
class Preflight:
    fingerprint: str | None = None
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # By member, or WHOLE_STUDY.
    summaries: dict[str, str] = field(default_factory=dict)  # By party: its address and its policy.
    balances: dict[str, Balance] = field(default_factory=dict)  # By party, unless its records are damaged.

    @property
    def exit_code(self) -> int:
        """The highest: an unreachable party comes before a refusal, and a refusal before bad input."""
        return max((finding.exit_code for listed in self.findings.values() for finding in listed), default=0)

    def add(self, member: str, findings: Iterable[Finding]) -> None:
        listed = self.findings.setdefault(member, [])
        listed += [finding for finding in findings if finding not in listed]

    def warn(self, member: str, topic: Topic, *texts: str) -> None:
        self.add(member, [Finding.warning(topic, text) for text in texts])

    @contextlib.contextmanager
    def noting(self, member: str, topic: Topic) -> Iterator[None]:
        """Run one of a job's own checks, and list its error in place of raising it."""
        try:
            yield
        except PpsvmError as error:
            self.add(member, [Finding.of(topic, error)])

    def add_survey(self, survey: Survey, otherwise: str) -> None:
        """List what was found about columns. Whatever names no member is listed under `otherwise`."""
        for fault in survey.faults:
            self.add(fault.member or otherwise, [Finding.of("columns", fault)])
        self.warn(otherwise, "columns", *survey.notices)

    def check_policy(self, party: str, policy: Policy, disclose: Mode) -> None:
        limits = f"min_rows {policy.min_rows}, min_rows_per_weight {policy.min_rows_per_weight:g}"
        self.summaries[party] += f', allows "{policy.allow}", {limits}'
        with self.noting(party, "policy"):
            policy.check_mode(disclose)

    def check_budget(self, party: str, policy: Policy, spent: float | Finding, disclose: Mode) -> None:
        """`spent` is rho, or why it is not known. A fault is only a warning for the modes that need no budget."""
        if not isinstance(spent, Finding):
            self.balances[party] = policy.balance(spent)
            if self.balances[party].left_epsilon:
                return
            cause = "it has no privacy budget left, so it refuses every job under --disclose model."
            spent = Finding.of("budget", Refused(cause, "Its owner could raise dp_epsilon in party.toml."))
        self.add(party, [spent if disclose == "model" else Finding.warning("budget", spent.text)])

    def check_certificates(self, study: StudyConfig) -> set[str]:
        """Return the members whose certificates are out of date."""
        now, out_of_date = datetime.datetime.now(datetime.UTC), {member.name for member in study.members}
        for member in study.members:
            with self.noting(member.name, "certificate"):
                member.check_dates(now)
                out_of_date.remove(member.name)
                if member.expires < now + _EXPIRY_WARNING:
                    text = f'its certificate expires on {member.expires:%Y-%m-%d}. It should run "ppsvm study renew".'
                    self.warn(member.name, "certificate", text)
        return out_of_date
