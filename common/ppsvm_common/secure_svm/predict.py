"""A public model's scores of rows whose columns are spread over parties. One program for all roles."""

import math

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.compute.ring import from_ring, to_ring
from ppsvm_common.data.blocks import LocalData, RoleInput, row_tiles
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Engine, Fixed
from ppsvm_common.mpc.fixed_point import join
from ppsvm_common.net.prg import Prg
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.secure_svm.features.bounds import KERNEL_BITS
from ppsvm_common.secure_svm.features.kernel_values import kernel_values, rbf_values
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model
from ppsvm_common.svm.predictor import Predictor

_SCORE_BUDGET_BITS = 61
_FACTOR_BITS = 30  # The product of two such factors can still be truncated.
_SMALL_TILE, _LARGE_TILE = 1 << 17, 1 << 19  # A small one is quicker, unless each tile takes a round trip.
_LARGEST_ERROR = 0.01


def for_query(prg: Prg, query: Query) -> Prg:
    """Give one query its own streams, so that a job's queries share no mask, in whatever order they run or fail."""
    return Prg(prg.subkey(f"query/{query.id}"))


async def score_for(
    client: int, engine: Engine, own: RoleInput, model: Model, rows: int, bound_bits: int
) -> Floats | None:
    """Score new rows for one party, the client.

    Inputs: each party, its blocks of the new rows, whose cells are under 2^bound_bits.
    The client learns: the scores, which it returns. Every other role sees them only under a mask that the
    client alone knows, and returns None.
    """
    predictor, is_client = model.predictor, engine.role.index == client
    landmarks = predictor.centres
    plan = _Linear(predictor, bound_bits) if landmarks is None else _Expansion(model, landmarks, bound_bits)
    tiles = row_tiles(rows, max(predictor.coefficients.shape), plan.tile_cells)
    # All are opened together, which takes one round trip however many rows there are.
    shared = join([await plan.scores(engine, own, np.arange(tile.start, tile.stop)) for tile in tiles])
    mask = Prg.fresh().draw("scores", shared.shape) if is_client else None
    opened = await engine.open(shared.secret + engine.input(mask, shared.shape), Disclosure.SCORES)
    return None if mask is None else from_ring(opened - mask, shared.scale) + predictor.intercepts


class _Linear:
    """Each party's part of a dot product is already its share of the score."""

    tile_cells = _LARGE_TILE

    def __init__(self, predictor: Predictor, bound_bits: int) -> None:
        self._weights = predictor.coefficients
        self._bits = _SCORE_BUDGET_BITS - bound_bits - _bits(abs(self._weights).sum(axis=0).max())
        _check_error(2.0**-self._bits)

    async def scores(self, engine: Engine, own: RoleInput, rows: Indices) -> Fixed:
        part = np.zeros((len(rows), self._weights.shape[1]))
        for block in own.blocks if isinstance(own, LocalData) else []:
            span = block.within(slice(rows[0], rows[-1] + 1))
            part[block.rows[span] - rows[0]] += block.values[span] @ self._weights[block.features]
        return Fixed(engine, engine.input(to_ring(part, self._bits), part.shape), self._bits)


class _Expansion:
    """Kernel values against the public landmarks, scaled into [-1, 1] as in training, times public coefficients."""

    def __init__(self, model: Model, landmarks: Floats, bound_bits: int) -> None:
        kernel, coefficients = model.predictor.kernel, model.predictor.coefficients
        encoding = model.header.summary.encoding
        squares = encoding.mean_squares().sum(), encoding.row_square_bound(bound_bits, new_rows=True)
        usual, longest = lengths(kernel, np.sqrt(squares)[:, None]).tolist()
        longest_bits = math.ceil(math.log2(longest))
        self._kernel, self._landmarks, self._longest_bits = kernel, landmarks, longest_bits
        self._coefficients = coefficients * lengths(kernel, landmarks)[:, None]

        # No score passes the classifier's norm in the kernel's space, times the row's length there.
        norms = np.einsum("ij,ij->j", coefficients, kernel_matrix(kernel, landmarks, landmarks) @ coefficients)
        budget = _SCORE_BUDGET_BITS - _bits(math.sqrt(abs(norms).max()))
        # Split the bits so that rounding the values and rounding the coefficients do equal harm.
        value_harm = max(float(np.linalg.norm(self._coefficients, axis=0).max()), 1.0)
        coefficient_harm = math.sqrt(len(landmarks)) * usual / 2.0**longest_bits
        # One RBF score needs no truncation, which saves a round trip and two thirds of the bytes.
        self._is_one_product = kernel.name == "rbf" and coefficients.shape[1] == 1
        self.tile_cells = _SMALL_TILE if self._is_one_product else _LARGE_TILE
        most_bits = _FACTOR_BITS if self._is_one_product else KERNEL_BITS
        bits = min(most_bits, round((budget + math.log2(value_harm / coefficient_harm)) / 2))
        self._value_bits, self._coefficient_bits = bits - longest_bits, budget - bits
        _check_error(value_harm * 2.0**-self._value_bits)

    async def scores(self, engine: Engine, own: RoleInput, rows: Indices) -> Fixed:
        if self._is_one_product:
            shift = self._coefficient_bits - self._value_bits
            weights = np.ldexp(self._coefficients[:, 0], shift)
            terms = await rbf_values(engine, own, self._kernel, self._landmarks, rows, self._value_bits, weights)
            return terms.sum(1).ldexp(-shift)
        values = await kernel_values(engine, own, self._kernel, self._landmarks, rows, self._longest_bits)
        values = await values.truncate(to=self._value_bits)
        return await values.matmul_public(self._coefficients, self._coefficient_bits)


def _bits(size: float) -> int:
    return math.ceil(math.log2(max(size, 1.0)))


def _check_error(error: float) -> None:
    if error > _LARGEST_ERROR:
        cause = "a row to score has a cell too extreme for the 64-bit arithmetic of secure scoring."
        raise BadInput(cause, "Correct it, or leave it out.", public=True)
