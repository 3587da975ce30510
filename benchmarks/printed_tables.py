"""Measure the tables printed by Hu (2011) and Liu (2016). results/literature.md explains the columns.

python -m benchmarks.printed_tables DATA_DIR [--only WORD] [--libsvm-seconds N]
"""

import argparse
import itertools
import multiprocessing
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import svm
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks import tables
from ppsvm.api.estimators import SVC, SurrogateSVC
from ppsvm.api.local_fit import pose
from ppsvm.audit.baselines.grams import PROTOCOLS, factor_of
from ppsvm.audit.baselines.members import Views, deal
from ppsvm.audit.baselines.random_kernel import random_kernel
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.split import Split
from ppsvm_common.arrays import Floats
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.solvers.surrogate import multiplicative_updates

HU_C, LIU_C = 100.0, 1.0
UPDATES, UPDATE_SECONDS = 1000, 10.0


class HuLine(NamedTuple):
    table: str
    how: Split
    baseline: float  # Printed accuracies.
    thesis: float


class LiuLine(NamedTuple):
    table: str
    rows: int
    surrogate: str  # Printed seconds and accuracy.
    libsvm: str


HU = [
    HuLine("ionosphere", Split(partition="vertical", parties=5), 91.17, 94.87),
    HuLine("breast_cancer_wisconsin", Split(partition="vertical", parties=2), 97.19, 99.56),
    HuLine("pima_diabetes", Split(partition="horizontal", parties=3), 76.97, 99.74),
    HuLine("bupa_liver", Split(partition="horizontal", parties=2), 57.37, 100),
    HuLine("german_numeric", Split(partition="arbitrary", parties=3), 76, 93.5),
    HuLine("arrhythmia", Split(partition="arbitrary", parties=3), 100, 73),
]
HU_COLUMNS = [
    "table",
    "split",
    "printed: baseline",
    "printed: thesis",
    "baseline: training / test",
    "thesis: training / test",
    "pooled LIBSVM: training",
    "same predictions",
    "unscaled RBF: training / test",
]
LIU = [
    LiuLine("mushroom", 8_124, "3.1, 92.81", "1.0, 92.82"),
    LiuLine("magic_gamma", 19_020, "5.3, 79.10", "16.6, 79.43"),
    LiuLine("cod_rna", 59_535, "15.5, 93.7", "27.8, 93.7"),
    LiuLine("skin_segmentation", 245_057, "11.5, 92.44", "71.7, 93.8"),
    LiuLine("covertype_100k", 100_000, "225, 75.84", "13,363, 75.80"),
    LiuLine("ndc", 20_000, "3.1, 85.85", "41.9, 86.11"),
    LiuLine("ndc", 100_000, "16.6, 86.24", "1,025, 86.31"),
    LiuLine("ndc", 200_000, "35.0, 85.74", "3,640, 85.87"),
    LiuLine("ndc", 300_000, "53.8, 85.31", "8,261, 86.05"),
    LiuLine("ndc", 500_000, "72.5, 84.71", "22,625, 86.17"),
]
LIU_COLUMNS = [
    "table",
    "rows x columns",
    "printed: surrogate",
    "printed: LIBSVM",
    "surrogate: s, training / test",
    "printed update: s, training (steps)",
    "LIBLINEAR: s, training / test",
    "hinge: s, training / test",
    "LIBSVM: s, training",
]


def measure_hu(folder: Path, line: HuLine) -> list[str]:
    frame = pd.read_csv(folder / f"{line.table}.csv.gz", na_values="?").drop(columns="id", errors="ignore")
    frame = frame.fillna(0) if line.table == "arrhythmia" else frame.dropna()  # As Hu does.
    problem, *_ = pose(table_from(frame), ColumnRoles(label="label"), SvmOptions(), ColumnOptions(), min_rows=1)
    labels, blocks = problem.targets, deal(problem.rows, problem.summary.encoding, line.how)
    factor = factor_of(PROTOCOLS[line.how.partition](blocks, Views()))

    def accuracies(rows: Floats, **settings: Any) -> str:
        predictor, folds = SVC(C=HU_C, **settings), StratifiedKFold(5, shuffle=True, random_state=0)
        test = cross_val_score(predictor, rows, labels, cv=folds, error_score="raise").mean()
        return f"{100 * predictor.fit(rows, labels).score(rows, labels):.1f} / {100 * test:.1f}"

    ours = SVC(C=HU_C, kernel="linear").fit(factor, labels).predict(factor)
    pooled = svm.SVC(C=HU_C, kernel="linear").fit(problem.rows, labels).predict(problem.rows)
    return [
        line.table,
        f"{line.how.partition}, {line.how.parties}",
        f"{line.baseline:g}",
        f"{line.thesis:g}",
        accuracies(random_kernel(blocks, Views(), seed=0), kernel="linear"),
        accuracies(factor, kernel="linear"),
        f"{100 * np.mean(pooled == labels):.1f}",
        f"{100 * np.mean(pooled == ours):.1f}",
        accuracies(frame.drop(columns="label").to_numpy(float), kernel="rbf", gamma="auto"),
    ]


