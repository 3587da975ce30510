"""Whether the duality gap is under the tolerance, opened as one bit.

ADMM holds weights w, fitted scores z and dual variables a = rho y p >= 0, which are the loss's slope at z. Since the
loss is smooth, the gap between the primal objective at w and the dual at a is at most

    G = |w - rho F'p|^2 / 2 + max(C) |z - F w|^2.

By Cauchy-Schwarz, G <= tol sum(a) / (2 (1 + sqrt(tol))^2) makes G at most tol times the dual objective, and so the
primal objective is within tol of its optimum. Testing that takes no further comparison per row.
"""

import math

import numpy as np

from ppsvm_common.mpc import Engine, Masked, Shared, concatenate
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.secure_svm.precision import FEATURE_BITS, RELAXATION, RIDGE_BITS, Rung, bits_for, mantissas
from ppsvm_common.study.disclosures import Disclosure


async def has_converged(
    engine: Engine, rung: Rung, features: Masked, signs: Masked, weights: Masked, pull: Shared, misfit: Shared
) -> bool:
    """True if every classifier has. `weights` is w, `pull` is p and `misfit` is z - F w, all times RELAXATION."""
    rows, columns = features.shape
    vector_bits, units, tol = rung.vector_bits + 2, rung.geometry.units, min(rung.tol, 1.0)

    # Everything below is G and its limit times 2 (RELAXATION / rho)^2, with twice `bits` fraction bits.
    per_pull = RELAXATION * tol / (1 + math.sqrt(tol)) ** 2 / rung.rho
    per_misfit = 2 * max(rung.costs.by_class) / rung.rho**2
    limit_bound, misfit_bound = per_pull * rung.pull_sum_bound, 64 * rows
    bits = min(
        (RANGE_BITS - 2 - bits_for(max(columns * limit_bound, per_misfit * misfit_bound))) // 2,
        RANGE_BITS - 2 - bits_for(rung.gradient_bound * float(units.max())),
    )

    misfit_bits = min(vector_bits, (RANGE_BITS - bits_for(misfit_bound)) // 2)
    # With these few bits the squares always fit, and so show whether `misfit_bound` holds.
    coarse_bits = min(0, (RANGE_BITS - bits_for(rows)) // 2 - rung.shortfall_range - 1)
    shifts = np.repeat([vector_bits - misfit_bits, vector_bits - coarse_bits], rows)[:, None]
    both = await engine.rescale(concatenate([misfit, misfit]), shifts)
    misfit, coarse = both[:rows], both[rows:]
    allowed = engine.constant(np.array([[misfit_bound / 2 * 4.0**coarse_bits]], np.uint64))
    in_range = allowed - await column_dots(engine, coarse, coarse)
    pull = await engine.mask(pull)
    sums = concatenate([await column_dots(engine, signs, pull), await column_dots(engine, misfit, misfit)])
    factors = np.array([per_pull * 2.0 ** (2 * bits - vector_bits), per_misfit * 4.0 ** (bits - misfit_bits)])
    sum_factors, sum_shifts = mantissas(factors, 10)
    ridge, ridge_shifts = mantissas(2.0 ** (bits - rung.weight_bits) / (rung.rho * units), RIDGE_BITS)
    pull_shifts = FEATURE_BITS + vector_bits - bits - np.log2(units).astype(np.int64)[:, None]
    scaled = await engine.truncate(
        concatenate([weights * ridge, await engine.matmul(features.apply(np.transpose), pull), sums]),
        np.concatenate([ridge_shifts, pull_shifts, sum_shifts]),
    )
    gradient = await engine.mask(scaled[:columns] - scaled[columns:-2])
    sums = scaled[-2:] * sum_factors
    room = sums[:1] - sums[1:] - await column_dots(engine, gradient, gradient)

    # Far from the optimum the squares do not fit. Then an entry fails these exact tests, and `room` does not matter.
    largest = engine.constant(np.full(gradient.shape, int(math.sqrt(limit_bound) * 2.0**bits), np.uint64))
    failures = await engine.is_negative(concatenate([room, in_range, largest - gradient, largest + gradient]))
    none = await engine.is_negative(failures.total() - engine.integers(1), bits_for(failures.share.size + 1))
    return bool((await engine.open(none, Disclosure.CONVERGED)).item())


async def column_dots(engine: Engine, left: Masked, right: Masked) -> Shared:
    return engine.multiply(left, right).apply(lambda array: array.sum(axis=0, keepdims=True))
