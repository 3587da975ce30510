"""Test accuracy in real studies under a party's default policy, less that of scikit-learn on the pooled table.

usage: python -m benchmarks.accuracy DATA_DIR [--disclose MODE] [--kernel KERNEL] [--tables NAME ...]
"""

import argparse
import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff
from sklearn.datasets import load_digits
from sklearn.svm import SVC, LinearSVC

import ppsvm
from benchmarks import tables
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.launcher import running
from ppsvm.simulation.split import Split, split
from ppsvm_common.errors import PpsvmError
from ppsvm_common.study.policy import Policy

TABLES = """heart_va heart_scale heart_hungarian heart_cleveland ecoli bupa_liver ionosphere vote arrhythmia
breast_cancer_wisconsin pima_diabetes german_numeric german_categorical banknote digits digits_odd factors_4_20
factors_5_60 bank mushroom adult_test magic_gamma letter default_credit adult cod_rna covertype_100k
diabetes_130_hospitals skin_segmentation cod_rna_test 100000x32""".split()  # noqa: SIM905
PARTITIONS = ["horizontal", "vertical", "arbitrary"]
MOST_TEST_ROWS, SMALL_ROWS = 10_000, 5000
ACCELERATED_ROWS = 20_000  # From here on the peer is scikit-learn-intelex's SVC, which solves the same problem.


def whole_table(folder: Path, name: str) -> pd.DataFrame:
    raw = folder / "raw"
    if name.startswith("factors"):
        return tables.factors(2800, *map(int, name.split("_")[1:]))
    if name.startswith("digits"):
        digits = load_digits(as_frame=True).frame.rename(columns={"target": "label"})
        return digits.assign(label=digits.label % 2) if name == "digits_odd" else digits
    if name == "default_credit":
        guest, host = (tables.frame(folder, f"{name}_{side}") for side in ("guest", "host"))
        return guest.join(host.add_prefix("host_"))
    if name == "bank":
        return pd.read_csv(raw / "bank.csv", sep=";").rename(columns={"y": "label"})
    if name == "vote":
        votes = pd.DataFrame(arff.loadarff(raw / "vote.arff")[0]).map(bytes.decode).replace("?", None)
        return votes.rename(columns={"Class": "label"})
    if name in ("banknote", "ecoli"):
        file, how = (
            ("ecoli.data", {"sep": r"\s+", "index_col": 0}) if name == "ecoli" else ("banknote_authentication.csv", {})
        )
        cells = pd.read_csv(raw / file, header=None, **how).reset_index(drop=True)
        return cells.set_axis([*(f"x{at}" for at in range(1, cells.shape[1])), "label"], axis=1)
    return tables.frame(folder, name)


def splits(whole: pd.DataFrame, count: int, most_rows: int = 10**9) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Three quarters of the rows to train on, and some of the others to test on."""
    whole, cut = whole.assign(label=whole.label.astype(str)), min(len(whole) * 3 // 4, most_rows)
    for seed in range(count):
        shuffled = whole.sample(frac=1, random_state=seed, ignore_index=True)
        yield shuffled[:cut], shuffled[cut : cut + MOST_TEST_ROWS]


def pooled(training: pd.DataFrame, test: pd.DataFrame, kernel: str, sharper: float) -> tuple[float, float]:
    """Return the peer's accuracy, and its gamma."""
    rows, scored = (tables.encode(training.drop(columns="label"), part) for part in (training, test))
    gamma, peer = sharper / (rows.shape[1] * rows.var()), SVC
    if len(rows) >= ACCELERATED_ROWS:
        from sklearnex.svm import SVC as peer
    model = LinearSVC(dual=False) if kernel == "linear" else peer(kernel=kernel, gamma=gamma, cache_size=2000)
    return float(np.mean(model.fit(rows, training.label.to_numpy(str)).predict(scored) == test.label)), gamma


def in_a_study(training: pd.DataFrame, test: pd.DataFrame, partition: str, policy: Policy, options: dict) -> tuple:
    """Return the accuracy and the epsilon of a first job."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, how = Path(temporary), Split(partition=partition, policy=policy)
        study, _ = split(table_from(training), ColumnRoles(label="label"), how, folder)
        with running([folder / name for name in study.party_names]):
            model = ppsvm.Study(folder / "coordinator").train(disclose=policy.allow, **options)
    return model.score(test), model.privacy.epsilon if model.privacy else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--partitions", nargs="*", default=PARTITIONS)
    parser.add_argument("--disclose", default="model")
    parser.add_argument("--kernel", default="rbf")
    parser.add_argument("--dp-epsilon", type=float, help="in place of auto")
    parser.add_argument("--splits", type=int, default=5, help=f"of a table of at most {SMALL_ROWS} rows")
    parser.add_argument("--min-rows", type=int, default=Policy().min_rows, help="the exact modes refuse rarer classes")
    parser.add_argument("--sharper", type=float, default=1.0, help="a multiple of the default gamma")
    parser.add_argument("--rows", type=int, default=10**9, help="train on at most this many")
    parser.add_argument("--peers", type=Path, metavar="FILE.json", help="keep the peer's results here between runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ppsvm.Notice)
    policy = Policy(allow=args.disclose, min_rows=args.min_rows)
    peers = json.loads(args.peers.read_text()) if args.peers and args.peers.exists() else {}
    print(f"| table | rows | pooled | {' | '.join(args.partitions)} |\n{'|---' * (3 + len(args.partitions))}|")
    for name in args.tables:
        whole = whole_table(args.data, name)
        theirs, ours = [], {partition: [] for partition in args.partitions}
        for seed, (training, test) in enumerate(
            splits(whole, args.splits if len(whole) <= SMALL_ROWS else 1, args.rows)
        ):
            if (key := f"{name} {len(training)} {seed} {args.kernel} {args.sharper:g}") not in peers:
                peers[key] = pooled(training, test, args.kernel, args.sharper)
                if args.peers:
                    args.peers.write_text(json.dumps(peers))
            theirs.append(peers[key][0])
            options = {"kernel": args.kernel, "dp_epsilon": args.dp_epsilon}
            options |= {"gamma": peers[key][1]} if args.sharper != 1 else {}
            for partition, results in ours.items():
                try:
                    results.append(in_a_study(training, test, partition, policy, options))
                except PpsvmError as error:
                    warnings.warn(f"{name}, {partition}: {error}", stacklevel=1)
                    results.append((np.nan, np.nan))
        means = (np.mean(results, axis=0) for results in ours.values())
        cells = [
            f"{100 * (mean - np.mean(theirs)):+.1f}" + (f" (ε {cost:.1f})" if cost else "") for mean, cost in means
        ]
        print(f"| {name} | {len(whole):,} | {np.mean(theirs):.1%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
