"""What each role has in hand during one step of a job: its channels and its keys."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Ring, Shape
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.prg import RING, Group, Prg

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class PartyContext:
    """A party's end. It speaks to the coordinator only."""

    channel: Channel
    index: int
    parties: int
    group_prg: Prg  # Known to every party, never to the coordinator.
    dealer_prg: Prg  # Known to this party and the coordinator, never to another party.
    pair_prgs: Mapping[int, Prg]  # By each other party: known to that party and this one alone.

    def hide(self, own: Ring, group: Group = RING) -> Ring:
        """Mask this party's part of a sum, so that the coordinator can open only the total over all parties.

        This serves the arithmetic on shares, where the coordinator colludes with no party. It shows no party
        another's part, so one key among the parties will do for all the masks.
        """
        return group.add(self.group_prg.share_of_zero("sum", own.shape, self.index, self.parties, group), own)

    async def contribute(self, tag: str, own: Ring, group: Group = RING) -> None:
        """Send this party's part of a total that the coordinator opens. `tag` is an entry of `Disclosure`.

        This is secure aggregation (Bonawitz et al. 2017) without dropout recovery. Each pair of parties has its own
        mask, so even the coordinator together with a party learns only the total of the others' parts.
        """
        hidden = own.copy()
        for other, prg in self.pair_prgs.items():
            hidden = (group.add if self.index < other else group.subtract)(hidden, prg.draw("sum", own.shape))
        await self.channel.send(tag, hidden)


@dataclass(frozen=True)
class CoordinatorContext:
    """The coordinator's end: a channel to each party and the dealer's seed for it, in the study's order."""

    channels: Sequence[Channel]
    dealer_prg: Sequence[Prg]
    # Told the fraction of the step that is done.
    progress: Callable[[float], None] = lambda _fraction: None
    # Shown each sum over the rows as it is opened, and then with the coordinator's own noise.
    opened: Callable[[Floats, Floats], None] = lambda _seen, _used: None

    async def broadcast(self, tag: str, array: NDArray[Any]) -> None:
        await together(channel.send(tag, array) for channel in self.channels)

    async def open_sum(self, tag: str, shape: Shape, group: Group = RING) -> Ring:
        """Open the total of what every party passed to `PartyContext.contribute`."""
        return functools.reduce(group.add, await together(channel.receive(tag, shape) for channel in self.channels))


async def together(awaitables: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """Await all at once. The first failure cancels the rest, and is raised as it is."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel_all(tasks)
        raise


async def cancel_all(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Return once each has ended, in whatever way."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
