"""export."""

from pathlib import Path

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import notify, show_result
from ppsvm_common.errors import BadInput


def add_commands(commands: "flags.Commands") -> None:
    parser = flags.add_command(commands, "export", _export, "write a model for ONNX Runtime or for LIBSVM")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    parser.add_argument(
        "--format",
        required=True,
        choices=["onnx", "libsvm"],
        help="onnx takes raw columns. libsvm takes encoded rows, and its scaling and labels go to FILE.json",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--rows", nargs=2, type=Path, metavar=("TABLE", "OUT"), help="libsvm: also encode a raw table for svm-predict"
    )


def _export(args: Args) -> None:
    from ppsvm.api.predictions import predict
    from ppsvm.export import export, export_notices, export_paths
    from ppsvm.export.libsvm import write_rows
    from ppsvm_common.study.model_file import Model
    from ppsvm_common.tables import read_table

    if args.rows and args.format != "libsvm":
        raise BadInput("--rows needs --format libsvm. An ONNX model takes the raw columns as they are.")
    source, encoded = args.rows or (None, None)
    flags.check_outputs([args.out], [])  # A folder such as "." has no name to put a file beside.
    flags.check_outputs([*export_paths(args.format, args.out), encoded], [args.model, source])
    model = Model.load(args.model)
    table = read_table(source) if source else None
    written = export(model, args.format, args.out)
    notices = export_notices(model, args.format)
    notify(notices)
    if table and encoded:
        write_rows(model, table, encoded)
        written.append(encoded)
        notify(about_rows := [*table.notices, *predict(model, table).notices()])
        notices += about_rows
    show_result(args, {"files": list(map(str, written)), "notices": notices}, [f"Wrote {path}" for path in written])
