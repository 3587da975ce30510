"""RBF and polynomial kernels on shares, as features against public landmarks. See docs/secure-training.md."""

import asyncio

import numpy as np

from ppsvm_common.data.blocks import RoleInput, row_tiles
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Engine, Fixed, Masked
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import ROUNDING_SLACK, Basis, gain_bits_for, whiten
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.features.kernel_values import split_row_features, total_squared_length, whole_row_features
from ppsvm_common.secure_svm.features.width import map_notices, map_size
from ppsvm_common.secure_svm.inputs import FEATURES_PROGRESS, SecureJob, SharedFeatures
from ppsvm_common.secure_svm.precision import FEATURE_BITS, Geometry
from ppsvm_common.study.disclosures import Disclosure


async def kernel_features(job: SecureJob, kernel: Kernel) -> SharedFeatures:
    """Apply a Nyström map to every pooled row.

    Source: Williams and Seeger 2001, with made-up landmarks in place of rows.
    Inputs: each party, its cells; the coordinator, who holds which, and the made-up rows. The rest is public.
    Outputs: every role, its share of the features.
    Every role learns: the map; and for a polynomial, the mean of k(x, x) over all rows, to within a factor of 16.
    """
    engine, own, summary = job.engine, job.own, job.summary
    features_of = whole_row_features if job.horizontal else split_row_features
    basis, retained = await _announce_basis(job, kernel, await _tightest_bounds(engine, own, summary, kernel))
    bounds = basis.bounds
    job.check_width(basis.width + 1)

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
    notices = tuple(map_notices(kernel, retained))
    return SharedFeatures(Fixed(engine, matrix, FEATURE_BITS), geometry, basis.predictor, notices)


async def _tightest_bounds(engine: Engine, own: RoleInput, summary: Summary, kernel: Kernel) -> Bounds:
    """A polynomial's public bound can be a million times too high, which would leave the solver no precision."""
    bounds = Bounds.of(summary, kernel)
    if bounds.guesses:
        total = await total_squared_length(engine, own, kernel, bounds, np.arange(summary.rows))
        for guess in bounds.guesses:
            if await (await (total - summary.rows * guess).is_negative()).open(Disclosure.POLYNOMIAL_BOUND):
                return bounds.confirmed(guess)
    return bounds


async def _announce_basis(job: SecureJob, kernel: Kernel, bounds: Bounds) -> tuple[Basis, float]:
    """The coordinator chooses the map, since eigenvectors differ between machines. Also return what it retains."""
    (count, width), announce = map_size(job.summary, job.max_weights), job.engine.role.announce
    landmarks, whitening, retained = np.zeros((count, job.summary.encoding.features)), np.zeros((count, width)), 0.0
    if job.engine.is_coordinator:
        assert job.made_up is not None
        landmarks = job.made_up.landmarks
        whitening, retained = await asyncio.to_thread(whiten, kernel, job.made_up, width)
    landmarks = await announce(landmarks, "landmarks")
    retained = (await announce(np.array([retained]), "retained")).item()
    gain_bits = gain_bits_for(kernel, retained, job.summary.rows / width)
    whitening = await announce(np.ldexp(whitening, gain_bits), "whitening")
    basis = Basis(kernel, bounds.with_gain(gain_bits), landmarks, whitening[:, whitening.any(axis=0)], gain_bits)
    return basis, retained