def measure_liu(folder: Path, lines: Sequence[LiuLine], libsvm_seconds: float) -> Iterator[list[str]]:
    too_slow = set()  # Where LIBSVM has run out of time, it is not given more rows of the same kind.
    for line in lines:
        rows, labels = _liu_table(folder, line)
        cells = [
            _timed(SurrogateSVC(kernel="linear", C=LIU_C), rows, labels),
            _printed_update(rows, labels),
            _timed(svm.LinearSVC(dual=False, C=LIU_C), rows, labels),
            _timed(SVC(kernel="linear", C=LIU_C), rows, labels),
        ]
        libsvm = "not run" if line.table in too_slow else _libsvm_within(libsvm_seconds, rows, labels)
        if libsvm.startswith("over"):
            too_slow.add(line.table)
        yield [line.table, f"{len(rows):,} x {rows.shape[1]}", line.surrogate, line.libsvm, *cells, libsvm]


def _liu_table(folder: Path, line: LiuLine) -> tuple[Floats, NDArray[Any]]:
    """Standardised rows in a shuffled order, and two classes."""
    if line.table == "ndc":
        return tables.clusters(line.rows, 32)
    if line.table == "mushroom":  # Liu has 22 columns of integer codes.
        frame = pd.read_csv(folder / "mushroom.csv.gz").sample(frac=1, random_state=0)
        codes = frame.apply(lambda column: pd.factorize(column, sort=True)[0])
        return tables.encode(codes.drop(columns="label")), codes["label"].to_numpy()
    rows, labels = tables.load(folder, line.table)
    if line.table == "covertype_100k":  # Liu has the ten measurements, and "species A" against the rest.
        return np.ascontiguousarray(rows[:, :10]), labels == 1
    return rows, labels == labels[0]


def _timed(predictor: Any, rows: Floats, labels: NDArray[Any]) -> str:
    """The fit on four fifths gives the test accuracy, and loads the compiled code before the timed fit on all rows."""
    cut = len(rows) * 4 // 5
    test = predictor.fit(rows[:cut], labels[:cut]).score(rows[cut:], labels[cut:])
    started = time.perf_counter()
    predictor.fit(rows, labels)
    seconds = time.perf_counter() - started
    return f"{seconds:.2g}, {100 * predictor.score(rows, labels):.2f} / {100 * test:.2f}"


def _printed_update(rows: Floats, labels: NDArray[Any]) -> str:
    started = time.perf_counter()
    signed = np.where(labels == labels[0], 1.0, -1.0)[:, None] * np.column_stack([rows, np.ones(len(rows))])
    updates = multiplicative_updates(signed, np.full(len(rows), LIU_C))
    for step in itertools.count():
        dual, seconds = next(updates), time.perf_counter() - started
        if step == UPDATES or seconds > UPDATE_SECONDS:
            break
    return f"{seconds:.2g}, {100 * np.mean(signed @ (dual @ signed) > 0):.2f} ({step:,})"


def _libsvm_within(seconds: float, rows: Floats, labels: NDArray[Any]) -> str:
    """In a process of its own, since LIBSVM cannot be interrupted."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_libsvm, (np.eye(2), np.arange(2)))  # Its imports do not count.
        try:
            return pool.apply_async(_libsvm, (rows, labels)).get(seconds)
        except multiprocessing.TimeoutError:
            return f"over {seconds:,.0f}"


def _libsvm(rows: Floats, labels: NDArray[Any]) -> str:
    started = time.perf_counter()
    predictor = svm.SVC(kernel="linear", C=LIU_C).fit(rows, labels)
    seconds = time.perf_counter() - started
    predictions = predictor.classes_[(rows @ predictor.coef_[0] + predictor.intercept_[0] > 0).astype(int)]
    return f"{seconds:.3g}, {100 * np.mean(predictions == labels):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DATA_DIR", help="holds NAME.csv.gz for each table but ndc")
    parser.add_argument("--only", default="", metavar="WORD", help="hu, liu, or part of a table's name and row count")
    parser.add_argument("--libsvm-seconds", type=float, default=600, metavar="N", help="for each run (default: 600)")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")  # Arrhythmia has fewer of some than folds.
    hu = [line for line in HU if args.only in f"hu: {line.table}"]
    liu = [line for line in LIU if args.only in f"liu: {line.table} {line.rows}"]
    for columns, lines, measured in [
        (HU_COLUMNS, hu, (measure_hu(args.folder, line) for line in hu)),
        (LIU_COLUMNS, liu, measure_liu(args.folder, liu, args.libsvm_seconds)),
    ]:
        if lines:
            for cells in itertools.chain([columns, ["---"] * len(columns)], measured):
                print(f"| {' | '.join(cells)} |", flush=True)
            print()


if __name__ == "__main__":
    main()
