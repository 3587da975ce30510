"""The commands that show a model, or turn it into other files: weights, report and export."""

from dataclasses import asdict
from itertools import groupby

from ppsvm import explain
from ppsvm.export import export, export_notices, export_paths
from ppsvm.export.libsvm import write_rows
from ppsvm.report import write_report
from ppsvm_common.cli.flags import Args, check_outputs, file_options
from ppsvm_common.cli.output import notify, show_result
from ppsvm_common.errors import BadInput
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_common.text import aligned, printable
from ppsvm_party.cli.models import open_model
from ppsvm_party.client.own_columns import read_locally
from ppsvm_party.client.predictions import own_config, predict, read_rows


def run_weights(args: Args) -> None:
    _, model, home = open_model(args)
    notices = [model.header.weakness] if model.header.weakness else []
    if explain.is_linear(model) and not (args.importance or args.rows):
        weights = explain.weights(model)
        result = {"weights": list(map(asdict, weights)), "base_scores": explain.base_scores(model)}
        lines = _weight_lines(model, weights)
    else:
        own = own_config(model, home)
        table = read_rows(model, args.rows, own, file_options(args, own or NO_OPTIONS)) if args.rows else None
        if table:
            table, sources, assumed = read_locally(model.header, table, own.columns if own else None, home)
            notices += [*table.notices, *assumed]
        ranked = explain.importance(model, table, sources if table else None)
        result = {"importance": list(map(asdict, ranked))}
        cells = [[printable(each.column), f"{each.share:.1%}", f"{each.missing:.0%}"] for each in ranked]
        title = f"How far the scores move when a column is shuffled, in {args.rows or 'made-up rows'}:"
        lines = [title, *aligned([["column", "share", "missing"], *cells])]
    notify(notices)
    show_result(args, {"id": model.header.id, **result, "notices": notices}, lines)


def _weight_lines(model: Model, weights: list[explain.Weight]) -> list[str]:
    lines, bases = [], explain.base_scores(model)
    for output, own in groupby(weights, lambda each: each.output):
        cells = [
            [printable(each.feature), f"{each.per_deviation:+.4f}", f"{each.per_unit:+.4g}", f"{each.missing:.0%}"]
            for each in own
        ]
        lines += ["", f"Weights for {output}:", *aligned([["column", "per deviation", "per unit", "missing"], *cells])]
        lines.append(f"A row with average numbers and none of these levels scores {bases[output]:.4g}.")
    return lines[1:]


def run_report(args: Args) -> None:
    path, model, _ = open_model(args)
    check_outputs([args.out], [path])
    write_report(model, args.out)
    show_result(args, {"id": model.header.id, "files": [str(args.out)]}, [f"Wrote {args.out}"])


def run_export(args: Args) -> None:
    if args.rows and args.format != "libsvm":
        raise BadInput("--rows needs --format libsvm. An ONNX model takes the raw columns as they are.")
    source, encoded = args.rows or (None, None)
    check_outputs([args.out], [])  # A folder such as "." has no name to put a file beside.
    path, model, home = open_model(args)
    check_outputs([*export_paths(args.format, args.out), encoded], [path, source])
    own = own_config(model, home)
    site = own.columns if own else None
    table = read_rows(model, source, own, file_options(args, own or NO_OPTIONS)) if source else None
    written = export(model, args.format, args.out)
    notify(notices := export_notices(model, args.format, site))
    if table and encoded:
        write_rows(model, table, encoded, site, home)
        written.append(encoded)
        notify(about_rows := [*table.notices, *predict(model, table, home, site=site).notices()])
        notices += about_rows
    result = {"id": model.header.id, "files": list(map(str, written)), "notices": notices}
    show_result(args, result, [f"Wrote {file}" for file in written])
