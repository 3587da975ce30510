"""The ledger and the log each hold the party's counts. What one has lost comes back from the other."""

from pathlib import Path

from ppsvm_common.files import locked
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.ledger import REVISION, SCORED, WEIGHTS, Ledger
from ppsvm_party.policy.log_chain import RECALLED, Reading, Totals, highest
from ppsvm_party.policy.old_ledger import migrate, old_files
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
            migrate(ledger)
        log, totals, lost = ledger.log.follow(), ledger.totals(), not budget.path.exists()
        if log.fault or (lost and not log.totals):
            totals = highest(totals, _assumed(ledger, totals, log, policy, lost))
        if not log.fault:
            ledger.log.count(totals)
        elif acknowledged_by:
            archive = ledger.log.rotate(acknowledged_by, highest(totals, budget.salvage(log.totals)))
        else:
            return None
        ledger.restore()
        budget.begin(ledger.log.totals())
    return archive


def _assumed(ledger: Ledger, whole: Totals, log: Reading, policy: Policy, lost: bool) -> Totals:
    """Assume the worst of each count that neither record vouches for. `lost` is whether all of ledger/ may be gone."""
    assumed: dict[str, float] = {}
    weights, any_exact = 0, ledger.key_path.exists() or ledger.exact_path.exists() or bool(lost and log.fault)
    for model in stored_models(ledger.log.party_folder):
        header = model.header
        if SCORED + header.id not in whole and (lost or ledger.scored_path(header.id).exists()):
            assumed[SCORED + header.id] = policy.max_queries
        if not header.privacy:
            any_exact, weights = True, weights + (0 if header.private else len(model.predictor.coefficients) + 1)
    if any_exact and REVISION not in whole:
        assumed |= {REVISION: 1, WEIGHTS: weights}
    return assumed
