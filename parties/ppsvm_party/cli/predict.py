"""The command `predict`."""

import time
from collections.abc import Callable
from pathlib import Path

from ppsvm_common.cli.flags import Args, check_outputs
from ppsvm_common.cli.output import describe_figures, notify, say, show_result
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import Table, read_table
from ppsvm_party.client.predictions import Predictions, home_of, predict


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
    show_result(args, result, [f"Scored {table.rows:,} rows{describe_figures(quality)}"])
