"""The command `predict`."""

import time
from collections.abc import Callable
from pathlib import Path

from ppsvm_common.cli.flags import Args, Parser, check_outputs
from ppsvm_common.cli.output import describe_quality, notify, say, show_result
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import Table, read_table
from ppsvm_party.client.predictions import DEFAULT_WAIT_SECONDS, Predictions, home_of, predict


def add_predict(parser: Parser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    parser.add_argument("table", type=Path, metavar="TABLE", help="raw rows with the model's columns")
    parser.add_argument("--scores", type=Path, metavar="OUT.csv", help="write each row's prediction and score")
    parser.add_argument("--study", type=Path, metavar="DIR", help="your member's folder, if MODEL is not in it")
    text = "how long to wait for the study (default: %(default)g)"
    parser.add_argument("--wait", type=float, default=DEFAULT_WAIT_SECONDS, metavar="SECONDS", help=text)


def run_predict(args: Args, predict: Callable[[Model, Table, Path, float], Predictions] = predict) -> None:
    check_outputs([args.scores], [args.model, args.table])
    model = Model.load(args.model)
    table = read_table(args.table)
    if model.header.private:
        say("This model scores through its study: the coordinator will see these rows' kernel entries.")
    started = time.perf_counter()
    predictions = predict(model, table, args.study or home_of(model, args.model), args.wait)
    seconds = time.perf_counter() - started
    notify(notices := [*table.notices, *predictions.notices()])
    if args.scores:
        predictions.write(args.scores)
    quality = predictions.quality()
    result = {"seconds": seconds, "rows": table.rows, **quality, "notices": notices}
    show_result(args, result, [f"Scored {table.rows:,} rows{describe_quality(quality)}"])
