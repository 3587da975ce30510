"""The Gram matrix for `--disclose kernel`, as one program that the coordinator and every party run.

A is the pooled table and P is the public sketching matrix. With T = A' P, the product Y = A T determines A A'.
Each party works out its own share of T in the clear. For a column that it alone holds, it knows both factors of A T.
The other columns take a masked product.
"""

import asyncio

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.compute.ring import matmul, to_ring
from ppsvm_common.data.blocks import Block, LocalData, Region, RoleInput, regions_of, row_tiles
from ppsvm_common.mpc.engine import Engine
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.mpc.roles import cells_of
from ppsvm_common.mpc.values import Shared
from ppsvm_common.study.disclosures import Disclosure


class SketchedGram:
    def __init__(self, plan: GramPlan, own: RoleInput) -> None:
        self.plan, self._own = plan, own
        self._blocks = own.blocks if isinstance(own, LocalData) else []
        self._share_of_t = np.zeros((plan.features, plan.sketch.width), np.uint64)
        for block in self._blocks:
            for tile in row_tiles(len(block.rows), max(8, plan.sketch.width)):
                # Whole numbers under 2^53, so BLAS adds them exactly.
                cells = np.rint(np.ldexp(block.values[tile], plan.fraction_bits))
                self._share_of_t[block.features] += to_ring(cells.T @ plan.sketch.at(block.rows[tile]), 0)

    async def open_to_coordinator(self, engine: Engine) -> Ring:
        """The coordinator learns Y, and returns it. A party receives nothing, and returns no rows."""
        plan, joint, width = self.plan, self.plan.joint, self.plan.sketch.width
        opened = np.empty((plan.sketch.rows if engine.is_coordinator else 0, width), np.uint64)
        t = await engine.mask(engine.input(self._share_of_t[joint], (len(joint), width)))
        for tile in plan.tiles():
            own_product, own_cells = await asyncio.to_thread(self._own_part, tile)
            y = engine.input(own_product, (len(own_cells), width))
            if len(joint):
                regions = [[_part_of(region, tile, joint) for region in held] for held in regions_of(self._own)]
                cells = await engine.input_cells(own_cells, own_cells.shape, regions)
                product = await engine.matmul(cells, t, regions[0])
                y = product if own_product is None else y + product
            if (total := await engine.role.open_to_coordinator(y.share, Disclosure.GRAM)) is not None:
                opened[tile] = total
            engine.role.report(tile.stop / plan.sketch.rows)
        return opened

    async def open_weights(self, engine: Engine, mixture: Ring) -> Ring | None:
        """The coordinator learns the linear weights T g. It brings g as `mixture`, and a party brings zeros."""
        g = await engine.mask(Shared(mixture, among_parties=False))
        t = await engine.mask(engine.input(self._share_of_t, self._share_of_t.shape))
        return await engine.role.open_to_coordinator((await engine.matmul(t, g)).share, Disclosure.WEIGHTS)

    def _own_part(self, tile: slice) -> tuple[Ring | None, Ring]:
        """Return, for a run of rows, A T over any columns that this party alone holds, and its cells in the rest."""
        plan, rows = self.plan, tile.stop - tile.start
        product, cells = None, np.zeros((rows, len(plan.joint)), np.uint64)
        for block in self._blocks:
            is_joint, region = np.isin(block.features, plan.joint), _part_of(block, tile, plan.joint)
            if is_joint.any():
                cells[cells_of(region)] = self._fixed(block, tile, is_joint)
            if not is_joint.all():
                product = np.zeros((rows, plan.sketch.width), np.uint64) if product is None else product
                t = self._share_of_t[block.features[~is_joint]]
                product[region.rows] += matmul(self._fixed(block, tile, ~is_joint), t)
        return product, cells

    def _fixed(self, block: Block, tile: slice, chosen: np.ndarray) -> Ring:
        values = block.values[block.within(tile)]
        return to_ring(values if chosen.all() else values.compress(chosen, axis=1), self.plan.fraction_bits)


def _part_of(region: Region, tile: slice, features: Indices) -> Region:
    """Locate a region's cells in the matrix that has only this run of rows and these features."""
    return Region(region.rows[region.within(tile)] - tile.start, np.flatnonzero(np.isin(features, region.features)))
