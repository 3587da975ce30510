"""Whether the duality gap is under the tolerance, opened as one bit.

ADMM holds weights w, fitted scores z and dual variables alpha = rho y p >= 0, which are the loss's slope at z. Since
the loss is smooth, the gap between the primal objective at w and the dual at alpha is at most

    G = |w - rho F'p|^2 / 2 + max(C) |z - F w|^2.

By Cauchy-Schwarz, G <= tol sum(alpha) / (2 (1 + sqrt(tol))^2) makes G at most tol times the dual objective, and so the
primal objective is within tol of its optimum. Times 2 (a / rho)^2, with w, p and z - F w all times a, that test is

    |w / rho - F'p|^2 + per_residual |z - F w|^2 <= per_dual y'p.
"""

import math

import numpy as np

from ppsvm_common.mpc import Fixed, concatenate, in_one_round
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.mpc.fixed_point import mantissas
from ppsvm_common.secure_svm.precision import FEATURE_BITS, RELAXATION, Penalty, bits_for
from ppsvm_common.study.disclosures import Disclosure


async def has_converged(
    penalty: Penalty, features: Fixed, signs: Fixed, weights: Fixed, dual: Fixed, primal_residual: Fixed
) -> bool:
    """Open whether every classifier passes the test. The last three arguments are w, p and z - F w, all times a."""
    (rows, columns), geometry, tol = features.shape, penalty.geometry, min(penalty.tol, 1.0)
    per_dual = RELAXATION * tol / (1 + math.sqrt(tol)) ** 2 / penalty.rho
    per_residual = 2 * max(penalty.costs.by_class) / penalty.rho**2

    # Far from the optimum the squares may wrap. So two more tests hold each to a bound under which they do not.
    limit_bound, residual_bound = per_dual * penalty.dual_sum_bound, 64 * rows
    # At the scale `bits`, each part of the test and each entry of the gradient takes a quarter of the range at most.
    bits = min(
        (RANGE_BITS - 2 - bits_for(max(columns * limit_bound, per_residual * residual_bound))) // 2,
        RANGE_BITS - 2 - bits_for(penalty.gradient_bound * float(geometry.units.max())),
    )
    # The fine squares fit under `residual_bound`. The coarse ones always fit, and so show whether that bound holds.
    fine_bits = min(penalty.relaxed_bits, (RANGE_BITS - bits_for(residual_bound)) // 2)
    coarse_bits = min(0, (RANGE_BITS - bits_for(rows)) // 2 - penalty.margin_range - 1)
    fine, coarse = await in_one_round(Fixed.rescale, (primal_residual, fine_bits), (primal_residual, coarse_bits))

    dual, to_true_units = await dual.mask(), FEATURE_BITS - geometry.fraction_bits[:, None]
    # The two sums have no room for their factors' mantissas until they are truncated.
    factors, shifts = mantissas(np.array([per_dual, per_residual]), 10)
    ridge_term, gradient_term, dual_sum, squares = await in_one_round(
        Fixed.truncate,
        (penalty.ridge_term(weights).ldexp(to_true_units), bits),
        ((await (features.T @ dual)).ldexp(to_true_units), bits),
        ((signs * dual).sum(axis=0).ldexp(-shifts[0]), 2 * bits),
        ((fine * fine).sum(axis=0).ldexp(-shifts[1]), 2 * bits),
    )
    gradient = await (ridge_term - gradient_term).mask()
    must_not_be_negative = [
        dual_sum * factors[0] - squares * factors[1] - (gradient * gradient).sum(axis=0),
        residual_bound / 2 - (coarse * coarse).sum(axis=0),
        math.sqrt(limit_bound) - gradient,
        gradient + math.sqrt(limit_bound),
    ]
    failures = await Fixed(signs.engine, concatenate([test.secret for test in must_not_be_negative])).is_negative()
    none = await (failures.sum() - 1).is_negative(bits_for(math.prod(failures.shape) + 1))
    return bool((await none.open(Disclosure.CONVERGED)).item())
