"""Regression and one-class in real studies under a party's default policy, beside scikit-learn on the pooled table.

usage: python -m benchmarks.formulations DATA_DIR [--type TYPE] [--tables NAME ...] [--kernel KERNEL] [--nu NU]
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.svm import SVR, OneClassSVM

import ppsvm
from benchmarks import tables
from benchmarks.accuracy import PARTITIONS, whole_table
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.launcher import running
from ppsvm.simulation.split import Split, split
from ppsvm_common.errors import PpsvmError

# A generated table has the percentage of its rows that lie far away, its columns, and how many of those are far.
REGRESSIONS = [
    "abalone",
    "far:3:6:6",
    "far:1:8:2",
    "far:5:10:5",
    "far:2:4:3",
    "far:1:5:5",
    "far:2:12:4",
    "far:4:7:1",
    "far:1:6:3",
]
# A table, and the labels that count as normal.
DETECTORS = """digits:0 digits:5 digits:2,6,9 letter:E letter:S letter:W breast_cancer_wisconsin:2 banknote:0 cod_rna:1
magic_gamma:h skin_segmentation:1 wdbc:1 ionosphere:g""".split()  # noqa: SIM905
MOST_ROWS, TEST_ROWS = 3750, 10_000


def far_cluster(percent: int, columns: int, far_columns: int, seed: int) -> pd.DataFrame:
    """Correlated lognormal columns and a skewed label. A few rows lie far out, with labels of another level."""
    random, rows = np.random.default_rng([seed, columns]), MOST_ROWS + TEST_ROWS
    hidden = 0.8 * random.normal(size=(rows, columns)) + 0.6 * random.normal(size=(rows, 1))
    cells = np.exp(0.7 * hidden)
    label = (
        np.exp(0.45 * hidden[:, 0] + 0.2 * hidden[:, 1]) + 0.5 * np.sin(hidden[:, 2]) + 0.3 * random.normal(size=rows)
    )
    far = random.random(rows) < percent / 100
    cells[far, -far_columns:] = 14 + random.normal(size=(far.sum(), far_columns))
    label[far] = random.choice([-4, 8]) + 0.3 * random.normal(size=far.sum())
    return pd.DataFrame(cells).add_prefix("x").assign(label=label)


def in_a_study(training: pd.DataFrame, partition: str, **options: object) -> ppsvm.TrainedModel:
    with tempfile.TemporaryDirectory() as temporary:
        folder, roles = Path(temporary), ColumnRoles(label="label" if "label" in training else None)
        study, _ = split(table_from(training), roles, Split(partition=partition), folder)
        with running([folder / name for name in study.party_names]):
            return ppsvm.Study(folder / "coordinator").train(**options)


def regression(args: argparse.Namespace, name: str, seed: int) -> list[list[float]]:
    """For each partition: the peer's RMSE, ours over it, whether our interval holds ours, and epsilon."""
    kind, *sizes = name.split(":")
    whole = far_cluster(*map(int, sizes), seed) if sizes else tables.frame(args.data, kind)
    whole, cut = whole.sample(frac=1, random_state=seed, ignore_index=True), min(MOST_ROWS, len(whole) * 3 // 4)
    training, test = whole[:cut], whole[cut:]
    rows, scored = (tables.encode(training.drop(columns="label"), part) for part in (training, test))
    peer = root_mean_squared_error(test.label, SVR(kernel=args.kernel).fit(rows, training.label).predict(scored))
    results = []
    for partition in args.partitions:
        model = in_a_study(training, partition, type="epsilon-svr", kernel=args.kernel)
        ours, stated = root_mean_squared_error(test.label, model.predict(test)), model.privacy.estimates["rmse"]
        results.append([peer, ours / peer, stated.low <= ours <= stated.high, model.privacy.epsilon])
    return results


def detection(args: argparse.Namespace, name: str, seed: int) -> list[list[float]]:
    """For each partition: the peer's AUC, ours less it, the training rows that are outside, and epsilon."""
    kind, labels = name.split(":")
    if kind == "wdbc":
        whole = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
    else:
        whole = whole_table(args.data, kind)
    whole = whole.sample(frac=1, random_state=seed, ignore_index=True)
    normal = whole.pop("label").astype(str).isin(labels.split(","))
    if kind in ("digits", "letter", "breast_cancer_wisconsin"):  # A lone 9 would be queried as a missing code.
        whole /= 16
    training = whole[normal][: min(MOST_ROWS, normal.sum() * 3 // 4)]
    test = whole.drop(training.index).sample(frac=1, random_state=seed)[:TEST_ROWS]
    rows, scored = (tables.encode(training, part) for part in (training, test))
    peer = roc_auc_score(normal[test.index], OneClassSVM(nu=args.nu).fit(rows).decision_function(scored))
    results = []
    for partition in args.partitions:
        model = in_a_study(training, partition, type="one-class", nu=args.nu)
        try:
            ours = roc_auc_score(normal[test.index], model.decision_function(test))
        except PpsvmError as error:
            warnings.warn(f"{name}, {partition}: {error}", stacklevel=1)
            ours = np.nan
        results.append([peer, ours - peer, np.mean(model.predict(training) < 0), model.privacy.epsilon])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--type", choices=["epsilon-svr", "one-class"], default="epsilon-svr")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--partitions", nargs="+", default=PARTITIONS)
    parser.add_argument("--kernel", default="rbf", help="of a regression")
    parser.add_argument("--nu", type=float, default=0.5)
    parser.add_argument("--splits", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ppsvm.Notice)
    regresses = args.type == "epsilon-svr"
    print(f"| table | pooled | {' | '.join(args.partitions)} |\n{'|---' * (2 + len(args.partitions))}|")
    for name in args.tables or (REGRESSIONS if regresses else DETECTORS):
        results = np.array([(regression if regresses else detection)(args, name, seed) for seed in range(args.splits)])
        cells = [
            f"{ours.mean():.2f} (worst {ours.max():.2f}; {other.sum():.0f} covered; ε {cost.mean():.1f})"
            if regresses
            else f"{ours.mean():+.3f} (worst {ours.min():+.3f}; {other.min():.0%} to {other.max():.0%} outside)"
            for _, ours, other, cost in results.transpose(1, 2, 0)
        ]
        print(f"| {name} | {results[:, 0, 0].mean():.3f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
