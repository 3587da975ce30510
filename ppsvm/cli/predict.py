"""predict."""

import time
from pathlib import Path

from ppsvm.cli import flags
from ppsvm.cli.flags import Args
from ppsvm.cli.output import describe_quality, notify, say, show_result


def add_commands(commands: "flags.Commands") -> None:
    summary = "score a table: offline where the model allows, else through its study"
    parser = flags.add_command(commands, "predict", _predict, summary)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    parser.add_argument("table", type=Path, metavar="TABLE", help="raw rows with the model's columns")
    parser.add_argument("--scores", type=Path, metavar="OUT.csv", help="write each row's prediction and score")
    parser.add_argument("--study", type=Path, metavar="DIR", help="your member's folder, if MODEL is not in it")
    parser.add_argument("--wait", type=float, default=600, metavar="SECONDS", help="for the study (default: 600)")


def _predict(args: Args) -> None:
    from ppsvm.api.predictions import home_of, predict
    from ppsvm_common.study.model_file import Model
    from ppsvm_common.tables import read_table

    flags.check_outputs([args.scores], [args.model, args.table])
    model = Model.load(args.model)
    table = read_table(args.table)
    if model.header.private:
        say("This model scores through its study: the coordinator will see these rows' kernel entries.")
    started = time.perf_counter()
    predictions = predict(model, table, args.study or home_of(model, args.model), args.wait)
    seconds = time.perf_counter() - started
    notices = [*table.notices, *predictions.notices()]
    notify(notices)
    if args.scores:
        predictions.write(args.scores)
    quality = predictions.quality()
    result = {"seconds": seconds, "rows": table.rows, **quality, "notices": notices}
    show_result(args, result, [f"Scored {table.rows:,} rows{describe_quality(quality)}"])
