"""The command `predict`."""

import time
from collections.abc import Callable

from ppsvm_common.cli.flags import Args, check_outputs, file_options
from ppsvm_common.cli.output import describe_figures, notify, say, show_result
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_party.cli.models import open_model
from ppsvm_party.client.predictions import Predictions, own_config, predict, read_rows


def run_predict(args: Args, predict: Callable[..., Predictions] = predict) -> None:
    path, model, home = open_model(args)
    check_outputs([args.scores], [path, args.table])
    folder = args.study or home
    own = own_config(model, folder)
    table = read_rows(model, args.table, own, file_options(args, own or NO_OPTIONS))
    if model.header.private:
        say("This model scores through its study: the coordinator will see these rows' kernel entries.")
    started = time.perf_counter()
    predictions = predict(model, table, folder, args.wait, site=own.columns if own else None)
    seconds = time.perf_counter() - started
    notify(notices := [*table.notices, *predictions.notices()])
    if args.scores:
        predictions.write(args.scores, args.id or (predictions.id_column if args.with_id else None))
    quality = predictions.quality()
    result = {"id": model.header.id, "seconds": seconds, "rows": table.rows, **quality, "notices": notices}
    show_result(args, result, [f"Scored {table.rows:,} rows{describe_figures(quality)}"])
