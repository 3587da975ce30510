"""The commands that turn a model file into other files: report and export."""

from ppsvm.export import export, export_notices, export_paths
from ppsvm.export.libsvm import write_rows
from ppsvm.report import write_report
from ppsvm_common.cli.flags import Args, check_outputs, file_options
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_party.client.predictions import home_of, own_config, predict, read_rows


def run_report(args: Args) -> None:
    check_outputs([args.out], [args.model])
    write_report(Model.load(args.model), args.out)
    show_result(args, {"files": [str(args.out)]}, [f"Wrote {args.out}"])


def run_export(args: Args) -> None:
    if args.rows and args.format != "libsvm":
        raise BadInput("--rows needs --format libsvm. An ONNX model takes the raw columns as they are.")
    source, encoded = args.rows or (None, None)
    check_outputs([args.out], [])  # A folder such as "." has no name to put a file beside.
    check_outputs([*export_paths(args.format, args.out), encoded], [args.model, source])
    model = Model.load(args.model)
    own = own_config(model, home_of(model, args.model))
    site = own.columns if own else None
    table = read_rows(model, source, own, file_options(args, own or NO_OPTIONS)) if source else None
    written = export(model, args.format, args.out)
    notify(notices := export_notices(model, args.format, site))
    if table and encoded:
        write_rows(model, table, encoded, site)
        written.append(encoded)
        notify(about_rows := [*table.notices, *predict(model, table, site=site).notices()])
        notices += about_rows
    show_result(args, {"files": list(map(str, written)), "notices": notices}, [f"Wrote {path}" for path in written])
