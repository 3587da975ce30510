"""Whether the exact RBF kernel would fit the labels clearly better than its Nyström map did.

The retained trace cannot tell: what a map misses is noise in one table, and the very signal in another. So take two
halves of the checked rows, with weighted slacks r, and let R be the exact kernel between them less the map's. Given
R too, the solver would move the first half's scores along u = R r, and the best such move lowers the objective by

    gain = (r'u)^2 / (sum of c u^2 + r'u / (2 C n))        c: a row's cost over the mean cost

The sample's u is noisier than the whole table's would be. Its noise is the u of slacks with alternate signs, and is
taken off the sum, down to a quarter of it.

Per row, the gain is about the accuracy that was lost. All that is opened is whether it is over two thresholds.
"""

import math

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.errors import Unsupported
from ppsvm_common.mpc import Fixed, Masked, Shared, concatenate, join
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.mpc.fixed_point import mantissas
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.admm import SharedSolution
from ppsvm_common.secure_svm.features.kernel_values import whole_rows
from ppsvm_common.secure_svm.features.landmarks import checked_rows
from ppsvm_common.secure_svm.features.width import EXACT
from ppsvm_common.secure_svm.inputs import SecureJob, at_party
from ppsvm_common.secure_svm.labels import SharedLabels
from ppsvm_common.secure_svm.precision import RELAXATION, Costs, bits_for
from ppsvm_common.study.disclosures import Disclosure

NOTED_GAIN, REFUSED_GAIN = 0.02, 0.05
_STANDARD_ERRORS = 3  # By which r'u must exceed zero.
_MOST_SLACK = 2
_BITS = 14  # Of a cell, and of the base of a kernel value.
_SLACK_BITS, _MOVE_BITS = 16, 19
_WHY = "With --disclose model the kernel is approximated, and here that"
_WHEN = "as when many columns move together, or the rows allow few weights"


async def check_fit(
    job: SecureJob, kernel: Kernel, costs: Costs, matrix: Fixed, labels: SharedLabels, solution: SharedSolution
) -> tuple[str, ...]:
    """Return notices for the user. Where the gain is large, every role raises the same refusal."""
    engine, rows = job.engine, checked_rows(job.summary.rows)
    half = len(rows) // 2
    rows = np.append(rows[: 2 * half : 2], rows[1::2])
    features, labels = matrix[rows], SharedLabels(labels.classes[rows])
    weights = labels.of_own_class(np.array(costs.by_class) / max(costs.by_class), _SLACK_BITS)
    slacks = await (await _signed_slacks(features, labels, solution)).mask()
    slacks = await (slacks * weights).rescale(to=_SLACK_BITS)

    mapped = await (features[:half, :-1] @ features[half:, :-1].T)
    missed = await (await _kernel_between_halves(job, kernel, rows) - mapped).rescale(to=_MOVE_BITS)
    alternate = np.resize([1, -1], (half, 1)).view(np.uint64)
    moves = await (missed @ join([slacks[half:], slacks[half:] * alternate], 1))
    moves = await moves.ldexp(-bits_for(half)).rescale(to=_MOVE_BITS)
    is_over = await _gain_is_over(job, slacks[:half].masked, moves.masked, weights[:half].masked, costs)

    if not (await engine.open(is_over[:1], Disclosure.FIT_CHECK)).item():
        return ()
    if (await engine.open(is_over[1:], Disclosure.FIT_CHECK)).item():
        raise Unsupported(
            f"the rbf kernel would give a poor model, so none was published. {_WHY} misses a pattern that is worth "
            f"about {100 * REFUSED_GAIN:.0f} points of accuracy or more, {_WHEN}.",
            f"Use fewer columns, more rows or --kernel linear. {EXACT}",
            public=True,
        )
    return (
        f"The exact rbf kernel may be {100 * NOTED_GAIN:.0f} or more points more accurate. {_WHY} "
        f"misses a pattern, {_WHEN}. {EXACT}",
    )


async def _signed_slacks(features: Fixed, labels: SharedLabels, solution: SharedSolution) -> Fixed:
    """Return y min(slack, _MOST_SLACK) times RELAXATION."""
    targets, rows = RELAXATION * labels.signs.unmasked, features.shape[0]
    residual = targets - await (features @ solution.weights)
    both = join([residual, residual - _MOST_SLACK * targets])
    _, slacks = await both.truncate_relu(_SLACK_BITS, RANGE_BITS - both.scale, 10, join([labels.positive] * 2))
    return slacks[:rows] - slacks[rows:]


