"""Default jobs on a table of ten million rows, which each party reads from Parquet. No plaintext RBF library ends."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from sklearn.svm import SVC, LinearSVC

import ppsvm
from benchmarks import tables
from benchmarks.processes import peak_megabytes, served
from benchmarks.speed.bench import Bench, Cases, Result

ROWS, COLUMNS, TEST_ROWS, PEER_ROWS = 10_000_000, 32, 20_000, 30_000


def cases(_bench: Bench) -> Cases:
    for kernel in "linear", "rbf":
        yield f"private, large: {ROWS}x{COLUMNS}, horizontal, kernel={kernel}", partial(_job, kernel)


def _job(kernel: str) -> Result:
    """The answer is the accuracy on other rows, beside that of scikit-learn on a few of the training rows."""
    cells, labels = tables.clusters(ROWS + TEST_ROWS, COLUMNS)
    names, test = [f"x{at}" for at in range(COLUMNS)], (cells[ROWS:].copy(), labels[ROWS:])
    peer = (LinearSVC(dual=False) if kernel == "linear" else SVC()).fit(cells[:PEER_ROWS], labels[:PEER_ROWS])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        pyarrow.parquet.write_table(pa.table([*cells[:ROWS].T, labels[:ROWS]], [*names, "label"]), path)
        del cells
        with served(path, "horizontal") as study:
            job = study.train(kernel=kernel)
            peak = max(map(peak_megabytes, study.daemons))
            predicted = ppsvm.load_model(job["model"]).predict(pa.table(list(test[0].T), names).to_pandas())
    ours, theirs = np.mean(predicted.astype(int) == test[1]), peer.score(*test)
    figures = {"command": job["whole"], "party's peak MB": peak, "MB": job["bytes"] / 1e6, "rounds": job["rounds"]}
    answer = f"test accuracy {ours:.1%}; {theirs:.1%} on {PEER_ROWS:,} rows"
    return Result(
        job["seconds"], {}, answer, bool(ours > theirs - 0.01), figures | {"epsilon": job["privacy"]["epsilon"]}
    )
