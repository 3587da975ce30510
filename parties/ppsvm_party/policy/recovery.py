"""The ledger and the log each hold the party's counts. What one has lost comes back from the other."""

from pathlib import Path

from ppsvm_common.files import locked
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.ledger import REVISION, SCORED, WEIGHTS, Ledger, Scored
from ppsvm_party.policy.migration import migrate, old_files
from ppsvm_party.store.ledger_files import whole_record
from ppsvm_party.store.log_chain import RECALLED, Totals, highest
from ppsvm_party.store.staging import stored_models


def recover_records(folder: Path, policy: Policy, acknowledged_by: str | None = None) -> Path | None:
    """Run as the daemon starts. A damaged log is left as it is unless its owner acknowledges it.

    Returns where that log was then archived.
    """
    ledger, budget, archive = Ledger(folder), Budget(folder, policy), None
    with locked(ledger.folder):
        log = ledger.log.follow()
        gone = not ledger.log.path.exists() and (any(ledger.totals().values()) or any(stored_models(folder)))
        if not log.fault and (gone or budget.is_ahead_of(log.totals)):  # It was lost or put back with its head.
            ledger.log.append(RECALLED, sync=True)
        if old_files(ledger):
            budget.begin(log.totals)
            migrate(ledger, policy.max_queries)
        log, totals, lost = ledger.log.follow(), ledger.totals(), not budget.path.exists()
        if log.fault or (lost and not log.totals):  # The log vouches for nothing.
            totals = highest(totals, _assumed(ledger, policy, maybe_exact=lost and bool(log.fault)))
        if not log.fault:
            ledger.log.count(totals)
        elif acknowledged_by:
            archive = ledger.log.rotate(acknowledged_by, highest(totals, budget.salvage(log.totals)))
        else:
            return None
        ledger.restore()
        budget.begin(ledger.log.totals())
    return archive


def _assumed(ledger: Ledger, policy: Policy, *, maybe_exact: bool) -> Totals:
    """Assume the worst of each count whose file is lost, going by the models."""
    models, assumed = list(stored_models(ledger.log.party_folder)), dict[str, float]()
    if not whole_record(Scored, ledger.scored_path):
        assumed |= {SCORED + model.header.id: policy.max_queries for model in models}
    exact = [model for model in models if not model.header.privacy]
    maybe_exact |= bool(exact) or ledger.key_path.exists() or ledger.exact_path.exists()
    if maybe_exact and REVISION not in ledger.totals():
        weights = sum(len(model.predictor.coefficients) + 1 for model in exact if not model.header.private)
        assumed |= {REVISION: 1, WEIGHTS: weights}
    return assumed
