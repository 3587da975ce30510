"""Ask the parties for sums over their rows, and add the coordinator's part of the noise."""

import asyncio
from collections.abc import Callable

import numpy as np

from ppsvm_common.arrays import Floats, Ring
from ppsvm_common.compute.ring import from_ring
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import (
    COUNT_BITS,
    AnyQuery,
    Asked,
    Charge,
    ColumnSum,
    Encode,
    Features,
    Finish,
    Levels,
    Names,
    RowSum,
)
from ppsvm_common.sums.shared_rows import SharedRows
from ppsvm_common.sums.wire import pack
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.private.sums import Sums
from ppsvm_coordinator.protocol.align import Matching


class PartySums(Sums):
    """In a horizontal study the coordinator only adds up. Otherwise it also deals for the sums on shares."""

    _summary: Summary

    def __init__(
        self,
        context: CoordinatorContext,
        matching: Matching,
        most_rho: float | None,
        selection: Selection | None = None,
        charged: Callable[[float], None] = lambda _rho: None,
    ) -> None:
        self.rows = matching.rows
        self.noise = Noise(len(context.channels), matching.study.partition == "horizontal")
        self._context, self._matching, self._engine = context, matching, Engine(DealerRole(context))
        self.sites = matching.sites
        self._shared: SharedRows | None = None
        self._grouped = bool(selection and selection.is_grouped)
        self._most_rho, self._used_rho, self._charged = most_rho, 0.0, charged

    async def tell(self, query: Charge | Encode | Features | Finish) -> None:
        await self._ask(query)
        if isinstance(query, Charge):
            self._charged(query.rho)
        elif isinstance(query, Encode):
            self._summary = query.summary
        elif isinstance(query, Features) and not self.noise.horizontal:
            self._shared, layouts = None, self._matching.layouts(self._summary.encoding)
            self._shared = await SharedRows.share(
                self._engine, layouts, self.rows, len(self._summary.classes), query, self._grouped
            )

    async def name(self, query: Names) -> set[tuple[int, str]]:
        async def named_by(channel: Channel) -> Levels:
            named = await channel.receive_record(Disclosure.NAMES, Levels)
            if any(column not in query.columns for column, _ in named.levels):
                raise channel.violation("a level of a column that was not asked about")
            return named

        await self._ask(query)
        return {level for named in await together(map(named_by, self._context.channels)) for level in named.levels}

    async def count(self, query: Levels) -> Floats:
        await self._ask(query)
        return from_ring(await self._context.open_sum(Disclosure.NOISY_LEVELS, (len(query.levels),)), COUNT_BITS)

    async def total(self, query: ColumnSum | RowSum) -> Floats:
        await self._ask(query)
        total = await (self._by_site if query.by_site else self._pooled)(query)
        if self._most_rho and query.rho:
            self._used_rho += query.rho
            self._context.progress(min(1.0, self._used_rho / self._most_rho))
        return total

    async def _pooled(self, query: ColumnSum | RowSum) -> Floats:
        own = await self._own_part(query)
        noisy = await asyncio.to_thread(self.noise.added, query, own, self.noise.coordinator_fraction)
        parts = await self._context.open_sum(query.tag, query.shape)
        total = from_ring(noisy + parts, query.bits)
        self._context.opened(from_ring(own + parts, query.bits), total)
        return total

    async def _by_site(self, query: ColumnSum | RowSum) -> Floats:
        parts = await together(channel.receive(query.tag, query.shape) for channel in self._context.channels)
        return from_ring(np.stack(parts), query.bits)

    async def _own_part(self, query: ColumnSum | RowSum) -> Ring:
        if self._shared and isinstance(query, RowSum):
            return await self._shared.total(query)
        return np.zeros(query.shape, np.uint64)

    async def _ask(self, query: AnyQuery) -> None:
        text, numbers = pack(Asked(query=query))
        await self._context.broadcast("sums/query", np.frombuffer(text, np.uint8))
        await self._context.broadcast("sums/numbers", numbers)
