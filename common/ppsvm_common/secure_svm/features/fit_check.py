"""Whether the exact RBF kernel would fit the labels clearly better than the feature map did.

The captured share cannot tell: what a map misses is noise in one table, and the very signal in another. So take two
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
from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import Unsupported
from ppsvm_common.mpc import Engine, Masked, Shared, concatenate
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.admm import SharedSolution
from ppsvm_common.secure_svm.features.kernel_values import whole_rows
from ppsvm_common.secure_svm.features.landmarks import checked_rows
from ppsvm_common.secure_svm.features.width import EXACT
from ppsvm_common.secure_svm.inputs import at_party
from ppsvm_common.secure_svm.labels import of_own_class, signs_of
from ppsvm_common.secure_svm.precision import FEATURE_BITS, RELAXATION, Costs, bits_for, mantissas
from ppsvm_common.study.disclosures import Disclosure

NOTED_GAIN, REFUSED_GAIN = 0.02, 0.05
_STANDARD_ERRORS = 3  # By which r'u must exceed zero.
_MOST_SLACK = 2
_BITS = 14  # Of a cell, and of the base of a kernel value.
_SLACK_BITS, _MOVE_BITS = 16, 19
_WHY = "as when many columns move together, or the rows allow few weights"


async def check_fit(
    engine: Engine,
    own: RoleInput,
    summary: Summary,
    kernel: Kernel,
    costs: Costs,
    matrix: Masked,
    positive: Masked,
    solution: SharedSolution,
) -> tuple[str, ...]:
    """Notices for the user. Where the gain is large, every role raises the same refusal."""
    rows = checked_rows(summary.rows)
    half = len(rows) // 2
    rows = np.append(rows[: 2 * half : 2], rows[1::2])
    features, positive = matrix[rows], positive[rows]
    weights = of_own_class(engine, positive, to_ring(np.array(costs.by_class) / max(costs.by_class), _SLACK_BITS))
    slacks = await engine.mask(await _signed_slacks(engine, features, positive, solution))
    slacks = await engine.rescale(engine.multiply(slacks, weights), _SLACK_BITS)

    mapped = await engine.matmul(features[:half, :-1], features[half:, :-1].apply(np.transpose))
    exact = await _kernel_between_halves(engine, own, summary, kernel, rows)
    missed = await engine.rescale(exact - mapped * 2 ** (4 * _BITS - 2 * FEATURE_BITS), 4 * _BITS - _MOVE_BITS)
    alternate = np.resize([1, -1], (half, 1)).view(np.uint64)
    moves = await engine.matmul(missed, concatenate([slacks[half:], slacks[half:] * alternate], 1))
    moves = await engine.rescale(moves, _SLACK_BITS + bits_for(half))
    is_over = await _gain_is_over(engine, slacks[:half], moves, weights[:half], costs, summary.rows)

    if not (await engine.open(is_over[:1], Disclosure.FIT_CHECK)).item():
        return ()
    if (await engine.open(is_over[1:], Disclosure.FIT_CHECK)).item():
        raise Unsupported(
            "the rbf kernel would give a poor model on shares, so none was published: the feature map misses a "
            f"pattern that is worth about {100 * REFUSED_GAIN:.0f} points of accuracy or more, {_WHY}.",
            f"Use fewer columns, more rows or --kernel linear. {EXACT}",
            public=True,
        )
    return (
        f"The exact rbf kernel may be {100 * NOTED_GAIN:.0f} or more points more accurate: the feature map "
        f"misses a pattern, {_WHY}. {EXACT}",
    )


async def _signed_slacks(engine: Engine, features: Masked, positive: Masked, solution: SharedSolution) -> Shared:
    """y min(slack, _MOST_SLACK) times RELAXATION, with _SLACK_BITS fraction bits."""
    bits = FEATURE_BITS + solution.weight_bits
    targets = signs_of(engine, positive).shared * int(RELAXATION * 2**bits)
    shortfall = targets - await engine.matmul(features, solution.weights)
    both = concatenate([shortfall, shortfall - targets * _MOST_SLACK])
    _, slacks = await engine.rectify(both, bits - _SLACK_BITS, RANGE_BITS, bits - 10, concatenate([positive] * 2))
    return slacks[: len(positive.share)] - slacks[len(positive.share) :]


async def _kernel_between_halves(
    engine: Engine, own: RoleInput, summary: Summary, kernel: Kernel, rows: Indices
) -> Shared:
    """exp(-t) as max(0, 1 - 0.95 t / 16)^16, which is within 0.012 of it. It has 4 _BITS fraction bits."""
    encoding, half = summary.encoding, len(rows) // 2

    def scaled(local: LocalData) -> Ring:
        centred = whole_rows(local, rows, encoding.feature_moments()[0])
        return to_ring(np.clip(centred * math.sqrt(0.95 * kernel.gamma / 16), -1, 1), _BITS)

    cells = await engine.mask(engine.input(await at_party(own, scaled), (len(rows), encoding.features)))
    squares = engine.multiply(cells, cells).apply(lambda array: array.sum(axis=1))
    products = await engine.matmul(cells[:half], cells[half:].apply(np.transpose))
    distances = squares[:half, None] + squares[None, half:] - products * 2
    # A base under a half may count as zero, since its power all but is.
    _, base = await engine.rectify(
        distances - engine.integers(1 << 2 * _BITS),
        _BITS,
        bits=2 * _BITS + bits_for(8 * encoding.features),
        ignored_bits=2 * _BITS - 1,
    )
    fourth = await _fourth_power(engine, await engine.mask(base))
    return await _fourth_power(engine, await engine.rescale(fourth, 3 * _BITS))


async def _fourth_power(engine: Engine, base: Masked) -> Shared:
    square = await engine.mask(engine.multiply(base, base))
    return engine.multiply(square, square)


async def _gain_is_over(
    engine: Engine, slacks: Masked, moves: Masked, weights: Masked, costs: Costs, pooled_rows: int
) -> Shared:
    """A secret bit for each threshold. `moves` has u beside its noise.

    Slacks and moves are under 4.2, so r'u is under 2^13 for each classifier.
    """
    rows, classifiers = slacks.shape
    bits = 16 - bits_for(classifiers)
    by_row = engine.multiply(slacks, moves[:, :classifiers]).apply(lambda array: array.sum(axis=1, keepdims=True))
    slope = await engine.rescale(by_row.total(), _SLACK_BITS + _MOVE_BITS - bits)
    by_row = await engine.rescale(by_row, _SLACK_BITS + _MOVE_BITS - bits - 4)
    variance = await engine.truncate(engine.multiply(by_row, by_row).total(), 8)
    squares = engine.multiply(await engine.rescale(engine.multiply(moves, weights), _SLACK_BITS), moves)
    bend, noise = squares[:, :classifiers].total(), squares[:, classifiers:].total()

    # Weights are shares of the heaviest. With more than two classes, an error shows in two classifiers.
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
