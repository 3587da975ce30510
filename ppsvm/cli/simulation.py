"""The commands that cut one owner's table among parties: split and audit."""

from importlib.util import find_spec

from ppsvm.cli import records
from ppsvm.simulation.simulator import granted_text
from ppsvm.simulation.split import split
from ppsvm_common.cli.flags import Args, given
from ppsvm_common.cli.output import notify, say, show_progress, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_BUDGET_EPSILON, MAX_ROWS


def run_split(args: Args) -> None:
    policy = given(args, ["allow", "dp_epsilon"]) | {"max_queries": MAX_ROWS, "min_rows_per_total_weight": 0}
    how = records.split_of(args, **policy)
    table = records.table_of(args, roles := records.roles_of(args))
    study, notices = split(table, roles, how, args.out, weight=args.weight, fold_by=args.fold_by, replace=args.replace)
    notify([*table.notices, *notices])
    say(granted_text(how.policy))
    folders = {member.name: str(args.out / member.name) for member in study.members}
    lines = [
        f"Made a {study.partition} study of {table.rows:,} rows. Start each party, then train:",
        *[f"  ppsvm study serve {folders[study.coordinator.name]}"] * bool(how.address),
        *(f"  ppsvm party serve {folders[name]}" for name in study.party_names),
        f"  ppsvm train {folders[study.coordinator.name]}",
    ]
    show_result(args, {"rows": table.rows, "members": folders}, lines)


def run_audit(args: Args) -> None:
    if find_spec("nacl") is None:
        raise BadInput("the baselines' oblivious transfer needs PyNaCl.", 'Install it with: pip install "ppsvm[audit]"')
    from ppsvm.audit.run import audit  # It needs that optional extra.

    roles, settings = records.roles_of(args), records.settings_of(args)
    how = records.split_of(args, allow="kernel", dp_epsilon=MAX_BUDGET_EPSILON, min_rows_per_total_weight=0)
    table = records.table_of(args, roles)
    result = audit(
        table, roles, how, settings.options, settings.columns, args.rows, settings.stated_epsilon, show_progress
    )
    notify(result.notices)
    show_result(args, result.as_json(), result.lines())
