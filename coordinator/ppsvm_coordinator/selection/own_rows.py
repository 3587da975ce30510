"""Whether a classifier that was not validated does better than a guess even on its own rows."""

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.svm.estimates import Estimates, from_confusion
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_coordinator.solvers import Solution
from ppsvm_coordinator.solvers.problem import Problem

_SAMPLES = (32, 200, 1000)  # A larger one is scored only while the answer is in doubt.
_CLEARLY_FEWER = 0.85  # Of the errors that a guess makes. `verdicts.weakness` finds no fault with so few.


def on_own_rows(problem: Problem, solution: Solution) -> Estimates | None:
    """Return None for a model that is plainly not weak.

    Only a support vector can be on the wrong side, so only those are sampled, and a rare class's errors are not missed.
    """
    support = solution.class_sizes
    if support is None:
        return None
    rows = np.array(problem.summary.class_counts, float)
    worth = 1 / rows if solution.options.class_weight else np.ones(len(rows))
    enough = _CLEARLY_FEWER * (worth @ rows - (worth * rows).max())
    if worth @ support < enough:
        return None
    for size in _SAMPLES:
        taken = np.minimum(support, -(-support * size // max(1, support.sum())))
        counts, stands_for = _sample_confusion(problem, solution, support, taken), support / np.maximum(1, taken)
        errors = (counts - np.diag(counts.diagonal())) * stands_for[:, None]
        doubt = np.sqrt(worth**2 @ (stands_for * (support - taken)))  # Two standard errors, at their largest.
        if worth @ errors.sum(axis=1) + doubt < enough:
            return None
        if not doubt or (size > _SAMPLES[0] and np.count_nonzero(counts.any(axis=0)) == 1):
            break
    return from_confusion(errors + np.diag(rows - errors.sum(axis=1)))


def _sample_confusion(problem: Problem, solution: Solution, support: Indices, taken: Indices) -> Indices:
    """Score so many evenly spaced support vectors of each class."""
    classes, predictor = len(support), solution.predictor
    true = np.repeat(np.arange(classes), taken)
    place = np.arange(len(true)) - (taken.cumsum() - taken)[true]
    chosen = solution.support[(support.cumsum() - support)[true] + place * support[true] // taken[true]]
    predicted = OutputLayout(classes, predictor.voting).winners(predictor.scores(problem.rows[chosen]))
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)