async def _kernel_between_halves(job: SecureJob, kernel: Kernel, rows: Indices) -> Fixed:
    """Work out exp(-t) as max(0, 1 - 0.95 t / 16)^16, which is within 0.012 of it."""
    engine, encoding, half = job.engine, job.summary.encoding, len(rows) // 2

    def scaled(local: LocalData) -> Ring:
        centred = whole_rows(local, rows, encoding.feature_moments()[0])
        return to_ring(np.clip(centred * math.sqrt(0.95 * kernel.gamma / 16), -1, 1), _BITS)

    cells = await engine.mask(engine.input(await at_party(job.own, scaled), (len(rows), encoding.features)))
    squares = engine.multiply(cells, cells).apply(lambda array: array.sum(axis=1))
    products = await engine.matmul(cells[:half], cells[half:].apply(np.transpose))
    distances = squares[:half, None] + squares[None, half:] - products * 2
    # A base under a half may count as zero, since its power all but is.
    _, base = await engine.truncate_relu(
        distances - engine.integers(1 << 2 * _BITS),
        _BITS,
        bits=2 * _BITS + bits_for(8 * encoding.features),
        ignored_bits=2 * _BITS - 1,
    )
    fourth = await _fourth_power(await Fixed(engine, base, _BITS).mask())
    return await _fourth_power(await fourth.rescale(to=_BITS))


async def _fourth_power(base: Fixed) -> Fixed:
    square = await (base * base).mask()
    return square * square


async def _gain_is_over(job: SecureJob, slacks: Masked, moves: Masked, weights: Masked, costs: Costs) -> Shared:
    """Return a secret bit for each threshold. `moves` has u beside its noise.

    Slacks and moves are under 4.2, so r'u is under 2^13 for each classifier.
    """
    engine, pooled_rows, (rows, classifiers) = job.engine, job.summary.rows, slacks.shape
    bits = 16 - bits_for(classifiers)
    by_row = engine.multiply(slacks, moves[:, :classifiers]).apply(lambda array: array.sum(axis=1, keepdims=True))
    slope = await engine.rescale(by_row.total(), _SLACK_BITS + _MOVE_BITS - bits)
    by_row = await engine.rescale(by_row, _SLACK_BITS + _MOVE_BITS - bits - 4)
    variance = await engine.truncate(engine.multiply(by_row, by_row).total(), 8)
    squares = engine.multiply(await engine.rescale(engine.multiply(moves, weights), _SLACK_BITS), moves)
    bend, noise = squares[:, :classifiers].total(), squares[:, classifiers:].total()

    # Weights are fractions of the heaviest. With more than two classes, an error shows in two classifiers.
    mean_weight = costs.mean / max(costs.by_class)
    limits = np.array([NOTED_GAIN, REFUSED_GAIN]) * min(classifiers, 2) * RELAXATION**2 * rows * mean_weight
    per_bend = limits * 4.0 ** (bits - _MOVE_BITS)
    per_slope = limits * mean_weight * rows / 2 ** bits_for(rows) / (2 * costs.mean * pooled_rows)
    per_slope = np.minimum(per_slope, 2**13 * classifiers) * 2**bits
    factors, shifts = mantissas(np.ravel([per_bend, per_bend * (1 - rows / pooled_rows), per_bend / 4, per_slope]), 8)
    each_twice = concatenate([bend, noise, bend, slope]).apply(lambda array: array.repeat(2, axis=0))
    terms = await engine.truncate(each_twice, shifts) * factors
    needed = concatenate([variance * _STANDARD_ERRORS**2, terms[:2] - terms[2:4] + terms[6:], terms[4:6] + terms[6:]])
    # Rounding alone must not look like a gain.
    short = needed + engine.integers(1024) - engine.multiply(slope, slope)
    holds = await engine.is_negative(concatenate([-slope, short]))
    return await engine.is_negative(engine.integers(3) - holds[:1] - holds[1:2] - holds[2:4] - holds[4:], 8)
