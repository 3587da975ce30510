"""RBF and polynomial kernels on shares, as features against public landmarks. See docs/secure-training.md."""

import asyncio

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import RoleInput, row_tiles
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Engine, Fixed, Masked
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import ROUNDING_SLACK, Basis, draw_landmarks, whiten
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.features.kernel_values import split_row_features, total_squared_length, whole_row_features
from ppsvm_common.secure_svm.features.landmarks import checked_rows
from ppsvm_common.secure_svm.features.near_constant import near_constant_columns, without
from ppsvm_common.secure_svm.features.width import AMPLE_PERCENT, attempts, refusal
from ppsvm_common.secure_svm.inputs import FEATURES_PROGRESS, SecureJob, SharedFeatures
from ppsvm_common.secure_svm.precision import FEATURE_BITS, Geometry
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.text import listed, quoted


async def kernel_features(job: SecureJob, kernel: Kernel) -> SharedFeatures:
    """Choose the narrowest good Nyström map, and apply it to every pooled row.

    Source: Williams and Seeger 2001, with synthetic landmarks in place of rows.
    Inputs: each party, its cells; the coordinator, who holds which. The rest is public.
    Outputs: every role, its share of the features; or, where even the widest map is poor, the same refusal.
    Every role learns: which columns are near-constant; for each width tried, at most three, whether it retains enough
    of the kernel's trace; and for a polynomial, the mean of k(x, x) over all rows, to within a factor of 16.
    """
    engine, own, summary = job.engine, job.own, job.summary
    features_of = whole_row_features if job.horizontal else split_row_features
    plan, sample = attempts(summary, kernel, job.max_weights), checked_rows(summary.rows)
    if job.near_constant is None:
        job.near_constant = await near_constant_columns(job)
    ignored = summary.encoding.features_of(job.near_constant)
    if kernel.name == "poly":
        own = without(own, ignored)  # Otherwise their few long rows would count as trace that the map has lost.
    bounds = await _tightest_bounds(engine, own, summary, kernel)
    for attempt in plan:
        basis = await _agree_basis(engine, summary, kernel, bounds, attempt.width, ignored)
        features = await features_of(engine, own, basis, sample)
        retained = (features * features).sum()[0]
        trace = await (await total_squared_length(engine, own, kernel, bounds, sample)).truncate(to=retained.scale)
        if await (await (attempt.percent * trace - 100 * retained).is_negative()).open(Disclosure.RETAINED_TRACE):
            break
    else:
        raise refusal(summary, kernel, plan[-1])

    matrix = Masked.zeros((summary.rows, basis.width + 1))
    for tile in row_tiles(summary.rows, len(basis.landmarks)):
        matrix[tile, :-1] = (await features_of(engine, own, basis, np.arange(tile.start, tile.stop))).masked
        engine.role.report(FEATURES_PROGRESS * tile.stop / summary.rows)
    matrix[:, -1] = engine.integers(1 << FEATURE_BITS)
    geometry = Geometry(
        summary.rows,
        fraction_bits=np.array([bounds.fraction_bits] * basis.width + [FEATURE_BITS]),
        mean_squares=np.array([ROUNDING_SLACK**2 * bounds.mean_square] * basis.width + [1.0]),
        row_norm=float(np.hypot(ROUNDING_SLACK * bounds.longest(summary.rows), 1)),
    )
    names = listed([quoted(summary.encoding.columns[index].name) for index in job.near_constant], 10)
    why = f"fewer than {job.min_rows} rows hold nearly all of a column's spread, and the model could show those rows"
    notices = (f"The model gives no weight to {names}: {why}.",) if names else ()
    needs_fit_check = kernel.name == "rbf" and attempt.percent < AMPLE_PERCENT
    return SharedFeatures(Fixed(engine, matrix, FEATURE_BITS), geometry, basis.predictor, needs_fit_check, notices)


async def _tightest_bounds(engine: Engine, own: RoleInput, summary: Summary, kernel: Kernel) -> Bounds:
    """A polynomial's public bound can be a million times too high, which would leave the solver no precision."""
    bounds = Bounds.of(summary, kernel)
    if bounds.guesses:
        total = await total_squared_length(engine, own, kernel, bounds, np.arange(summary.rows))
        for guess in bounds.guesses:
            if await (await (total - summary.rows * guess).is_negative()).open(Disclosure.POLYNOMIAL_BOUND):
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
