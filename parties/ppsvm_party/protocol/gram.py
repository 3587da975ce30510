"""This party's shares of Y = A A' P, from which the coordinator gets the Gram matrix. Only under `disclose = kernel`.

With T = A' P, Y is A T. Each party can work out its own term of T, since the probe P is public.
"""

import asyncio

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.compute.ring import matmul, to_ring
from ppsvm_common.data.blocks import Block, row_tiles
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import Prg


class GramShares:
    def __init__(self, plan: GramPlan, blocks: list[Block]) -> None:
        self._plan = plan
        self._blocks = blocks
        self._own_term = np.zeros((plan.features, plan.sketch.width), np.uint64)
        for block in blocks:
            for tile in row_tiles(len(block.rows), max(8, plan.sketch.width)):
                # Whole numbers under 2^53, so BLAS adds them exactly.
                cells = np.rint(np.ldexp(block.values[tile], plan.fraction_bits))
                self._own_term[block.features] += to_ring(cells.T @ plan.sketch.at(block.rows[tile]), 0)

    async def local_gram(self, context: PartyContext) -> None:
        """Send A T over the columns that this party alone holds, plus a share of zero.

        A party learns: nothing; it receives nothing.
        The coordinator learns: nothing from this share. The masks cancel only over all shares of both steps.
        """
        if context.index not in self._plan.sole:
            return
        own = self._plan.sole[context.index]
        zero = _ShareOfZero(context, self._plan, list(self._plan.sole).index(context.index))

        def share_of(tile: slice) -> Ring:
            share = zero.next(tile)
            for rows, features, cells in self._cells(tile, own):
                share[rows] += matmul(cells, self._own_term[features])
            return share

        for tile in self._plan.tiles():
            await context.channel.send("gram/share", await asyncio.to_thread(share_of, tile))

    async def masked_product(self, context: PartyContext) -> None:
        """Send a share of A T over the columns that several parties hold, where no party knows T.

        Source: Beaver 1991, with the masks split between the roles as in Chaudhari et al. 2019 (ASTRA).
        V is the sum of masks V_p that the coordinator deals, and G is a mask from the parties' group key. Then
        A T = A (T - V) - G V + (A + G) V: the parties can work out the first two terms, the coordinator the last.
        A party learns: T - V, which another holder's V_p hides. No cell reaches it, not even masked.
        The coordinator learns: A + G, which G hides, and with all the shares, Y.
        """
        plan = self._plan
        shared, width = plan.shared_features, plan.sketch.width
        own = plan.shared.get(context.index, shared[:0])
        own_at = np.searchsorted(shared, own)
        dealt = context.dealer_prg.draw("gram/mask", (len(own), width))

        # The coordinator knows V, so the parties hide T - V from it while it adds up their terms.
        cover = context.group_prg.draw("gram/cover", (len(shared), width))
        term = cover.copy() if context.index == 0 else np.zeros_like(cover)
        term[own_at] += self._own_term[own] - dealt
        await context.contribute("gram/difference", term)
        difference = await context.channel.receive("gram/difference", cover.shape) - cover
        if len(own) == 0:
            return
        zero = _ShareOfZero(context, plan, len(plan.sole) + list(plan.shared).index(context.index))

        def share_of(tile: slice) -> tuple[list[Ring], Ring]:
            mask = context.group_prg.draw("gram/cells", (tile.stop - tile.start, len(shared)))
            share = zero.next(tile)
            share -= matmul(_columns(mask, own_at), dealt)
            masked = []
            for rows, features, cells in self._cells(tile, own):
                at = np.searchsorted(shared, features)
                share[rows] += matmul(cells, difference[at])
                masked.append(cells + _columns(mask[rows], at))
            return masked, share

        for tile in plan.tiles():
            masked, share = await asyncio.to_thread(share_of, tile)
            for cells in masked:
                await context.channel.send("gram/cells", cells)
            await context.channel.send("gram/share", share)

    async def open_weights(self, context: PartyContext, outputs: int) -> None:
        """Let the coordinator work out the linear weights w = T g, for a g that it has solved for.

        It gets T + G, and the parties get shares of g, with which they work out G g.
        A party learns: a uniform share of g. The coordinator learns: w, which it publishes.
        """
        mask = context.group_prg.draw("weights/mask", self._own_term.shape)
        await context.contribute("weights/masked", self._own_term + mask if context.index == 0 else self._own_term)
        shape = (self._plan.sketch.width, outputs)
        # The first party's share is the one correction; the others' come from their dealt keys.
        share = (
            await context.channel.receive("weights/share", shape)
            if context.index == 0
            else context.dealer_prg.draw("weights", shape)
        )
        await context.contribute("weights/product", await asyncio.to_thread(matmul, mask, share))

    def _cells(self, tile: slice, features: Indices) -> list[tuple[Indices, Indices, Ring]]:
        """Each block's part of a tile and of these features: rows within the tile, features, and cells."""
        parts = []
        for block in self._blocks:
            span, kept = block.within(tile), np.flatnonzero(np.isin(block.features, features))
            if span.stop > span.start and len(kept):
                cells = to_ring(_columns(block.values[span], kept), self._plan.fraction_bits)
                parts.append((block.rows[span] - tile.start, block.features[kept], cells))
        return parts


class _ShareOfZero:
    """One of the masks that cancel over all shares of LocalGram and MaskedProduct together."""

    def __init__(self, context: PartyContext, plan: GramPlan, holder: int) -> None:
        # A party may hold two neighbouring shares, whose common stream it must then read once for each.
        self._masks = Prg(context.group_prg.subkey("gram/zero"))
        self._holder, self._holders = holder, len(plan.sole) + len(plan.shared)
        self._width = plan.sketch.width

    def next(self, tile: slice) -> Ring:
        return self._masks.share_of_zero("zero", (tile.stop - tile.start, self._width), self._holder, self._holders)


def _columns(matrix: np.ndarray, kept: Indices) -> np.ndarray:
    return matrix if len(kept) == matrix.shape[1] else matrix.take(kept, axis=1)
