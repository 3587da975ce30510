"""Test accuracy of kernel models trained on shares, by three parties over TLS, against scikit-learn's exact SVC.

usage: python -m benchmarks.feature_map DATA_DIR [--tables NAME ...] [--gamma-times 1 10] [--split vertical]
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from benchmarks.processes import ppsvm
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import read_table

TABLES = [
    *("ionosphere", "breast_cancer_wisconsin", "pima_diabetes", "bupa_liver", "heart_scale", "german_numeric"),
    *("german_categorical", "mushroom", "magic_gamma", "adult", "default_credit_guest", "cod_rna"),
    *("skin_segmentation", "letter", "covertype_100k"),
]
SMALL_ROWS, TEST_ROWS = 5_000, 10_000


class Trial(NamedTuple):
    ours: float
    exact: float
    landmarks: int
    seconds: float
    noted: bool


def hidden_factors(factors: int, columns: int, noise: float) -> pd.DataFrame:
    """Many columns that a few hidden factors drive, and a label that waves along one of those."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(2800, factors))
    cells = hidden @ random.normal(size=(factors, columns)) + noise * random.normal(size=(2800, columns))
    return pd.DataFrame(cells).add_prefix("x").assign(label=np.sin(2.5 * hidden[:, 0]) > 0.3 * hidden[:, 1])


HARD_TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "digits": lambda: load_digits(as_frame=True).frame.rename(columns={"target": "label"}),
    "digits_odd": lambda: HARD_TABLES["digits"]().assign(label=lambda table: table.label % 2),
    "2_factors_in_20": lambda: hidden_factors(2, 20, 0.05),
    "2_factors_in_100": lambda: hidden_factors(2, 100, 0.05),
    "4_factors_in_20": lambda: hidden_factors(4, 20, 0.5),
    "5_factors_in_60": lambda: hidden_factors(5, 60, 0.3),
}


def load(folder: Path, name: str) -> pd.DataFrame:
    if name in HARD_TABLES:
        return HARD_TABLES[name]()
    return pd.read_csv(folder / f"{name}.csv.gz", dtype=str, keep_default_na=False).drop(columns="id", errors="ignore")


def write_split(table: pd.DataFrame, work: Path, seed: int, most_rows: int) -> None:
    """A quarter of the rows are held out."""
    shuffled = table.sample(frac=1, random_state=seed)
    cut = min(most_rows, len(table) * 3 // 4)
    shuffled[:cut].to_csv(work / "train.csv", index=False)
    shuffled[cut : cut + TEST_ROWS].to_csv(work / "test.csv", index=False)


def trial(work: Path, *flags: object) -> Trial | None:
    """None where the feature map is refused. SVC gets the same kernel and the same encoded rows."""
    train, test, path = work / "train.csv", work / "test.csv", work / "model"
    try:
        result = ppsvm("simulate", train, "--label", "label", "--parties", 3, "--test", test, "--model", path, *flags)
    except RuntimeError as failure:
        if "would give a poor model" in str(failure):
            return None
        raise
    header, predictor = (model := Model.load(path)).header, model.predictor
    assert predictor.centres is not None
    known, unseen = (
        (header.summary.encoding.encode(read_table(file)), pd.read_csv(file, dtype=str)["label"])
        for file in (train, test)
    )
    kernel = header.kernel
    peer = SVC(kernel=kernel.name, gamma=kernel.gamma, degree=kernel.degree, coef0=kernel.coef0, cache_size=1000)
    exact, noted = peer.fit(*known).score(*unseen), any("more accurate" in notice for notice in result["notices"])
    return Trial(result["test_accuracy"], exact, len(predictor.centres), result["seconds"], noted)


def trials(table: pd.DataFrame, times: float, arguments: argparse.Namespace) -> Iterator[Trial | None]:
    """One for a large table, and one for each of several splits of a small one."""
    for seed in range(arguments.splits if len(table) <= SMALL_ROWS else 1):
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            write_split(table, work, seed, arguments.rows)
            flags = ["--split", arguments.split, "--kernel", arguments.kernel]
            if times != 1:
                ppsvm("fit", work / "train.csv", "--label", "label", "--tol", 1, "--model", work / "default")
                flags += ["--gamma", times * Model.load(work / "default").header.kernel.gamma]
            yield trial(work, *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=[*TABLES, *HARD_TABLES])
    parser.add_argument("--gamma-times", nargs="+", type=float, default=[1, 10], help="multiples of the default")
    parser.add_argument("--kernel", choices=["rbf", "poly"], default="rbf")
    parser.add_argument("--split", choices=["horizontal", "vertical", "arbitrary"], default="horizontal")
    parser.add_argument("--splits", type=int, default=5, help="of a table of at most 5,000 rows")
    parser.add_argument("--rows", type=int, default=45_000, help="the most rows to train on")
    arguments = parser.parse_args()
    print("| table | gamma | on shares | exact SVC | points | landmarks | seconds | noted | refused |")
    print("|---" * 9 + "|")
    for name in arguments.tables:
        table = load(arguments.data, name)
        for times in arguments.gamma_times:
            results = list(trials(table, times, arguments))
            figures = " | " * 5
            if trained := [result for result in results if result]:
                ours, exact, landmarks, seconds, _ = np.mean(trained, axis=0)
                figures = f"{ours:.1%} | {exact:.1%} | {100 * (ours - exact):+.1f} | {landmarks:.0f} | {seconds:.1f}"
                figures += f" | {sum(result.noted for result in trained)}"
            print(f"| {name} | {times:g}x | {figures} | {results.count(None)} of {len(results)} |", flush=True)


if __name__ == "__main__":
    main()
