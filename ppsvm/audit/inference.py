"""What an attacker should believe of the rows, given a prior and the Gaussian likelihood of some `Equations`."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from ppsvm.audit.equations import Equations, Terms
from ppsvm_common.arrays import Floats, Indices

_MOST_PASSES, _DAMPING, _SETTLED = 60, 0.5, 0.01
_LEAST_VARIANCE, _LEAST_PRECISION = 1e-7, 1e-2
_MOST_DIRECTIONS, _STARTS, _NUDGE, _NEWTON_STEPS = 200, 2, 1e-3, 25
_STEP_SIZES = 0.5 ** np.arange(8)


def odds_of_bits(totals: Sequence[Floats], zeros: Terms | None, ones: Terms, prior: Floats) -> Floats:
    """Each row added its term in `ones`, or else that in `zeros` or none. Return the log odds of the first.

    `prior` holds log odds too. This is expectation propagation (Minka 2001), for all the rows at once.
    """
    normal = ones.products(ones)
    if zeros is None:
        target = ones.along(totals)
    else:
        left, crossed = zeros.taken_from(totals), zeros.products(ones)
        normal += zeros.products(zeros) - crossed - crossed.T
        target = ones.along(left) - zeros.along(left)

    # Each bit's prior is stood in for by a Gaussian, with this precision and this precision times its mean.
    chances = expit(prior)
    precisions = 1 / np.maximum(chances * (1 - chances), _LEAST_VARIANCE)
    pulls = precisions * chances
    for _ in range(_MOST_PASSES):
        root = lapack.dtrtri(np.linalg.cholesky(normal + np.diag(precisions)).T)[0]
        variances, means = np.einsum("ij,ij->i", root, root), root @ (root.T @ (target + pulls))
        # What the equations and the other bits say of each bit.
        precision, pull = 1 / variances - precisions, means / variances - pulls
        odds: Floats = prior + pull - precision / 2
        chances = expit(odds)
        if abs(chances - means).max() < _SETTLED:
            break
        fitted = np.maximum(1 / np.maximum(chances * (1 - chances), _LEAST_VARIANCE) - precision, _LEAST_PRECISION)
        # Damping the means and variances, and not the precisions, keeps one sure pass from fixing a bit for good.
        centres = _DAMPING * pulls / precisions + (1 - _DAMPING) * (chances + (chances * precision - pull) / fitted)
        precisions = 1 / (_DAMPING / precisions + (1 - _DAMPING) / fitted)
        pulls = precisions * centres
    return odds


def likeliest_row(equations: Equations, others: Floats, classes: Indices) -> Floats:
    """Return the one row that the equations hold besides these, under a Gaussian prior that is fitted to them.

    The search starts from the known rows that, with any class, best explain what is left of the totals.
    """
    left = equations.terms(others, classes).taken_from(equations.totals)
    mean = others.mean(axis=0)
    places, sizes, axes = (part[..., :_MOST_DIRECTIONS] for part in _principal_components(others - mean))
    axes = (axes * sizes).T

    def terms(points: Floats, label: int) -> Terms:
        return equations.terms(mean + points @ axes, np.full(len(points), label))

    def misfits(points: Floats, label: int) -> Floats:
        """Twice the negative log posterior, less a constant."""
        own = terms(points, label)
        return np.asarray(own.squares() - 2 * own.along(left) + (points**2).sum(axis=1))

    def descend(point: Floats, label: int) -> tuple[float, Floats]:
        """Gauss-Newton steps, with derivatives from nudging each coordinate."""
        misfit, identity = float(misfits(point[None], label)[0]), np.eye(len(point))
        derivative = np.column_stack([-np.ones(len(point)), identity]) / _NUDGE
        for _ in range(_NEWTON_STEPS):
            near = terms(np.vstack([point, point + _NUDGE * identity]), label)
            products = derivative @ near.products(near)
            slope = derivative @ near.along(left) - products[:, 0] - point
            tried = point + np.outer(_STEP_SIZES, np.linalg.solve(products @ derivative.T + identity, slope))
            found = misfits(tried, label)
            if found.min() > misfit - _SETTLED:
                break
            misfit, point = float(found.min()), tried[found.argmin()]
        return misfit, point

    labels = np.unique(classes)
    known = np.array([misfits(places, label) - (places**2).sum(axis=1) for label in labels])
    starts = [(places[known[at].argmin()], int(labels[at])) for at in known.min(axis=1).argsort()[:_STARTS]]
    ends = [descend(point * shrink, label) for point, label in starts for shrink in (0, 1)]
    return np.asarray(mean + min(ends, key=lambda end: end[0])[1] @ axes)


def _principal_components(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the rows' coordinates of variance 1, each axis's deviation, and the axes as columns."""
    places, sizes, axes = np.linalg.svd(centred / len(centred) ** 0.5, full_matrices=False)
    kept = sizes > 1e-6 * sizes[0]
    return places[:, kept] * len(centred) ** 0.5, sizes[kept], axes[kept].T


def predictions(rows: Floats, targets: Floats) -> Floats:
    """Predict each row's targets from the other rows alone, by kernel ridge regression."""
    rows, means = (rows - rows.mean(axis=0)) / (np.sqrt(rows.var(axis=0).sum()) or 1), targets.mean(axis=0)
    products = rows @ rows.T
    squares = products.diagonal()
    values, vectors = np.linalg.eigh(products + np.exp(2 * products - squares - squares[:, None]))
    along, tries = vectors.T @ (targets - means), []
    for ridge in 4.0 ** np.arange(-2, 5):
        inverse = 1 / (values + ridge)
        tries.append(vectors * inverse @ along / (vectors**2 @ inverse)[:, None])  # The errors, leaving one out.
    return np.asarray(targets - min(tries, key=lambda errors: (errors**2).sum()))


def calibrated(scores: Floats, truth: Floats, *, offset: bool) -> Floats:
    """Turn scores into log odds of the 0/1 truth, by logistic regression. They never fall as a score rises."""
    design = np.column_stack([scores / (scores.std() or 1), np.full(len(scores), float(offset))])
    weights = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chances = expit(design @ weights)
        curvature = design.T * (chances * (1 - chances)) @ design + np.eye(2)
        weights += np.linalg.solve(curvature, design.T @ (truth - chances) - weights)
    return np.asarray(design @ [max(weights[0], 1e-3), weights[1]])
