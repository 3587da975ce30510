"""Products, truncation, comparison and opening, written once for every role.

The sharing is replicated (Maurer 2006) for two kinds of adversary, the coordinator or any group of parties, and
products follow ASTRA (Chaudhari et al. 2019). Secrets are signed 64-bit integers. Nothing here but `open` tells
any role anything about one.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ppsvm_common.arrays import Indices, Ring, Shape
from ppsvm_common.compute import ring
from ppsvm_common.data.blocks import Region
from ppsvm_common.mpc.comparison import negative_bit
from ppsvm_common.mpc.exponential import Exponential
from ppsvm_common.mpc.roles import Role, cells_of
from ppsvm_common.mpc.values import Masked, Shared
from ppsvm_common.net.prg import HALVES
from ppsvm_common.study.disclosures import Disclosure

# A secret that is truncated must be smaller in magnitude than 2^RANGE_BITS.
RANGE_BITS = 62
# Below this many multiply-adds, handing work to a thread costs more than it frees the event loop.
_HEAVY = 1 << 23
_HALF = np.uint64(32)
_Result = TypeVar("_Result")
_Times = Callable[[Ring, Ring], Ring]


class Engine:
    """One role's arithmetic. All roles call the same methods in the same order, with the same shapes."""

    def __init__(self, role: Role) -> None:
        self.role, self.is_coordinator = role, role.index is None

    def constant(self, elements: Ring) -> Masked:
        """Treat public values as a secret."""
        zeros = np.zeros(elements.shape, np.uint64)
        return Masked(elements if self.role.index == 0 else zeros, True, elements if self.is_coordinator else zeros)

    def integers(self, values: ArrayLike) -> Masked:
        """`constant` for signed whole numbers. A single one broadcasts against any shape."""
        return self.constant(np.array(values, np.int64, ndmin=1).view(np.uint64))

    def input(self, own: Ring | None, shape: Shape) -> Shared:
        """Share the sum of what the parties bring. A role with nothing passes None. No message."""
        return Shared(np.zeros(shape, np.uint64) if own is None else own, True)

    async def input_cells(self, own: Ring | None, shape: Shape, regions: Sequence[Sequence[Region]]) -> Masked:
        """`mask(input(...))` for a matrix in which every cell has exactly one owner, who alone sends it.

        A party passes the whole matrix, zero outside its regions, and a list that holds just the list of those.
        The coordinator passes None and each party's regions.
        """
        share = self.input(own, shape).share
        return Masked(share, True, await self.role.reveal_masked_cells(share, regions))

    async def mask(self, secret: Shared) -> Masked:
        """Make a secret fit to be a factor. Each party sends one element for each of its elements."""
        share = secret.share
        if not secret.among_parties:
            dealt = await self.role.deal(share)
            share = dealt if self.is_coordinator else dealt + share
        return Masked(share, True, await self.role.reveal_masked(secret.share))

    def multiply(self, left: Masked, right: Masked) -> Shared:
        """The elementwise product, with numpy's broadcasting. No message."""
        return self._product(np.multiply, left, right)

    async def matmul(self, left: Masked, right: Masked, own: Sequence[Region] | None = None) -> Shared:
        """Multiply matrices. No message. If `left` is from `input_cells`, a party's `own` regions save it work."""
        return await _off_loop(left.share.size * right.shape[1], lambda: self._product(ring.matmul, left, right, own))

    async def matmul_public(self, left: Shared, right: Ring) -> Shared:
        """The product with a public matrix. No message."""
        if self.is_coordinator and left.among_parties:
            return self.input(None, (left.shape[0], right.shape[1]))
        share = await _off_loop(left.share.size * right.shape[1], lambda: ring.matmul(left.share, right))
        return Shared(share, left.among_parties)

    async def gram(self, matrix: Masked) -> Shared:
        """X'X, in about half the work of `matmul`. No message."""

        def own_share() -> Ring:
            if self.role.index is None:
                return ring.gram(matrix.masking)
            cross = ring.matmul(matrix.masking.T, matrix.share)
            own_rows = np.array_split(matrix.masking, self.role.parties)[self.role.index]
            return -(cross + cross.T + ring.gram(own_rows))

        return Shared(await _off_loop(matrix.share.size * matrix.shape[1], own_share), False)

    async def truncate(self, secret: Shared, shift: int | Indices) -> Shared:
        """x / 2^shift, rounded up or down without bias, for |x| < 2^RANGE_BITS. One round trip.

        Source: Dalskov, Escudero and Keller 2020. Whether x + G wrapped follows from the top bits of G and x + G,
        so no result is ever far off. Shifts broadcast. If none is positive, the product is exact and needs no message.
        Otherwise x / 2^(shift - 1) must be in range too. A shift over RANGE_BITS rounds with a bias.
        """
        shift = np.minimum(shift, [RANGE_BITS])
        if shift.max() <= 0:
            return secret * (np.uint64(1) << np.asarray(-shift, np.uint64))
        if shift.min() <= 0:
            secret, shift = secret * (np.uint64(1) << np.maximum(1 - shift, 0).astype(np.uint64)), np.maximum(shift, 1)
        return await self._shifted(await self.role.reveal_masked(secret.share), shift)

    async def rescale(self, secret: Shared, shift: int | Indices) -> Masked:
        """Truncate and mask, so that a product can be a factor again. This is still one round trip."""
        return await self.mask(await self.truncate(secret, shift))

    async def rescale_matrix(self, secret: Shared, shift: int, tiles: Sequence[slice]) -> Masked:
        """`rescale` in one round trip however many tiles there are. It overwrites `secret`.

        The shift is well over 32, so the low half of each share can stay at home: it would only sway the rounding.
        """
        masking = np.empty(secret.shape, np.uint64)
        for tile in tiles:
            size = secret.share[tile].size
            halves = np.zeros(size + size % 2, np.uint32)
            halves[:size] = secret.share[tile].reshape(-1) >> _HALF
            halves = (await self.role.reveal_masked(halves.view(np.uint64), HALVES)).view(np.uint32)
            np.left_shift(halves[:size], _HALF, out=masking[tile].reshape(-1))
        share = np.zeros(secret.shape, np.uint64) if self.is_coordinator else secret.share
        for tile in tiles:
            shifted = await self._shifted(masking[tile], shift)
            if not self.is_coordinator:  # Its share is zero, and takes no memory until it is written.
                share[tile] = shifted.share
        for tile in tiles:
            masking[tile] = await self.role.reveal_masked(share[tile])
        return Masked(share, True, masking)

    async def is_negative(self, secret: Shared, bits: int = 63) -> Shared:
        """1 where x < 0, else 0, for -2^bits <= x < 2^bits. Two round trips."""
        masking = await self.role.reveal_masked(secret.share)
        return await self.share_bit(await negative_bit(self.role, masking, bits, 0))

    async def share_bit(self, bit: Ring) -> Shared:
        """Turn a result of `negative_bit` into shares."""
        dealt = await self.role.deal(bit)
        return self._less_mask(dealt - np.uint64(2) * bit * dealt, -bit)

    async def times_bit(self, secret: Masked, bit: Ring) -> Shared:
        """x where a result of `negative_bit` is 1, and 0 elsewhere. It is exact. The secret broadcasts."""
        if self.is_coordinator:
            return Shared((await self.role.deal(np.stack([bit * secret.masking, bit])))[0], True)
        dealt = await self.role.deal(self._stack(bit, bit))
        # x times the coordinator's bit; where the parties' bit is 1, the rest of x is wanted instead.
        part = dealt[0] - secret.masking * dealt[1]
        return Shared(part + bit * (secret.share - part - part), True)

    async def truncate_relu(
        self, secret: Shared, shift: int, bits: int, ignored_bits: int = 0, flip: Masked | None = None
    ) -> tuple[Shared, Shared]:
        """y = `truncate(x, shift)`, and min(y, 0), or max(y, 0) where the secret bit `flip` is 1. Two round trips.

        The shift is at least 1, bits <= RANGE_BITS, and the sign is that of `negative_bit`.
        """
        masking = await self.role.reveal_masked(secret.share)
        keep = await negative_bit(self.role, masking, bits, ignored_bits)
        if flip is not None:
            # The lowest bits of G and x + G differ just where x is odd.
            keep ^= flip.masking & np.uint64(1)
        high, wrap = self._high_part(masking, shift)
        if self.is_coordinator:
            dealt = await self.role.deal(np.stack([high, wrap, keep * high, keep * wrap, keep]))
            return Shared(dealt[0], True), Shared(dealt[1], True)
        dealt = await self.role.deal(self._stack(high, high, high, high, high))
        whole = self._less_mask(dealt[0] + wrap * dealt[1], high)
        # y times the coordinator's bit; where the parties' bit is 1, the rest of y is wanted instead.
        part = dealt[2] + wrap * dealt[3] - high * dealt[4]
        return whole, Shared(part + keep * (whole.share - part - part), True)

    async def exp2(self, masking: Ring, exponential: Exponential, bits: int) -> Shared:
        """2^-x with so many fraction bits, where `masking` is that of x / `exponential.period` with 64 of them."""
        if self.is_coordinator:
            await self.role.deal(exponential.table(masking, bits))
            return self.input(None, masking.shape)
        table = await self.role.deal(np.empty((*masking.shape, exponential.steps), np.uint64))
        return Shared(exponential.look_up(table, masking, bits), True)

    async def open(self, secret: Shared, entry: Disclosure) -> Ring:
        """Tell every role a secret. A party refuses unless this job may disclose that entry, and so much of it."""
        return await self.role.open(secret.share, entry)

    def _product(self, times: _Times, left: Masked, right: Masked, own: Sequence[Region] | None = None) -> Shared:
        """x y = (x + G)(y + H) - x H - G y - G H, of which the coordinator knows the first product."""
        if self.is_coordinator:
            return Shared(times(left.masking, right.masking), False)
        share = times(left.masking, right.share + right.masking if self.role.index == 0 else right.share)
        if own is None:
            share += times(left.share, right.masking)
        for region in own or ():  # Elsewhere this party's share of x is zero.
            share[region.rows] += times(left.share[cells_of(region)], right.masking[region.features])
        return Shared(np.negative(share, out=share), False)

    async def _shifted(self, masking: Ring, shift: int | Indices) -> Shared:
        high, wrap = self._high_part(masking, shift)
        dealt = await self.role.deal(self._stack(high, wrap))
        if self.is_coordinator:
            return Shared(dealt[0], True)
        return self._less_mask(dealt[0] + wrap * dealt[1], high)

    def _high_part(self, masking: Ring, shift: int | Indices) -> tuple[Ring, Ring]:
        """x / 2^shift is the coordinator's first array, less the parties', plus the product of their second arrays."""
        places = np.asarray(shift, np.uint64)
        if not self.is_coordinator:
            return masking >> places, masking >> np.uint64(63)
        # The offset puts x in [0, 2^63), so that x + G has wrapped just if G's top bit is set and its own is not.
        offset = np.uint64(1 << RANGE_BITS)
        raised = masking + offset
        high = (raised >> places) - (offset >> places)
        return high, ~raised >> np.uint64(63) << (64 - places)

    def _stack(self, *arrays: Ring) -> Ring:
        """Stack arrays for `deal`. A party needs only the shape."""
        return np.stack(arrays) if self.is_coordinator else np.empty((len(arrays), *arrays[0].shape), np.uint64)

    def _less_mask(self, share: Ring, known_to_parties: Ring) -> Shared:
        return Shared(share - known_to_parties if self.role.index == 0 else share, True)


async def _off_loop(multiply_adds: int, work: Callable[[], _Result]) -> _Result:
    """Run local arithmetic, in a thread if there is much of it."""
    return await asyncio.to_thread(work) if multiply_adds > _HEAVY else work()
