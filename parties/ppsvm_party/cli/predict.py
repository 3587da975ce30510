"""The command `predict`."""

import time
from collections.abc import Callable

from ppsvm_common.cli.flags import Args, check_outputs, file_options
from ppsvm_common.cli.output import describe_figures, notify, say, show_result
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_party.cli.models import open_model
from ppsvm_party.client.asking import SCORED, Asking
from ppsvm_party.client.predictions import Predictions, find_fallback, own_config, predict, read_rows


def run_predict(args: Args, predict: Callable[..., Predictions] = predict) -> None:
    path, model, home = open_model(args)
    folder = args.study or home
    fallback = args.fallback and find_fallback(args.fallback, folder)
    check_outputs([args.scores], [path, args.table, fallback])
    asking = Asking(args.wait, Model.load(fallback) if fallback else None, lambda notice: notify([notice]))
    own = own_config(model, folder)
    table = read_rows(model, args.table, own, file_options(args, own or NO_OPTIONS))
    if model.header.private:
        say("This model scores through its study: the coordinator will see these rows' kernel entries.")
    started = time.perf_counter()
    predictions = predict(model, table, folder, asking, site=own.columns if own else None)
    seconds = time.perf_counter() - started
    notify(notices := [*table.notices, *predictions.notices()])
    if args.scores:
        predictions.write(args.scores, args.id or (predictions.id_column if args.with_id else None))
    quality = predictions.quality()
    result = {"id": model.header.id, "seconds": seconds, "rows": table.rows, "statuses": predictions.counts}
    line = f"Scored {len(predictions.scored):,} rows{describe_figures(quality)}"
    others = [f"{rows:,} {status}" for status, rows in predictions.counts.items() if status != SCORED]
    lines = [line, *([f"Of the {table.rows:,} rows, the others are: {'; '.join(others)}."] if others else [])]
    show_result(args, result | quality | {"notices": notices}, lines)
