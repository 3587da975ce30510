"""Answer the coordinator's queries with noisy sums. In the default mode, nothing else of the rows leaves a party.

Whatever is asked, each answer has the noise that its cost pays for, and that cost is on disk before it is sent.
The coordinator learns: each noisy total, over all parties or by site, and the levels that this party names.
A party learns: the queries, which follow from earlier noisy totals.
"""

import asyncio
from collections.abc import Callable, Sequence

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.sums.bounds import LEAST_BATCH_ROWS
from ppsvm_common.sums.column_sums import NoisyLevels, column_sum
from ppsvm_common.sums.local_rows import LocalRows, TileMaker, TilesInMemory, WholeRows
from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import (
    AnyQuery,
    Asked,
    Batch,
    Charge,
    CohortSize,
    ColumnSum,
    Encode,
    Features,
    Finish,
    Levels,
    Names,
    RowSum,
    Sum,
    Tallies,
)
from ppsvm_common.sums.shared_rows import SharedRows
from ppsvm_common.sums.wire import MAX_UNITS
from ppsvm_party.alignment import Alignment
from ppsvm_party.cells import own_levels, own_numbers, own_tallies
from ppsvm_party.policy.meter import Meter, NoMeter
from ppsvm_party.policy.room import Room
from ppsvm_party.protocol.summarize import check_fits, encode_cells, whole_rows

OwnCells = LocalData | Sequence[WholeRows]  # The second in a horizontal study.


async def answer_queries(
    context: PartyContext,
    study: StudyConfig,
    task: Training,
    alignment: Alignment,
    meter: Meter | NoMeter,
    room: Room,
    tiles: TileMaker = TilesInMemory,
) -> Summary:
    """Answer until the coordinator has finished, and return the encoding that it last set."""
    answers = _Answers(context, study, task, alignment, meter, room, tiles)
    # A query can make a cell overflow. Its row stays within the bounds, and must not cause so much as a warning.
    with np.errstate(all="ignore"):
        while not isinstance(query := await next_query(context), Finish):
            await answers.answer(query)
    return answers.encoded[0]


async def next_query(context: PartyContext) -> AnyQuery:
    text = await context.channel.receive_bytes("sums/query")
    numbers = await context.channel.receive("sums/numbers", (range(MAX_UNITS),), np.uint32)
    return Asked.parse(text, "the coordinator's query", public=True, context=numbers).query


async def map_rows(
    role: PartyRole, summary: Summary, own: OwnCells, query: Features, tiles: TileMaker = TilesInMemory
) -> LocalRows | SharedRows:
    if not isinstance(own, LocalData):
        return LocalRows(own, len(summary.classes), query, tiles)
    rows = await SharedRows.share(Engine(role), own, summary.rows, len(summary.classes), query, own.groups is not None)
    await role.flush()
    return rows


async def own_total(rows: LocalRows | SharedRows, query: RowSum) -> Ring:
    return await (rows.total(query) if isinstance(rows, SharedRows) else asyncio.to_thread(rows.total, query))


