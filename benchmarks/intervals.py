"""How often the default mode's 95% intervals hold the truth. Each run is a new study of real daemons, on new rows.

The truth is scikit-learn's figure for the same model on the table's other rows.
usage: python -m benchmarks.intervals DATA_DIR [--runs N]
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import ppsvm
from benchmarks import tables

# The table, a study's rows, its partition, and the job.
CASES = [
    ("adult", 900, "horizontal", {"kernel": "linear", "sensitivity": 0.9}),
    ("magic_gamma", 3000, "horizontal", {"kernel": "rbf"}),
    ("default_credit_guest", 3000, "vertical", {"kernel": "linear", "class_weight": "balanced"}),
]
TRUTH_ROWS, OUTSIDE_ROWS = 25_000, 500


def truth(model: ppsvm.TrainedModel, rows: pd.DataFrame) -> dict[str, float]:
    positive, flagged = rows.label == model.classes_[1], model.predict(rows) == model.classes_[1]
    risks = model.predict_proba(rows)[:, 1].clip(1e-15, 1 - 1e-15)
    return {
        "auc": metrics.roc_auc_score(positive, risks),
        "pr_auc": metrics.average_precision_score(positive, risks),
        "sensitivity": metrics.recall_score(positive, flagged),
        "specificity": metrics.recall_score(~positive, ~flagged),
        "brier": metrics.brier_score_loss(positive, risks),
        "calibration_slope": LogisticRegression(C=1e9).fit(logit(risks)[:, None], positive).coef_[0, 0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=50)
    args, random = parser.parse_args(), np.random.default_rng()
    warnings.simplefilter("ignore", ppsvm.Notice)
    for name, size, partition, options in CASES:
        whole, found = tables.frame(args.data, name), defaultdict(list)
        outside, whole = (
            ppsvm.fit(whole[:OUTSIDE_ROWS], "label", kernel="linear", class_weight="balanced", probability=True),
            whole[OUTSIDE_ROWS:],
        )
        for _ in range(args.runs):
            shuffled = whole.iloc[random.permutation(len(whole))]
            rest = shuffled[size : size + TRUTH_ROWS]
            with ppsvm.simulate(shuffled[:size], "label", split=partition, parties=2) as study:
                model = study.train(probability=True, **options)
                judged = {"validation": (model, model.validation), "evaluate": (outside, study.evaluate(outside))}
            for how, (scored, validation) in judged.items():
                for figure, true in truth(scored, rest).items():
                    own = validation.estimates[figure]
                    found[how, figure].append((own.low <= true <= own.high, own.value - true, own.high - own.low))
        print(f"\n{name}, {size:,} rows, {partition}, {options}: covered, mean error, median width")
        for (how, figure), runs in found.items():
            covered, errors, widths = np.transpose(runs)
            print(f"{how:11}{figure:19}{covered.mean():5.0%}{errors.mean():+8.3f}{np.median(widths):7.3f}", flush=True)


if __name__ == "__main__":
    main()
