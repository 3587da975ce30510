"""How far above LIBLINEAR's optimum a linear model trained on shares is, on every two-class table.

usage: python -m benchmarks.optima DATA_DIR [--tables NAME ...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.svm import LinearSVC

import ppsvm
from ppsvm_common.arrays import Floats
from ppsvm_common.tables import read_table

COSTS = (0.01, 1.0, 100.0)
TOLERANCE = 1e-3
TABLES = [
    *("ionosphere", "breast_cancer_wisconsin", "pima_diabetes", "bupa_liver", "german_numeric", "german_categorical"),
    *("heart_scale", "heart_hungarian", "colon_alon", "mushroom", "magic_gamma", "adult", "adult_test", "cod_rna"),
    *("cod_rna_test", "skin_segmentation", "default_credit_guest"),
]


def objective(scores: Floats, weights: Floats, signs: Floats, cost: float) -> float:
    """The squared hinge with a penalised bias, as LIBLINEAR has it."""
    slack = np.maximum(1 - signs * scores, 0)
    return float(weights @ weights / 2 + cost * slack @ slack)


def objective_at(weights: Floats, rows: Floats, signs: Floats, cost: float) -> float:
    return objective(rows @ weights[:-1] + weights[-1], weights, signs, cost)


def weights_of(model: ppsvm.TrainedModel | LinearSVC) -> Floats:
    if isinstance(model, LinearSVC):
        return np.append(model.coef_, model.intercept_)
    return np.append(model.model.predictor.coefficients, model.model.predictor.intercepts)


def compare(path: Path) -> bool:
    labels, cells, close = pd.read_csv(path, usecols=["label"], dtype=str)["label"], [], True
    table = read_table(path)
    drop = ["ca"] if "hungarian" in path.name else []  # It has fewer than min_rows cells.
    with ppsvm.simulate(path, "label", split="horizontal", drop=drop, min_rows_per_weight=0) as study:
        for cost in COSTS:
            model = study.train(kernel="linear", C=cost)
            summary, run = model.header.summary, model.header.run
            rows, signs = summary.encoding.encode(table), np.where(labels == summary.classes[1], 1.0, -1.0)
            peer = LinearSVC(C=cost, tol=1e-8, max_iter=100_000).fit(rows, signs)
            ours, best = (objective_at(weights_of(each), rows, signs, cost) for each in (model, peer))
            cells.append(f"{ours / best - 1:+.3%}, {run.iterations} steps, {run.seconds:.1f} s")
            close &= ours <= best * (1 + TOLERANCE)
    print(f"| {path.name.removesuffix('.csv.gz')} | {' | '.join(cells)} |", flush=True)
    return close


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    arguments = parser.parse_args()
    print(f"| table | {' | '.join(f'C = {cost:g}' for cost in COSTS)} |\n{'|---' * (len(COSTS) + 1)}|")
    close = [compare(arguments.data / f"{name}.csv.gz") for name in arguments.tables]
    raise SystemExit(not all(close))


if __name__ == "__main__":
    main()
