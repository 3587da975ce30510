"""report."""

from pathlib import Path

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import show_result


def add_commands(commands: "flags.Commands") -> None:
    parser = flags.add_command(commands, "report", _report, "describe a model on one self-contained HTML page")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.html", help="the page to write")


def _report(args: Args) -> None:
    from ppsvm.report import write_report
    from ppsvm_common.study.model_file import Model

    flags.check_outputs([args.out], [args.model])
    write_report(Model.load(args.model), args.out)
    show_result(args, {"files": [str(args.out)]}, [f"Wrote {args.out}"])
