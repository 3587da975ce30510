"""Answer the coordinator's queries with noisy sums. In the default mode, nothing else of the rows leaves a party.

Whatever is asked, each answer has the noise that its cost pays for, and that cost is on disk before it is sent.
The coordinator learns: each noisy total over all parties, and the levels that this party names.
A party learns: the queries, which follow from earlier noisy totals.
"""

import asyncio
from collections import Counter

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import class_cells
from ppsvm_common.data.statistics import count_levels
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.sums.column_sums import NoisyLevels, NumberCells, column_sum
from ppsvm_common.sums.local_rows import LocalRows
from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import LABEL, Asked, Charge, ColumnSum, Encode, Features, Finish, Levels, Names, RowSum
from ppsvm_common.sums.shared_rows import SharedRows
from ppsvm_common.sums.wire import MAX_NUMBERS
from ppsvm_party.alignment import Alignment
from ppsvm_party.policy.meter import Meter
from ppsvm_party.protocol.summarize import check_fits, encode_cells


async def answer_queries(
    context: PartyContext, study: StudyConfig, task: Training, alignment: Alignment, meter: Meter
) -> tuple[Summary, LocalData]:
    """Answer until the coordinator has finished, and return the encoding that it last set."""
    channel, role, horizontal = context.channel, PartyRole(context), study.partition == "horizontal"
    noise, engine = Noise(context.parties, horizontal), Engine(role)
    levels: NoisyLevels | None = None
    encoded: tuple[Summary, LocalData] | None = None
    rows: LocalRows | SharedRows | None = None

    async def release(query: ColumnSum | RowSum, own: Ring) -> None:
        noisy = await asyncio.to_thread(noise.added, query, own, noise.party_fraction)
        await role.flush()
        await context.contribute(query.tag, noisy)

    while True:
        await role.flush()
        text = await channel.receive_bytes("sums/query")
        numbers = await channel.receive("sums/numbers", (range(MAX_NUMBERS),), np.float64)
        query = Asked.parse(text, "the coordinator's query", public=True, context=numbers).query
        if isinstance(query, Names | ColumnSum | RowSum):
            meter.spend(query.rho)

        if isinstance(query, Charge):
            await asyncio.to_thread(meter.charge, query.rho, query.purpose)
        elif isinstance(query, Names):
            counts = await asyncio.to_thread(_own_levels, study, alignment, query)
            levels = await asyncio.to_thread(NoisyLevels, query, counts, not horizontal, meter.naming_chance())
            await channel.send_record(Disclosure.NAMES, levels.named)
        elif isinstance(query, Levels) and levels:
            await context.contribute(Disclosure.NOISY_LEVELS, levels.counts(query))
        elif isinstance(query, ColumnSum):
            await release(query, await asyncio.to_thread(column_sum, query, _own_numbers(alignment)))
        elif isinstance(query, Encode):
            check_fits(channel, task, alignment, query.summary)
            encoded, rows = None, None
            encoded = query.summary, await asyncio.to_thread(encode_cells, study, task, alignment, query.summary)
        elif isinstance(query, Features) and encoded and query.fits(encoded[0]):
            rows, classes = None, len(encoded[0].classes)
            if horizontal:
                rows = await asyncio.to_thread(LocalRows, encoded[1], classes, query)
            else:
                rows = await SharedRows.share(engine, encoded[1], alignment.rows, classes, query)
        elif isinstance(query, RowSum) and rows and query.fits(*rows.sizes):
            own = rows.total(query) if isinstance(rows, SharedRows) else asyncio.to_thread(rows.total, query)
            await release(query, await own)
        elif isinstance(query, Finish) and encoded:
            return encoded
        else:
            raise channel.violation("a query that does not fit the job so far")


def _own_levels(study: StudyConfig, alignment: Alignment, query: Names) -> Counter[tuple[int, str]]:
    counts, asked = Counter[tuple[int, str]](), set(query.columns)
    for placed in alignment.tables:
        for index, column in placed.columns.items():
            if index in asked and column.kind == "text":
                cells = placed.table.categories(column.header)
                counts.update({(index, level): rows for level, rows in count_levels(cells, placed.picked)})
        if LABEL in asked and study.label and len(placed.labelled):
            cells = class_cells(placed.table, study.label, study.label_groups)
            for level, rows in count_levels(cells, placed.picked[placed.labelled]):
                counts[LABEL, level] += rows
    return counts


def _own_numbers(alignment: Alignment) -> list[NumberCells]:
    return [
        NumberCells(
            placed.picked,
            {at: placed.table.numbers(each.header) for at, each in placed.columns.items() if each.kind == "number"},
        )
        for placed in alignment.tables
    ]
