"""What a job would cost, worked out from the parties' descriptions. No job opens, and nothing is spent."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ppsvm.event_loop import wait_for
from ppsvm.report.formats import privacy_cost
from ppsvm_common.errors import PpsvmError, Refused
from ppsvm_common.secure_svm.costs import likely_steps
from ppsvm_common.study.config import Membership
from ppsvm_common.sums.sizing import Sizes
from ppsvm_common.text import aligned, in_bytes, listed, printable, quoted
from ppsvm_coordinator.opening import check_budgets, check_folders, plan_only, stated_epsilon
from ppsvm_coordinator.plan import USUAL_LEVELS, Plan, Request
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_coordinator.refusals import joint_refusal, keeping, noting
from ppsvm_coordinator.sizing import check_size, holdings
from ppsvm_party.policy.consent import check_rows


@dataclass(frozen=True, repr=False)
class Forecast:
    """It prints as `--dry-run` does. Memory and traffic are in bytes, by member."""

    privacy: dict[str, float] | None = None  # The most `epsilon` that the job may spend, and its `delta`.
    bytes: int = 0
    rounds: int = 0
    memory: dict[str, int] = field(default_factory=dict)  # The whole process's, at its peak.
    traffic: dict[str, int] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    refusals: list[PpsvmError] = field(default_factory=list)  # Empty if nothing that is known now would stop the job.

    @classmethod
    def of(cls, membership: Membership, requests: Sequence[Request], watch: Watch) -> Self:
        """Add up one job, or the two of a comparison. The first pays for the figures, and states the cost of both."""
        first, *later = plans = [wait_for(plan_only(membership, request, watch)) for request in requests]
        shapes = [first.likely, *(dataclasses.replace(plan.likely, buys_figures=False) for plan in later)]
        hub, memory, traffic, rounds = membership.study.coordinator.name, dict[str, int](), dict[str, int](), 0
        for plan, shape in zip(plans, shapes, strict=True):
            sizes, held = Sizes(shape), holdings(plan, shape)
            members = {name: sizes.of_party(own) for name, own in held.items()}
            for name, size in (members | {hub: sizes.of_coordinator(list(held.values()))}).items():
                memory[name] = max(memory.get(name, 0), round(size.memory))
                traffic[name] = traffic.get(name, 0) + round(size.traffic)
            rounds += sizes.rounds
        privacy = {"epsilon": stated_epsilon(first, first.quote), "delta": first.quote.delta} if first.quote else None
        assumed = list(_assumptions(membership, first))
        return cls(privacy, traffic[hub], rounds, memory, traffic, assumed, _refusals(membership, first))

    @property
    def exit_code(self) -> int:
        return max((refusal.exit_code for refusal in self.refusals), default=0)

    def as_json(self) -> dict[str, Any]:
        return {"dry_run": True, **vars(self), "refusals": list(map(str, self.refusals)), "exit_code": self.exit_code}

    def lines(self) -> list[str]:
        lines = ["This is a dry run: no job was opened, and nothing was spent."]
        if self.privacy:
            lines.append(f"Privacy: up to {privacy_cost(**self.privacy)} of each party's budget.")
        elif self.memory:
            lines.append("Privacy: no epsilon. The results have no noise, and can show rows.")
        if self.memory:
            rows = ([name, in_bytes(peak), in_bytes(self.traffic[name])] for name, peak in self.memory.items())
            lines.append(f"Traffic: about {in_bytes(self.bytes)} in {self.rounds:,} rounds.")
            lines += aligned([["", "peak memory", "traffic"], *rows])
        lines += [f"Assumed: {text}" for text in self.assumed]
        refused = [f"It would be refused: {refusal}" for refusal in self.refusals]
        return lines + (refused or ["It is within every party's mode, budget and limits."] * bool(self.memory))

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.lines()))


def _refusals(membership: Membership, plan: Plan) -> list[PpsvmError]:
    refused: list[Refused] = []
    for name, described in plan.described.items():
        with noting(refused, name):
            described.policy.check_mode(plan.task.disclose)
            check_rows(described.rows, described.policy.min_rows, "its table has")
    found: list[PpsvmError] = [joint_refusal(refused)] if refused else []
    with keeping(found):
        check_folders(membership, plan.task.goal, plan.task.disclose)
    with keeping(found):
        check_budgets(plan)
    with keeping(found):
        check_size(plan, plan.likely)
    return found


def _assumptions(membership: Membership, plan: Plan) -> Iterator[str]:
    shape, task, study = plan.likely, plan.task, membership.study
    if not shape.horizontal:
        yield f"all {shape.rows:,} rows that could be matched are. With fewer, the job is smaller."
    if study.has_cohort:
        yield "every row is in the cohort."
    widths = zip(task.columns, shape.widths, plan.least.widths, strict=True)
    if texts := [quoted(column.name) for column, likely, least in widths if likely != least]:
        yield f"{USUAL_LEVELS} levels in each of {listed(texts, 5)}, which no dictionary lists."
    stored = plan.quote and plan.quote.serving and plan.quote.serving.bought.summary.classes
    if task.options.classifies and not (stored or task.classes or study.known_classes):
        yield f"{shape.classes} classes. With more, the job is larger."
    if task.goal == "model" and task.disclose != "kernel" and task.options.kernel != "linear":
        yield "the feature map is as wide as for independent columns. Columns that move together make it narrower."
    if task.goal == "model" and task.disclose == "exact-model":
        steps = likely_steps(shape, task.options.C)
        yield f"the solver takes {steps} steps. A hard table can take ten times the steps, and so the traffic."
    if task.disclose != "model":
        yield "no owner's approval is needed."