class _Answers:
    """One job's state. Only `_name_levels`, `_count_levels` and `_release` send anything that is ever opened."""

    def __init__(
        self,
        context: PartyContext,
        study: StudyConfig,
        task: Training,
        alignment: Alignment,
        meter: Meter | NoMeter,
        room: Room,
        tiles: TileMaker,
    ) -> None:
        self._context, self._study, self._task, self._alignment, self._meter = context, study, task, alignment, meter
        self._channel, self._role, self._room, self._tiles = context.channel, PartyRole(context), room, tiles
        self._noise = Noise(context.parties, study.partition == "horizontal")
        # A job reads the label in one way at most: as classes, or as values to fit.
        self._as_classes = study if task.options.classifies else study.model_copy(update={"label": None})
        self._target = study.label if task.options.regresses else None
        self._levels: NoisyLevels | None = None
        self._encoded: tuple[Summary, OwnCells] | None = None
        self._mapped_rows = 0  # Of the pooled table.
        self._rows: LocalRows | SharedRows | None = None

    @property
    def encoded(self) -> tuple[Summary, OwnCells]:
        if self._encoded is None:
            raise self._misfit()
        return self._encoded

    async def answer(self, query: AnyQuery) -> None:
        match query:
            case Charge():
                await asyncio.to_thread(self._meter.charge, query.rho, query.purpose)
            case Encode():
                await self._encode(query.summary)
            case Features():
                await self._map_rows(query)
            case Names():
                await self._name_levels(query)
            case Levels():
                await self._count_levels(query)
            case Sum():
                await self._release(query)

    async def _encode(self, summary: Summary) -> None:
        check_fits(self._channel, self._study, self._task, self._alignment, summary)
        self._room.fit_summary(summary)
        self._encoded = self._rows = None  # Frees their memory first.
        encode: Callable[..., OwnCells] = whole_rows if self._noise.horizontal else encode_cells
        self._encoded = summary, await asyncio.to_thread(encode, self._study, self._task, self._alignment, summary)

    async def _map_rows(self, query: Features) -> None:
        summary, own = self.encoded
        if not query.fits(summary):
            raise self._misfit()
        self._mapped_rows = self._rows_in(query.batch, self._alignment.rows)
        self._room.fit_query(query)
        self._rows = None  # Frees their memory first.
        self._rows = await map_rows(self._role, summary, own, query, self._tiles)

    async def _name_levels(self, query: Names) -> None:
        self._meter.spend(query.rho)
        counts = await asyncio.to_thread(own_levels, self._as_classes, self._alignment, query)
        replaced, chance = not self._noise.horizontal, self._meter.naming_chance()
        self._levels = await asyncio.to_thread(NoisyLevels, query, counts, replaced, chance)
        await self._channel.send_record(Disclosure.NAMES, self._levels.named)

    async def _count_levels(self, query: Levels) -> None:
        """These are the noisy counts that the names came from, so they are already paid for."""
        if self._levels is None:
            raise self._misfit()
        await self._context.contribute(Disclosure.NOISY_LEVELS, self._levels.counts(query))

    async def _release(self, query: ColumnSum | RowSum) -> None:
        """Pay for a sum, add this party's part of the noise to its part of the sum, and send that under masks."""
        self._room.fit_query(query)
        self._meter.spend(query.rho)
        own = await self._own_part(query)
        # A total by site hides among no others, so it gets all the noise and needs no mask.
        fraction = 1.0 if query.by_site else self._noise.party_fraction
        noisy = await asyncio.to_thread(self._noise.added, query, own, fraction)
        await self._role.flush()
        await (self._channel.send if query.by_site else self._context.contribute)(query.tag, noisy)

    async def _own_part(self, query: ColumnSum | RowSum) -> Ring:
        if isinstance(query, CohortSize) and not self._study.has_cohort:
            raise self._misfit()
        if query.by_site and not self._noise.horizontal:  # Its part would be a share, and not a total.
            raise self._misfit()
        if isinstance(query, Tallies):
            return await asyncio.to_thread(own_tallies, self._as_classes, self._alignment, query)
        if isinstance(query, ColumnSum):
            # The labels come as a table of their own, whose rows a count of the cohort would take twice.
            target = None if isinstance(query, CohortSize) else self._target
            return await asyncio.to_thread(column_sum, query, own_numbers(self._alignment, target))
        if self._rows is None or not query.fits(*self._rows.sizes):
            raise self._misfit()
        self._rows_in(query.batch, self._mapped_rows)
        return await own_total(self._rows, query)

    def _rows_in(self, batch: Batch, rows: int) -> int:
        """Without noise, the difference of two batches' sums could be one row's."""
        if batch.count > 1 and (self._task.disclose != "model" or rows // batch.count < LEAST_BATCH_ROWS):
            raise self._channel.violation("a query about too few of the rows")
        return rows // batch.count

    def _misfit(self) -> BadInput:
        return self._channel.violation("a query that does not fit the job so far")
