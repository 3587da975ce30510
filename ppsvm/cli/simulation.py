"""The commands that cut one owner's table among parties: split and audit."""

from importlib.util import find_spec
from pathlib import Path

from ppsvm.cli import flags
from ppsvm.simulation.simulator import granted_text
from ppsvm.simulation.split import split
from ppsvm_common.cli.flags import Args, Parser, add_column_lists, add_field, comma_list, given
from ppsvm_common.cli.output import notify, say, show_progress, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.description import Policy
from ppsvm_common.tables import read_table


def add_split(parser: Parser) -> None:
    flags.add_table(parser)
    flags.add_split(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each member")
    add_field(parser, Policy, "allow", "every party's consent")
    parser.add_argument("--weight", metavar="COL", help="a column of sample weights, to go with the label")
    parser.add_argument("--replace", action="store_true", help="discard a study that split made in DIR before")
    text = "where the parties will run; one on another host listens on all interfaces (default: loopback)"
    parser.add_argument("--addresses", type=comma_list, metavar="HOST:PORT,...", help=text)


def run_split(args: Args) -> None:
    how = flags.split_of(args, **given(args, ["allow"]), max_queries=MAX_ROWS, min_rows_per_total_weight=0)
    table = read_table(args.table, text=[args.id])
    study, notices = split(table, flags.roles_of(args), how, args.out, weight=args.weight, replace=args.replace)
    notify([*table.notices, *notices])
    say(granted_text(how.policy))
    folders = {member.name: str(args.out / member.name) for member in study.members}
    lines = [
        f"Made a {study.partition} study of {table.rows:,} rows. Start each party, then train:",
        *(f"  ppsvm party serve {folders[name]}" for name in study.party_names),
        f"  ppsvm train {folders[study.coordinator.name]}",
    ]
    show_result(args, {"rows": table.rows, "members": folders}, lines)


def add_audit(parser: Parser) -> None:
    flags.add_table(parser)
    flags.add_split(parser)
    job = parser.add_argument_group("the job to audit")
    job.add_argument("--rows", type=int, default=1000, metavar="N", help="train on this many at most (default: 1000)")
    add_field(job, SvmOptions, "kernel", "any that runs in both modes", choices=["linear", "rbf", "poly"])
    add_field(job, SvmOptions, "C", "the cost of an error")
    add_field(job, SvmOptions, "gamma", "a number", type=float)
    add_column_lists(job)


def run_audit(args: Args) -> None:
    if find_spec("nacl") is None:
        raise BadInput("the baselines' oblivious transfer needs PyNaCl.", 'Install it with: pip install "ppsvm[audit]"')
    from ppsvm.audit.run import audit  # It needs that optional extra.

    roles, settings = flags.roles_of(args), flags.settings_of(args)
    how = flags.split_of(args, allow="kernel")
    table = read_table(args.table, text=[args.id, *args.categorical])
    result = audit(table, roles, how, settings.options, settings.columns, args.rows, show_progress)
    notify(result.notices)
    show_result(args, result.as_json(), result.lines())
