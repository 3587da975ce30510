"""Print the test accuracy of diffprivlib's logistic regression at each epsilon, for each of some values of C.

usage: python diffprivlib_logistic.py TABLE.npz
"""

import json
import sys

import numpy as np
from diffprivlib.models import LogisticRegression

COSTS, RUNS = (0.001, 0.01, 0.1, 1.0), 5


def accuracy(table, epsilon: float, cost: float) -> float:
    """The columns are standardised, so a usual row is as long as the root of their number. Longer ones are clipped."""
    model = LogisticRegression(epsilon=epsilon, C=cost, data_norm=table["rows"].shape[1] ** 0.5, max_iter=1000)
    runs = [model.fit(table["rows"], table["labels"]).score(table["scored"], table["truth"]) for _ in range(RUNS)]
    return float(np.mean(runs))


if __name__ == "__main__":
    table = dict(np.load(sys.argv[1]))
    print(json.dumps([[accuracy(table, float(epsilon), cost) for cost in COSTS] for epsilon in table["epsilons"]]))
