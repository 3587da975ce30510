"""A whole study on this machine, from one owner's tables: real daemons, real TLS, real masks."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ppsvm.column_roles import ColumnRoles
from ppsvm.simulation.launcher import launched
from ppsvm.simulation.owner import Owner, SiteTables, WholeTable
from ppsvm.simulation.room import check_room
from ppsvm.simulation.scratch import scratch_folder
from ppsvm.simulation.split import Split, deal, split
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.limits import MAX_BUDGET_EPSILON, MAX_ROWS, NO_LIMIT
from ppsvm_common.study.config import COORDINATOR, Membership
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import Table
from ppsvm_coordinator.plan import Request

# What the one owner of a simulated table grants, whatever the job. A job's noise does not depend on the budget.
OWNERS_POLICY = {
    "dp_epsilon": MAX_BUDGET_EPSILON,
    "max_queries": MAX_ROWS,
    # The coordinator sizes a simulated job for all members together, and no byte leaves the machine.
    "max_memory_gb": NO_LIMIT / 1e9,
    "max_traffic_gb": NO_LIMIT / 1e9,
    "allow_id_categories": True,
    "auto_approve": True,
}
_GRANTED = {
    "model": "the members learn only noisy figures of the rows, and a classifier made from those",
    "exact-model": "the members may learn pooled statistics and a classifier without noise, which can show rows",
    "kernel": "results may have no noise, and the coordinator may learn the Gram matrix and the labels, "
    "from which it can largely rebuild the table",
}


@dataclass(frozen=True)
class Simulation:
    coordinator: Membership
    owner: Owner


@contextlib.contextmanager
def simulation(
    table: Table | Mapping[str, Table],
    roles: ColumnRoles,
    how: Split,
    columns: ColumnOptions,
    meanwhile: Callable[[], object],
    first_job: Request | None = None,
) -> Iterator[Simulation]:
    """Run a study on one table to cut, or on each party's own by name. On leaving, its daemons and files are gone.

    `meanwhile` is called while the daemons start. They are not started for a `first_job` that would not fit.
    """
    parties = how.parties if isinstance(table, Table) else len(table)
    # The launcher is there before any table is written, so that it can remove them whenever this process is killed.
    with scratch_folder() as folder, launched(parties, folder) as start:
        owner: Owner
        if isinstance(table, Table):
            owner = WholeTable.settle(table, roles, columns)
            if first_job:
                check_room(owner, how, first_job)
            study, notices = split(
                owner.read,
                owner.roles,
                how,
                folder,
                features=owner.features,
                weight=columns.weight,
                fold_by=columns.fold_by,
            )
            owner.notices.extend(notices)
        else:
            owner = SiteTables.settle(table, roles, columns, how.partition)
            study = deal({name: read.whole for name, read in owner.reads.items()}, roles, how, folder)
        start([folder / name for name in study.party_names], meanwhile)
        yield Simulation(Membership.load(folder / COORDINATOR), owner)


def implied_rows_per_weight(request: Request) -> float:
    """Return the `min_rows_per_weight` that a table's one owner grants by asking for this job."""
    return 0 if request.disclose != "model" and request.options.kernel == "linear" else Policy().min_rows_per_weight


def granted_text(policy: Policy) -> str:
    """Say what the owner of a simulated or split table has agreed to, for every party."""
    text = f'Every party allows "{policy.allow}": {_GRANTED[policy.allow]}.'
    budget = "Its privacy budget" if policy.allow == "model" else "Its privacy budget, for jobs under --disclose model,"
    if policy.dp_epsilon == MAX_BUDGET_EPSILON:
        text += f" {budget} never runs out, unlike a real party's; each such job has the noise of a real one."
    else:
        text += f" {budget} is epsilon = {policy.dp_epsilon:g} at delta = {policy.dp_delta:g} in all."
    if policy.min_rows_per_weight < (default := Policy().min_rows_per_weight):
        text += (
            f" It also allows a wider model than a real party would: min_rows_per_weight is "
            f"{policy.min_rows_per_weight:.3g}, and --min-rows-per-weight {default:g} restores the default."
        )
    exact = policy.allow != "model"
    if exact and not policy.min_rows_per_total_weight:
        text += " It allows any number of exact models of the same rows: min_rows_per_total_weight is 0."
    if policy.max_queries > Policy().max_queries:
        text += f" The study may score {policy.max_queries:,} rows with each model."
    if exact and policy.auto_approve:
        text += " The ledger approves every exact release."
    return text
