"""RBF and polynomial kernels on shares, as features against public landmarks. See docs/feature-map.md."""

import asyncio

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import RoleInput, row_tiles
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Engine, Masked, Shared
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import ROUNDING_SLACK, Basis, draw_landmarks, whiten
from ppsvm_common.secure_svm.features.bounds import SUM_BITS, Bounds
from ppsvm_common.secure_svm.features.kernel_values import split_row_features, total_squared_length, whole_row_features
from ppsvm_common.secure_svm.features.landmarks import checked_rows
from ppsvm_common.secure_svm.features.near_constant import thin_columns, without
from ppsvm_common.secure_svm.features.width import AMPLE_PERCENT, attempts, refusal
from ppsvm_common.secure_svm.inputs import JobLimits, SharedFeatures
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.text import quoted

_PROGRESS = 0.4  # The part of a job's work that is done here.
_BIAS_BITS = 16


async def kernel_features(
    engine: Engine, own: RoleInput, summary: Summary, kernel: Kernel, limits: JobLimits
) -> SharedFeatures:
    """Choose the narrowest good feature map, and apply it to every pooled row.

    Source: Williams and Seeger 2001, with invented landmarks in place of rows.
    Inputs: each party, its holding; the coordinator, the footprints. The rest is public; the bias counts as a weight.
    Outputs: every role, its share of the features; or, where even the widest map is poor, the same refusal.
    Every role learns: which columns vary in only a few rows; for each width tried, at most three, whether it captures
    enough of the kernel; and for a polynomial, the mean of k(x, x) over all rows, to within a factor of 16.
    """
    features_of = whole_row_features if limits.horizontal else split_row_features
    plan, sample = attempts(summary, kernel, limits.max_weights), checked_rows(summary.rows)
    thin = await thin_columns(engine, own, summary.encoding, limits.min_rows)
    ignored = summary.encoding.features_of(thin)
    if kernel.name == "poly":
        own = without(own, ignored)  # Or their few long rows would count as not captured.
    bounds = await _tightest_bounds(engine, own, summary, kernel)
    for attempt in plan:
        basis = await _agree_basis(engine, summary, kernel, bounds, attempt.width, ignored)
        features = await features_of(engine, own, basis, sample)
        if await _captures(engine, own, basis, sample, features, attempt.percent):
            break
    else:
        raise refusal(summary, kernel, plan[-1])

    matrix = Masked.zeros((summary.rows, basis.width + 1))
    for tile in row_tiles(summary.rows, len(basis.landmarks)):
        matrix[tile, :-1] = await features_of(engine, own, basis, np.arange(tile.start, tile.stop))
        engine.role.report(_PROGRESS * tile.stop / summary.rows)
    matrix[:, -1] = engine.constant(np.full(summary.rows, 1 << _BIAS_BITS, np.uint64))
    return SharedFeatures(
        matrix,
        fraction_bits=np.array([bounds.fraction_bits] * basis.width + [_BIAS_BITS]),
        mean_squares=np.array([ROUNDING_SLACK**2 * bounds.mean_square] * basis.width + [1.0]),
        row_norm=float(np.hypot(ROUNDING_SLACK * bounds.longest(summary.rows), 1)),
        predictor=basis.predictor,
        may_be_rough=kernel.name == "rbf" and attempt.percent < AMPLE_PERCENT,
        notices=_thin_notices([summary.encoding.columns[index].name for index in thin], limits.min_rows),
    )


def _thin_notices(names: list[str], min_rows: int) -> tuple[str, ...]:
    listed = ", ".join(map(quoted, names[:10])) + f" and {len(names) - 10:,} more" * (len(names) > 10)
    why = f"fewer than {min_rows} rows hold nearly all of a column's spread, and the model could show those rows"
    return (f"The feature map gives no weight to {listed}: {why}.",) * bool(names)


async def _tightest_bounds(engine: Engine, own: RoleInput, summary: Summary, kernel: Kernel) -> Bounds:
    """A polynomial's public bound can be a million times too high, which would leave the solver no precision."""
    bounds = Bounds.of(summary, kernel)
    if bounds.guesses:
        total = await total_squared_length(engine, own, kernel, bounds, np.arange(summary.rows))
        for guess in bounds.guesses:
            limit = engine.constant(to_ring(np.array([summary.rows * guess]), SUM_BITS - 2 * bounds.longest_bits))
            if await _open_is_less(engine, total, limit, Disclosure.POLYNOMIAL_BOUND):
                return bounds.confirmed(guess)
    return bounds


async def _agree_basis(
    engine: Engine, summary: Summary, kernel: Kernel, bounds: Bounds, width: int, ignored: Indices
) -> Basis:
    """Each role draws the landmarks for itself. Eigenvectors differ between machines, so one role finds those."""
    landmarks = await asyncio.to_thread(draw_landmarks, summary, kernel, width)
    landmarks[:, ignored] = summary.encoding.feature_moments()[0][ignored] if kernel.name == "rbf" else 0
    if engine.is_coordinator:
        whitening = await asyncio.to_thread(whiten, summary, kernel, landmarks, width)
    else:
        whitening = np.zeros((len(landmarks), width))
    whitening = await engine.role.announce(whitening, "whitening")
    return Basis(kernel, bounds, landmarks, whitening[:, whitening.any(axis=0)])


async def _captures(
    engine: Engine, own: RoleInput, basis: Basis, rows: Indices, features: Masked, percent: int
) -> bool:
    """Open one bit: whether these rows' squared features add up to this much of their k(x, x)."""
    captured = engine.multiply(features, features).apply(lambda squares: squares.reshape(-1).sum(keepdims=True))
    bounds = basis.bounds
    whole = await total_squared_length(engine, own, basis.kernel, bounds, rows)
    whole = await engine.truncate(whole, SUM_BITS - 2 * (bounds.longest_bits + bounds.fraction_bits))
    return await _open_is_less(engine, whole * percent, captured * 100, Disclosure.RETAINED_TRACE)


async def _open_is_less(engine: Engine, left: Shared, right: Shared, entry: Disclosure) -> bool:
    return bool((await engine.open(await engine.is_negative(left - right), entry))[0])
