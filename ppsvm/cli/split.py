"""split."""

from pathlib import Path

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import notify, say, show_result


def add_commands(commands: "flags.Commands") -> None:
    split = flags.add_command(commands, "split", _split, "cut one table into a ready local study")
    flags.add_table(split)
    flags.add_split(split)
    split.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each member")
    split.add_argument("--allow", choices=flags.MODES, default="model", help="every party's consent")
    split.add_argument("--weight", metavar="COL", help="a column of sample weights, to go with the label")
    split.add_argument("--replace", action="store_true", help="discard a study that split made in DIR before")
    split.add_argument(
        "--addresses",
        type=flags.comma_list,
        metavar="HOST:PORT,...",
        help="where the parties will run; one on another host listens on all interfaces (default: loopback)",
    )


def _split(args: Args) -> None:
    from ppsvm.simulation.simulator import consent_text
    from ppsvm.simulation.split import split
    from ppsvm_common.limits import MAX_ROWS
    from ppsvm_common.tables import read_table

    how = flags.split_of(args, allow=args.allow, max_queries=MAX_ROWS, min_rows_per_total_weight=0)
    table = read_table(args.table, text=[args.id])
    study, notices = split(table, flags.roles_of(args), how, args.out, weight=args.weight, replace=args.replace)
    notify([*table.notices, *notices])
    say(consent_text(how.policy))
    folders = {member.name: str(args.out / member.name) for member in study.members}
    lines = [
        f"Made a {study.partition} study of {table.rows:,} rows. Start each party, then train:",
        *(f"  ppsvm party serve {folders[name]}" for name in study.party_names),
        f"  ppsvm train {folders[study.coordinator.name]}",
    ]
    show_result(args, {"rows": table.rows, "members": folders}, lines)
