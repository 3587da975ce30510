"""Start-up, reading, alignment, the masked product, scoring a file, and the two hot loops."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import ppsvm
from benchmarks.processes import PPSVM, output_of, served
from benchmarks.speed.bench import Bench, Cases, Result, same_predictions, timed
from benchmarks.speed.jobs import PEERS
from ppsvm.column_roles import ColumnRoles
from ppsvm_common.compute import ring
from ppsvm_common.data.columns import describe_columns
from ppsvm_common.options import Kernel
from ppsvm_common.steps import FACTOR, Step
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.tables import read_table
from ppsvm_common.tables.writing import write_table

SCRIPT = """
import sys, pandas, sklearn.svm
table = pandas.read_csv(sys.argv[1])
labels = table.pop("label")
table = (table - table.mean()) / table.std(ddof=0)
model = sklearn.svm.SVC().fit(table, labels)
if sys.argv[2:]:
    pandas.DataFrame({"prediction": model.predict(table)}).to_csv(sys.argv[2], index=False)
"""


def cases(bench: Bench) -> Cases:
    yield "start to exit: --help", lambda: Result(timed(lambda: output_of(*PPSVM, "--help"))[0])
    for table in "magic_gamma/500", "magic_gamma":
        yield f"start to exit: fit, {table}", partial(_command, bench, table, "fit")
        for disclose in "model", "exact-model", "kernel":
            flags = ["--split", "vertical", "--disclose", disclose]
            yield f"start to exit: simulate, {table}, {disclose}", partial(_command, bench, table, "simulate", *flags)
    for table in "500000x32", "diabetes_130_hospitals", "colon_alon":
        yield f"parts: read {table}", partial(_read, bench, table)
    yield "parts: align 1,000,000 ids among three parties", _align
    yield "parts: MaskedProduct, 2000 x 100 x 2000", partial(_masked_product, bench)
    yield "hot loops: ring product on one core, 2000 x 512 x 512", _ring_product
    yield "hot loops: ring matrix times vector on one core, 60,000 x 512", _ring_vector
    yield "hot loops: RBF tiles on both cores, 5,000 x 10,000 x 128", _kernel_tiles


def _command(bench: Bench, name: str, command: str, *flags: str) -> Result:
    """Beside a script that reads the same file, standardises it and fits scikit-learn's SVC."""
    with tempfile.TemporaryDirectory() as folder:
        table, ours, theirs = (Path(folder, file) for file in ("table.csv", "ours.csv", "theirs.csv"))
        bench.table(name).to_csv(table, index=False)
        line, script = [*PPSVM, command, table, "--label", "label", *flags], [sys.executable, "-c", SCRIPT, table]
        output_of(*line, "--scores", ours)
        output_of(*script, theirs)
        answer, agrees = same_predictions(*(pd.read_csv(file)["prediction"].to_numpy() for file in (ours, theirs)))
        # In turn, so that a slow spell of the machine falls on both.
        runs = [[timed(partial(output_of, *each), repeats=1)[0] for each in (line, script)] for _ in range(3)]
        seconds, peer = np.min(runs, axis=0).tolist()
        # Only `kernel` and `fit` have SVC's loss, so otherwise the labels are not meant to be the same.
        return Result(
            seconds, {"scikit-learn script": peer}, answer, agrees or flags[-1:] in [("model",), ("exact-model",)]
        )


