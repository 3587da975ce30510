"""Add up the parties' shares of Y = A A' P, and factor the Gram matrix from it."""

import asyncio
from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.compute.ring import from_ring, matmul, to_ring
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.mpc.gram_plan import EIGENVALUE_FLOOR, GramPlan
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_coordinator.protocol.session import Session


class Assembly:
    """The Gram matrix as a factor: `rows @ rows.T` is A A'. No n x n array is made unless n is about d."""

    rows: Floats
    _whitening: Floats  # rows = Y @ _whitening

    def __init__(self, plan: GramPlan, layouts: Sequence[DataLayout]) -> None:
        self._plan, self._layouts = plan, layouts

    async def assemble(self, session: Session) -> Floats:
        sketch = self._plan.sketch
        total = np.zeros((sketch.rows, sketch.width), np.uint64)
        async with session.step("LocalGram") as context:
            await self._local_gram(context, total)
        async with session.step("MaskedProduct") as context:
            await self._masked_product(context, total)
        await session.compute("Factor", lambda _: self._factor(total))
        return self.rows

    async def open_weights(self, context: CoordinatorContext, weights: Floats) -> Floats:
        """Turn weights on the factor's columns into weights on the table's: rows = A T W, so w = T (W weights)."""
        plan = self._plan
        mixture = self._whitening @ weights
        largest = np.maximum(np.ldexp(np.linalg.norm(weights, axis=0), plan.fraction_bits), abs(mixture).max(axis=0))
        bits = 61 - np.frexp(largest)[1]
        mixture_fixed = to_ring(np.ldexp(mixture, bits), 0)

        masked = await context.open_sum("weights/masked", (plan.features, plan.sketch.width))
        correction = mixture_fixed - sum(dealt.draw("weights", mixture.shape) for dealt in context.dealer_prg[1:])
        await context.channels[0].send("weights/share", correction)
        product = matmul(masked, mixture_fixed) - await context.open_sum("weights/product", (plan.features, len(bits)))
        opened: Floats = np.ldexp(from_ring(product, plan.fraction_bits), -bits)
        return opened

    async def _local_gram(self, context: CoordinatorContext, total: Ring) -> None:
        async def collect(party: int, tile: slice) -> None:
            share = await context.channels[party].receive("gram/share", total[tile].shape)
            total[tile] += share

        for tile in self._plan.tiles():
            await together(collect(party, tile) for party in self._plan.sole)
            context.progress(tile.stop / len(total))

    async def _masked_product(self, context: CoordinatorContext, total: Ring) -> None:
        plan, shared = self._plan, self._plan.shared_features
        mask = np.zeros((len(shared), plan.sketch.width), np.uint64)
        for party, features in plan.shared.items():
            mask[np.searchsorted(shared, features)] += context.dealer_prg[party].draw(
                "gram/mask", (len(features), mask.shape[1])
            )
        await context.broadcast("gram/difference", await context.open_sum("gram/difference", mask.shape))
        if len(shared) == 0:
            return

        async def collect(party: int, tile: slice) -> tuple[list[tuple[Indices, Indices, Ring]], Ring]:
            channel, pieces = context.channels[party], []
            for region in self._layouts[party].regions:
                rows = region.rows[region.within(tile)] - tile.start
                at = np.flatnonzero(np.isin(shared, region.features))
                if len(rows) and len(at):
                    pieces.append((rows, at, await channel.receive("gram/cells", (len(rows), len(at)))))
            return pieces, await channel.receive("gram/share", total[tile].shape)

        def add(tile: slice, collected: list[tuple[list[tuple[Indices, Indices, Ring]], Ring]]) -> None:
            cells = np.zeros((tile.stop - tile.start, len(shared)), np.uint64)
            for pieces, share in collected:
                total[tile] += share
                for rows, at, piece in pieces:
                    cells[rows if len(at) == len(shared) else np.ix_(rows, at)] = piece
            total[tile] += matmul(cells, mask)

        for tile in plan.tiles():
            await asyncio.to_thread(add, tile, await together(collect(party, tile) for party in plan.shared))
            context.progress(tile.stop / len(total))

    def _factor(self, total: Ring) -> None:
        """Z = Y (P' Y)^(-1/2) has Z Z' = A A', because the probe spans the Gram matrix's range."""
        plan = self._plan
        probed = total.view(np.float64)  # Converted in place.
        core = np.zeros((plan.sketch.width, plan.sketch.width))
        for tile in plan.tiles():
            probed[tile] = from_ring(total[tile], 2 * plan.fraction_bits)
            core += plan.sketch.at(tile).T @ probed[tile]
        values, vectors = np.linalg.eigh((core + core.T) / 2)
        kept = np.flatnonzero(values > max(values[-1], 0) * EIGENVALUE_FLOOR)[::-1][: plan.features]
        # A table of zeros still needs one column.
        self._whitening = vectors[:, kept] / np.sqrt(values[kept]) if len(kept) else np.zeros((len(core), 1))
        self.rows = probed @ self._whitening
