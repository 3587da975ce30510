"""Every message of the arithmetic on shares. Each method of `Role` is one step, for a party and for the dealer."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.data.blocks import Region
from ppsvm_common.mpc.batches import Inbox, Outbox
from ppsvm_common.net.contexts import CoordinatorContext, PartyContext
from ppsvm_common.net.prg import RING, XOR, Group, Prg
from ppsvm_common.study.disclosures import Disclosure


class Role(Protocol):
    """All roles call the same methods in the same order, with arrays of the same shapes, and end with `open`."""

    parties: int
    index: int | None  # A party's place in the study; None at the coordinator.
    group_prg: Prg | None  # Under the parties' common key; None at the coordinator, which is the dealer.

    async def reveal_masked(self, share: Ring, group: Group = RING) -> Ring:
        """Mask x and reveal it to the dealer. A party returns the fresh uniform mask G, and the dealer x + G."""

    async def reveal_masked_cells(self, share: Ring, regions: Sequence[Sequence[Region]]) -> Ring:
        """`reveal_masked` for a matrix in which each cell has exactly one owner, who alone sends it.

        `regions` has one entry at a party, its own, and one per party at the coordinator.
        """

    async def deal(self, values: Ring, *, xor: bool = False) -> Ring:
        """Share the coordinator's values among the parties; a party's argument gives only the shape.

        All parties but the last draw their shares from the dealer's seeds, and the last is sent what is left.
        Short of all parties together, those shares are uniform. The coordinator's own share is zero.
        """

    async def show_blinded(self, share: Ring) -> Ring:
        """Give the coordinator the XOR of the parties' shares and nothing else. A party gets its share back."""

    async def open_to_coordinator(self, share: Ring, entry: Disclosure) -> Ring | None:
        """Give the coordinator the sum of all shares. A party first checks that the job may disclose it."""

    async def open(self, share: Ring, entry: Disclosure) -> Ring:
        """Give every role the sum of all shares, after the same check."""

    async def announce(self, values: Floats, what: str) -> Floats:
        """Give every role the coordinator's copy of public values; a party's argument gives only the shape."""

    def report(self, fraction: float) -> None:
        """Tell the user how much of the work is done."""


class PartyRole(Role):
    def __init__(self, context: PartyContext) -> None:
        self.parties, self.index, self.group_prg = context.parties, context.index, context.group_prg
        self._context = context
        self._outbox = Outbox(context.channel)

    async def reveal_masked(self, share: Ring, group: Group = RING) -> Ring:
        mask, hidden = self._context.group_prg.draw("shares/mask", share.shape), self._context.hide(share, group)
        await self._outbox.put(group.add(hidden, mask) if self.index == 0 else hidden)
        return mask

    async def reveal_masked_cells(self, share: Ring, regions: Sequence[Sequence[Region]]) -> Ring:
        mask = self._context.group_prg.draw("shares/mask", share.shape)
        for region in regions[0]:
            cells = cells_of(region)
            await self._outbox.put(share[cells] + mask[cells])
        return mask

    async def deal(self, values: Ring, *, xor: bool = False) -> Ring:
        if self.index == self.parties - 1:
            await self._outbox.flush()
            return await self._context.channel.receive("shares/dealt", values.shape)
        return self._context.dealer_prg.draw("shares/dealt", values.shape)

    async def show_blinded(self, share: Ring) -> Ring:
        await self._outbox.put(self._context.hide(share, XOR))
        return share

    async def open_to_coordinator(self, share: Ring, entry: Disclosure) -> None:
        # On the wire this share looks like any other masked one, so the guard is told here what it opens.
        self._context.channel.guard("sent", entry, share.size)
        await self._outbox.put(self._context.hide(share))
        await self._outbox.flush()

    async def open(self, share: Ring, entry: Disclosure) -> Ring:
        await self.open_to_coordinator(share, entry)
        return await self._context.channel.receive(entry, share.shape)

    async def announce(self, values: Floats, what: str) -> Floats:
        await self._outbox.flush()
        announced = await self._context.channel.receive(f"public/{what}", values.shape, np.float64)
        if not np.isfinite(announced).all():
            raise self._context.channel.violation(f'a number in "{what}" that is not finite')
        return announced

    def report(self, fraction: float) -> None:
        """Do nothing: only the coordinator has a user who waits."""

    async def flush(self) -> None:
        """Send the shares that were held back to travel together."""
        await self._outbox.flush()


class DealerRole(Role):
    def __init__(self, context: CoordinatorContext) -> None:
        self.parties, self.index, self.group_prg = len(context.channels), None, None
        self._context = context
        self._inboxes = [Inbox(channel) for channel in context.channels]

    async def reveal_masked(self, share: Ring, group: Group = RING) -> Ring:
        return await self._collect(share, group)

    async def reveal_masked_cells(self, share: Ring, regions: Sequence[Sequence[Region]]) -> Ring:
        masked = np.zeros(share.shape, np.uint64)
        for inbox, held in zip(self._inboxes, regions, strict=True):
            for region in held:
                masked[cells_of(region)] = await inbox.take((len(region.rows), len(region.features)))
        return masked

    async def deal(self, values: Ring, *, xor: bool = False) -> Ring:
        remove = np.bitwise_xor if xor else np.subtract
        rest = values
        for key in self._context.dealer_prg[:-1]:
            drawn = key.draw("shares/dealt", values.shape)
            rest = remove(rest, drawn, out=drawn)
        await self._context.channels[-1].send("shares/dealt", rest)
        return np.zeros(values.shape, np.uint64)

    async def show_blinded(self, share: Ring) -> Ring:
        return await self._collect(np.zeros_like(share), XOR)

    async def open_to_coordinator(self, share: Ring, entry: Disclosure) -> Ring:
        return await self._collect(share)

    async def open(self, share: Ring, entry: Disclosure) -> Ring:
        total = await self._collect(share)
        await self._context.broadcast(entry, total)
        return total

    async def announce(self, values: Floats, what: str) -> Floats:
        await self._context.broadcast(f"public/{what}", values)
        return values

    def report(self, fraction: float) -> None:
        self._context.progress(fraction)

    async def _collect(self, total: Ring, group: Group = RING) -> Ring:
        for inbox in self._inboxes:
            total = group.add(await inbox.take(total.shape), total)
        return total


def cells_of(region: Region) -> tuple[Indices | slice, ...]:
    """Return the index of a region's cells. Runs become slices, which are far quicker."""
    rows, features = (
        slice(at[0], at[-1] + 1) if len(at) and at[-1] - at[0] == len(at) - 1 else at
        for at in (region.rows, region.features)
    )
    return (rows, features) if isinstance(rows, slice) or isinstance(features, slice) else np.ix_(rows, features)
