"""Membership inference. The attacker has the labelled training rows (members) mixed with some outsiders.

Each function returns pieces of evidence: for every candidate, a number that tends to be higher for a member.
"""

import numpy as np
from scipy.spatial import KDTree

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.study.model_file import Model

_STEPS = 300


def from_gram(factor: Floats, candidates: Floats, means: Floats) -> list[Floats]:
    """A member's length, and its product with the public mean row, can both be looked up in the Gram matrix."""

    def invariants(rows: Floats, mean: Floats) -> Floats:
        return np.column_stack([(rows**2).sum(axis=1), rows @ mean])

    return [-KDTree(invariants(factor, factor.mean(axis=0))).query(invariants(candidates, means))[0]]


def from_scores(model: Model, scores: Floats, classes: Indices) -> list[Floats]:
    """Members tend to be classified better, and the hinge puts its free support vectors at a margin of exactly 1."""
    signs = _signs(model, classes)
    margins = np.where(signs == 0, np.inf, signs * scores)
    return [margins.min(axis=1), -abs(margins - 1).min(axis=1)]


def from_weights(model: Model, whitening: Floats | None, candidates: Floats, classes: Indices) -> list[Floats]:
    """For the squared hinge, w is the sum of 2 C y max(0, 1 - margin) F over the members: solve for who they are.

    That is one equation per weight, for one unknown in [0, 1] per candidate. `whitening` is the feature map's.
    """
    predictor, signs = model.predictor, _signs(model, classes)
    features, weights = candidates, predictor.coefficients
    if whitening is not None and predictor.centres is not None:
        projection = whitening / lengths(predictor.kernel, predictor.centres)[:, None]
        features = kernel_matrix(predictor.kernel, candidates, predictor.centres) @ projection
        weights = np.asarray(np.linalg.lstsq(projection, weights)[0], np.float64)
    features, weights = np.column_stack([features, np.ones(len(features))]), np.vstack([weights, predictor.intercepts])
    duals = 2 * model.header.options.C * signs * np.maximum(1 - signs * (features @ weights), 0)

    normal, target = np.zeros((len(features),) * 2), np.zeros(len(features))
    for dual, own_weights in zip(duals.T, weights.T, strict=True):
        active = np.flatnonzero(dual)
        left, values, right = np.linalg.svd(features[active] * dual[active, None], full_matrices=False)
        # Every equation counts alike, but for the faintest, which the solver's tolerance has blurred.
        scale = 1 / np.hypot(values, 1e-2)
        equations = left * (values * scale)
        normal[np.ix_(active, active)] += equations @ equations.T
        target[active] += equations @ (right @ own_weights * scale)
    return [_solve_in_box(normal, target, model.header.summary.rows / len(candidates), duals.shape[1])]


def _solve_in_box(normal: Floats, target: Floats, start: float, largest_eigenvalue: float) -> Floats:
    """Solve least squares within [0, 1], by accelerated projected gradient (Beck and Teboulle 2009)."""
    point = ahead = np.full(len(target), start)
    for step in range(_STEPS):
        point, last = np.clip(ahead - (normal @ ahead - target) / largest_eigenvalue, 0, 1), point
        ahead = point + step / (step + 3) * (point - last)
    return point


def _signs(model: Model, classes: Indices) -> Floats:
    """Return the sign that each score should have for each row's label, or 0 for a pair of other classes."""
    layout = model.header.layout
    own = np.eye(layout.classes)[classes]
    if layout.against_rest:
        return 2 * own - 1
    return np.column_stack([own[:, first] - own[:, second] for first, second in layout.pairs()])
