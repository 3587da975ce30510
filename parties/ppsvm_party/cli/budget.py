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
from ppsvm_party.policy.budget import CHARGED, CHARGES, MENDED, SPENT, Budget
from ppsvm_party.policy.ledger import EXACT, Ledger
from ppsvm_party.policy.migration import old_releases
from ppsvm_party.policy.recovery import recover_records
from ppsvm_party.store.log_chain import Event


def run_budget(args: Args) -> None:
    folder = party_folder(args.folder)
    policy = PartyConfig.read_toml(folder / CONFIG_FILE)
    budget = Budget(folder, policy)
    if args.spent_epsilon is not None and not (args.mend and 0 <= args.spent_epsilon < math.inf):
        raise BadInput("--spent-epsilon takes a number that is 0 or more, and needs --mend.")
    mended = args.mend and _mend(args, budget, policy)
    ledger = Ledger(folder)
    spent, events = budget.spent(), ledger.log.read().events
    charges, exact = _charges(events), _exact_results(ledger)
    balance = policy.balance(spent)
    lines = [
        f"Budget: epsilon {policy.dp_epsilon:g} at delta {policy.dp_delta:g} (rho {policy.budget_rho:.4g}).",
        f"Spent: epsilon {balance.spent_epsilon:g} (rho {spent:.4g}).",
        f"Left: one more job may have epsilon {balance.left_epsilon:g}. Costs add up in rho, and not in epsilon.",
    ]
    for each in charges:
        what = f"{each['purpose']}; {each['task']}" if each["task"] else each["purpose"]
        lines.append(f"  {each['time']!s:.19}Z {each['job'] or each['event']:16} rho {each['rho']:<9.4g} {what}")
    unlisted = spent - sum(each["rho"] for each in charges)
    if unlisted := unlisted if unlisted > 1e-9 * spent else 0.0:
        archive = events[0].get("archive") if events else None
        where = f" What is left of the earlier log is in {archive} and the archives before it." if archive else ""
        lines.append(f"  The present log does not say on what rho {unlisted:.4g} was spent.{where}")
    for key, when in ("exact_before", "before this folder had a budget"), ("exact_since", "under an exact mode"):
        if exact[key]:
            lines.append(f"Exact results were released {when}. They can show rows, and the budget does not cover them.")
    result = {**balance.model_dump(), "charges": charges, "unlisted_rho": unlisted, **exact, "mended": mended}
    show_result(args, result, lines)


def _mend(args: Args, budget: Budget, policy: Policy) -> bool:
    stated = None if args.spent_epsilon is None else rho_of(args.spent_epsilon, policy.dp_delta)
    by = operator_of(args.folder)
    recover_records(args.folder, policy)
    mended = budget.mend(by, stated)
    notify(["The budget was mended, and the log says so." if mended else "The budget needs no mending."])
    if stated is not None and budget.spent() > stated * (1 + 1e-9):
        notify(["A record shows more than --spent-epsilon, so that record's figure stands."])
    return mended


def _charges(events: list[Event]) -> list[dict[str, Any]]:
    tasks = {str(event.get("job")): event.get("task") for event in events if event.get("event") == "asked"}
    return [
        {name: event[name] for name in ("time", "event", "job", "purpose", "rho")}
        | {"number": event["totals"][CHARGES], "spent_rho": event["totals"][SPENT], "task": tasks.get(event["job"])}
        for event in events
        if event["event"] in (CHARGED, MENDED) and "totals" in event
    ]


def _exact_results(ledger: Ledger) -> dict[str, bool]:
    """Ask both the log and the ledger, since either may have been lost."""
    stored = ledger.released()
    in_ledger = stored and stored.inputs and stored.inputs.parties and (stored.models or not stored.approved)
    return {
        "exact_before": bool(old_releases(ledger) or (stored and stored.migrated)),
        "exact_since": bool(EXACT in ledger.log.totals() or in_ledger),
    }
