"""The command `party budget`."""

import math
from typing import Any

from ppsvm_common.accounting import rho_of
from ppsvm_common.cli.flags import Args
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import CONFIG_FILE
from ppsvm_common.study.policy import Policy
from ppsvm_party.cli.operator import operator_of
from ppsvm_party.config import PartyConfig
from ppsvm_party.enrolment import party_folder
from ppsvm_party.policy.audit_log import AuditLog, Event
from ppsvm_party.policy.budget import CHARGED, MENDED, Budget, LedgerEntry
from ppsvm_party.policy.ledger import Ledger, exact_jobs
from ppsvm_party.policy.migration import old_releases


def run_budget(args: Args) -> None:
    folder = party_folder(args.folder)
    policy = PartyConfig.read_toml(folder / CONFIG_FILE)
    budget = Budget(folder, policy)
    if args.spent_epsilon is not None and not (args.mend and 0 <= args.spent_epsilon < math.inf):
        raise BadInput("--spent-epsilon takes a number that is 0 or more, and needs --mend.")
    mended = args.mend and _mend(args, budget, policy)
    spent, events = budget.spent(), AuditLog(folder).read().events
    charges, exact = _charges(events), _exact_results(events, Ledger(folder))
    balance = policy.balance(spent)
    lines = [
        f"Budget: epsilon {policy.dp_epsilon:g} at delta {policy.dp_delta:g} (rho {policy.budget_rho:.4g}).",
        f"Spent: epsilon {balance.spent_epsilon:g} (rho {spent:.4g}).",
        f"Left: one more job may have epsilon {balance.left_epsilon:g}. Costs add up in rho, and not in epsilon.",
    ]
    for each in charges:
        what = f"{each['purpose']}; {each['task']}" if each["task"] else each["purpose"]
        lines.append(f"  {each['time']!s:.19}Z {each['job'] or each['event']:16} rho {each['rho']:<9.4g} {what}")
    if (unlisted := spent - sum(each["rho"] for each in charges)) > 1e-9 * spent:
        lines.append(f"  The log no longer says on what rho {unlisted:.4g} was spent.")
    for key, when in ("exact_before", "before this folder had a budget"), ("exact_since", "under an exact mode"):
        if exact[key]:
            lines.append(f"Exact results were released {when}. They can show rows, and the budget does not cover them.")
    show_result(args, {**balance.model_dump(), "charges": charges, **exact, "mended": mended}, lines)


def _mend(args: Args, budget: Budget, policy: Policy) -> bool:
    stated = None if args.spent_epsilon is None else rho_of(args.spent_epsilon, policy.dp_delta)
    mended = budget.mend(operator_of(args.folder), stated)
    notify(["The budget was mended, and the log says so." if mended else "The budget needs no mending."])
    if stated is not None and budget.spent() > stated * (1 + 1e-9):
        notify(["A record shows more than --spent-epsilon, so that record's figure stands."])
    return mended


def _charges(events: list[Event]) -> list[dict[str, Any]]:
    tasks = {str(event.get("job")): event.get("task") for event in events if event.get("event") == "asked"}
    return [
        {"time": event.get("time"), "event": event["event"], **charge.model_dump(), "task": tasks.get(charge.job)}
        for event in events
        if event.get("event") in (CHARGED, MENDED) and (charge := LedgerEntry.in_event(event))
    ]


def _exact_results(events: list[Event], ledger: Ledger) -> dict[str, bool]:
    """Ask both the log and the ledger, since either may have been lost. Only this release logs a job's options."""
    recent = {str(event.get("job")) for event in events if event.get("event") == "asked" and "options" in event}
    jobs, stored = {str(event.get("job")) for event in exact_jobs(events)}, ledger.released()
    return {
        "exact_before": bool(jobs - recent or old_releases(ledger) or (stored and stored.migrated)),
        "exact_since": bool(jobs & recent or (stored and stored.inputs and (stored.models or not stored.approved))),
    }
