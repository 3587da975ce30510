"""Test accuracy against the epsilon of a study's first job, beside diffprivlib's logistic regression.

usage: python -m benchmarks.budgets DATA_DIR --diffprivlib PYTHON [--plot FILE.png]
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ppsvm
from benchmarks import tables
from benchmarks.accuracy import SMALL_ROWS, pooled, splits, whole_table
from benchmarks.processes import output_of, served
from ppsvm_common.arrays import Floats

TABLES, EPSILONS = ["pima_diabetes", "magic_gamma", "cod_rna"], [0.5, 1, 3, 8, 30]
JOBS = {
    "horizontal": {"RBF, split by rows": "rbf", "linear, split by rows": "linear"},
    "vertical": {"RBF, split by columns": "rbf"},
}
PEER, POOLED, MAJORITY = "diffprivlib, pooled", "SVC, pooled, no privacy", "the commonest class"
STYLES = {PEER: "s--", POOLED: "k:", MAJORITY: "k-."}


def in_studies(training: pd.DataFrame, test: pd.DataFrame) -> dict[str, list[float]]:
    def first_job(kernel: str, epsilon: float) -> float:
        study.forget_figures()
        try:
            return ppsvm.Study(study.coordinator).train(kernel=kernel, dp_epsilon=epsilon).score(test)
        except ppsvm.BadInput as error:
            if "noise" not in error.cause:
                raise
            return np.nan

    lines = {}
    for partition, kernels in JOBS.items():
        with served(training, partition) as study:
            lines |= {name: [first_job(kernel, epsilon) for epsilon in EPSILONS] for name, kernel in kernels.items()}
    return lines


def by_diffprivlib(python: Path, training: pd.DataFrame, test: pd.DataFrame) -> Floats:
    """A row for each epsilon, and a column for each C. It is given the columns' exact means and deviations."""
    rows, scored = (tables.encode(training.drop(columns="label"), part) for part in (training, test))
    labels = {"labels": training.label.to_numpy(str), "truth": test.label.to_numpy(str)}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "table.npz"), rows=rows, scored=scored, epsilons=EPSILONS, **labels)
        return np.array(json.loads(output_of(python, Path(__file__).parent / "peers/diffprivlib_logistic.py", path)))


def measure(whole: pd.DataFrame, python: Path) -> pd.DataFrame:
    """The mean accuracy at each epsilon. The peer has its best C at each, as judged on the test rows."""
    frames, peer = [], []
    for training, test in splits(whole, 10 if len(whole) <= SMALL_ROWS else 2):
        exact = {POOLED: pooled(training, test, "rbf", 1)[0], MAJORITY: np.mean(test.label == training.label.mode()[0])}
        frames.append(pd.DataFrame(in_studies(training, test) | {PEER: np.nan} | exact, EPSILONS))
        peer.append(by_diffprivlib(python, training, test))
    return (sum(frames) / len(frames)).assign(**{PEER: np.mean(peer, axis=0).max(axis=1)})


def plot(results: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(results)), results.items(), strict=True):
        for name, line in lines.items():
            axes.semilogx(100 * line, STYLES.get(name, "o-"), label=name, linewidth=1.2, markersize=4)
        axes.set(title=title, xlabel="ε", xticks=EPSILONS, xticklabels=EPSILONS)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("test accuracy, %")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--diffprivlib", type=Path, metavar="PYTHON", required=True, help="has diffprivlib 0.6.6")
    parser.add_argument("--plot", type=Path, metavar="FILE.png")
    args, results = parser.parse_args(), {}
    warnings.simplefilter("ignore", ppsvm.Notice)
    print(f"| table | model | {' | '.join(f'ε = {epsilon}' for epsilon in EPSILONS)} |")
    print("|---" * (2 + len(EPSILONS)) + "|")
    for name in TABLES:
        whole = whole_table(args.data, name)
        results[f"{name}, {len(whole):,} rows"] = lines = measure(whole, args.diffprivlib)
        for model, line in lines.items():
            cells = ("refused" if np.isnan(accuracy) else f"{accuracy:.1%}" for accuracy in line)
            print(f"| {name} | {model} | {' | '.join(cells)} |", flush=True)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