def _read(bench: Bench, name: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write_table(path, {name: cells.to_numpy() for name, cells in bench.table(name).items()}, for_spreadsheet=False)

        def read() -> list[np.ndarray]:
            read = ColumnRoles(label="label").read(read_table(path))
            table, used = read.table, [info for info in describe_columns(read, public=False) if not info.id_like]
            for info in used:
                if info.kind != "number":
                    table.categories(info.name)
            return [table.numbers(name) for name in (*(info.name for info in used if info.kind == "number"), "label")]

        seconds, ours = timed(read)
        peer, theirs = timed(lambda: pd.read_csv(path, low_memory=False).select_dtypes("number"))
        quick, _ = timed(lambda: pd.read_csv(path))
    agrees = np.shape(ours) == theirs.T.shape and np.allclose(ours, theirs.T, 1e-12, equal_nan=True)
    return Result(seconds, {"pandas": peer, "pandas in chunks": quick}, "same numbers", agrees)


def _align(rows: int = 1_000_000) -> Result:
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"P{number:09}" for number in random.permutation(rows)]})
    table = table.assign(a=random.normal(size=rows), b=random.normal(size=rows), c=random.normal(size=rows))
    table["label"] = (table["a"] + random.normal(size=rows) > 0).astype(int)
    with served(table, "vertical", allow="kernel") as study:
        job = study.train(disclose="kernel", kernel="linear", solver="surrogate")
    first, second, third = (table[["id", name]].sample(frac=1) for name in "abc")
    peer, joined = timed(lambda: first.merge(second, on="id").merge(third, on="id"))
    (step,) = (step for step in job["steps"] if step["stage"] == Step.ALIGN)
    figures = {"MB": step["bytes"] / 1e6, "peak MB": job["peak"]}
    return Result(step["seconds"], {"pandas join": peer}, "same row count", job["rows"] == len(joined), figures)


def _masked_product(bench: Bench) -> Result:
    """Two parties with 2,000 rows each. Ours yields a factor of the whole Gram matrix, the peer one block of it."""
    table = bench.table("4000x100")
    with served(table, "horizontal", parties=2, allow="kernel") as study:
        models = [ppsvm.Study(study.coordinator).train(disclose="kernel") for _ in range(3)]
        predictions = models[-1].predict(table)
    stages = Step.MASKED_PRODUCT, FACTOR
    steps = [[cost for cost in model.header.run.costs if cost.stage in stages] for model in models]
    peers = {"CrypTen": json.loads(output_of(bench.crypten, PEERS / "crypten_product.py"))} if bench.crypten else {}
    answer = same_predictions(predictions, bench.fitted("LIBSVM", "SVC", "4000x100").predictions)
    seconds = min(sum(cost.seconds for cost in job) for job in steps)
    return Result(seconds, peers, *answer, {"MB": sum(cost.bytes for cost in steps[0]) / 1e6})


def _words(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)


def _ring_product() -> Result:
    left, right = _words(2000, 512), _words(512, 512)
    seconds, product = timed(lambda: ring.matmul(left, right), 5)
    with threadpool_limits(1):
        peer, _ = timed(partial(np.matmul, left / 1, right / 1), 5)
    agrees, rate = np.array_equal(product[:50], left[:50] @ right), left.size * 512 / seconds / 1e9
    return Result(seconds, {"float64 GEMM": peer}, "equals numpy's", agrees, {"G multiply-adds/s": rate})


def _ring_vector() -> Result:
    matrix, vector = _words(60_000, 512), _words(512, 1)
    seconds, product = timed(lambda: ring.matmul(matrix, vector), 5)
    peer, _ = timed(matrix.max, 5)
    agrees, rate = np.array_equal(product, matrix @ vector), matrix.nbytes / seconds / 1e9
    return Result(seconds, {"reading it once": peer}, "equals numpy's", agrees, {"GB/s": rate})


def _kernel_tiles() -> Result:
    rows, centres = (np.random.default_rng(count).normal(size=(count, 128)) for count in (5000, 10_000))
    predictor = Predictor(Kernel(name="rbf", gamma=1 / 128), centres[:, :1].copy(), np.zeros(1), centres)
    seconds, scores = timed(lambda: predictor.scores(rows), 5)
    peer, _ = timed(partial(np.matmul, rows, centres.T, out=np.empty((5000, 10_000))), 5)
    expected = np.exp(-((rows[0] - centres) ** 2).sum(axis=1) / 128) @ centres[:, 0]
    figures = {"G multiply-adds/s": rows.size * len(centres) / seconds / 1e9}
    return Result(seconds, {"float64 GEMM": peer}, "equals numpy's", bool(np.isclose(scores[0, 0], expected)), figures)
