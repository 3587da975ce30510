"""The coordinator's side of assembling the Gram matrix: it opens Y = A A' P, and factors A A' from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Ring
from ppsvm_common.compute.ring import from_ring, to_ring
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.gram import SketchedGram
from ppsvm_common.mpc.gram_plan import EIGENVALUE_FLOOR, GramPlan
from ppsvm_common.net.contexts import CoordinatorContext
from ppsvm_common.steps import FACTOR, Step
from ppsvm_common.svm.nystrom import whitening_matrix
from ppsvm_coordinator.protocol.session import Session


@dataclass(frozen=True)
class GramFactor:
    """The Gram matrix as `rows @ rows.T`. No n x n array is made unless n is about d."""

    gram: SketchedGram
    rows: Floats
    whitening: Floats  # rows = Y @ whitening

    @classmethod
    def of(cls, gram: SketchedGram, opened: Ring) -> Self:
        """Z = Y (P' Y)^(-1/2) has Z Z' = A A', because the sketch spans the Gram matrix's range."""
        plan = gram.plan
        sketched = opened.view(np.float64)  # Converted in place.
        core = np.zeros((plan.sketch.width, plan.sketch.width))
        for tile in plan.tiles():
            sketched[tile] = from_ring(opened[tile], 2 * plan.fraction_bits)
            core += plan.sketch.at(tile).T @ sketched[tile]
        # The strongest direction first. A A' has no more directions than the table has columns.
        directions = whitening_matrix((core + core.T) / 2, relative_floor=EIGENVALUE_FLOOR)[:, ::-1][:, : plan.features]
        # A table of zeros still needs one column.
        whitening = directions.copy() if directions.size else np.zeros((len(core), 1))
        return cls(gram, sketched @ whitening, whitening)


async def assemble_gram(session: Session, step: Step, plan: GramPlan, layouts: Sequence[DataLayout]) -> GramFactor:
    gram = SketchedGram(plan, layouts)
    async with session.step(step) as context:
        opened = await gram.open_to_coordinator(Engine(DealerRole(context)))
    factor = await session.compute(FACTOR, lambda _: GramFactor.of(gram, opened))
    session.watch.gram(factor.rows)
    return factor


async def open_weights(context: CoordinatorContext, factor: GramFactor, weights: Floats) -> Floats:
    """Turn weights on the factor's columns into weights on the table's: rows = A T W, so w = T (W weights)."""
    fraction_bits, mixture = factor.gram.plan.fraction_bits, factor.whitening @ weights
    largest = np.maximum(np.ldexp(np.linalg.norm(weights, axis=0), fraction_bits), abs(mixture).max(axis=0))
    bits = 61 - np.frexp(largest)[1]
    product = await factor.gram.open_weights(Engine(DealerRole(context)), to_ring(np.ldexp(mixture, bits), 0))
    assert product is not None  # Only a party gets nothing.
    opened: Floats = np.ldexp(from_ring(product, fraction_bits), -bits)
    return opened
