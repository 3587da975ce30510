"""audit."""

from importlib.util import find_spec

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import notify, show_progress, show_result
from ppsvm_common.errors import BadInput


def add_commands(commands: "flags.Commands") -> None:
    audit = flags.add_command(commands, "audit", _audit, "show what each curious member would recover of this table")
    flags.add_table(audit)
    flags.add_split(audit)
    job = audit.add_argument_group("the job to audit")
    job.add_argument("--rows", type=int, default=1000, metavar="N", help="train on this many at most (default: 1000)")
    job.add_argument("--kernel", choices=["linear", "rbf", "poly"], help="default: rbf")
    job.add_argument("--C", type=float, help="the cost of an error (default: 1)")
    job.add_argument("--gamma", type=float, help="default: as for training")
    for flag in "--drop", "--keep", "--categorical":
        job.add_argument(
            flag, action="extend", type=flags.comma_list, default=[], metavar="COL,...", help="as for training"
        )


def _audit(args: Args) -> None:
    if find_spec("nacl") is None:
        raise BadInput("the theses' oblivious transfer needs PyNaCl.", 'Install it with: pip install "ppsvm[audit]"')
    from ppsvm.audit.run import audit
    from ppsvm_common.tables import read_table

    roles, settings = flags.roles_of(args), flags.settings_of(args)
    how = flags.split_of(args, allow="kernel")
    table = read_table(args.table, text=[args.id, *args.categorical])
    result = audit(table, roles, how, settings.options, settings.columns, args.rows, show_progress)
    notify(result.notices)
    show_result(args, result.as_json(), result.lines())
