"""Find who holds the cells of the rows that a party wants scored."""

from itertools import starmap

import numpy as np

from ppsvm_common.data.blocks import DataLayout, Region
from ppsvm_common.errors import BadInput
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.model_file import Header
from ppsvm_common.text import quoted
from ppsvm_coordinator.plan import PlannedTable
from ppsvm_coordinator.protocol.align import Matching

_MAX_BLOCKS = 1000


async def find_new_rows(
    context: CoordinatorContext, study: StudyConfig, header: Header, client: int
) -> tuple[Matching, list[int]]:
    """Match the client's rows with the tables that supply its missing columns. Also returns the columns it has."""
    assert header.origin is not None  # The parties hold only models that their study trained.
    columns = header.origin.columns
    wanted = await context.channels[client].receive(Disclosure.WANTED_COLUMNS, (len(columns),), np.uint8)
    own = np.flatnonzero(wanted == 0).tolist()

    async def tables_of(party: int, channel: Channel) -> list[PlannedTable]:
        if party == client:
            return [PlannedTable(party, own, answers=True)]
        await channel.send(Disclosure.WANTED_COLUMNS, wanted)
        held = await channel.receive(Disclosure.SUPPLIED_COLUMNS, (range(_MAX_BLOCKS), len(columns)), np.uint8)
        return [PlannedTable(party, np.flatnonzero(table).tolist(), answers=False) for table in held]

    tables = [table for party in await together(starmap(tables_of, enumerate(context.channels))) for table in party]
    if lacking := set(range(len(columns))).difference(*(table.columns for table in tables)):
        column = columns[min(lacking)]
        others = " or ".join(study.party_names[party] for party in column.holders if party != client)
        ask = f", or ask {others} to list a table that has it under scoring_tables in party.toml" if others else ""
        cause = f"No table has column {quoted(column.name)} for the rows to score."
        raise BadInput(cause, f"Add it to yours{ask}.", public=True)
    matching = await Matching.match(context, study, tables, columns, by_id=bool(wanted.any()))
    if matching.rows == 0:
        raise BadInput(f"The other parties know none of the rows to score: {matching.describe()}", public=True)
    await matching.announce(context)
    return matching, own


async def receive_layout(channel: Channel, rows: int, features: int) -> DataLayout:
    async def ascending(limit: int) -> np.ndarray:
        indices = await channel.receive(Disclosure.KEPT_LAYOUT, (range(limit + 1),), np.int64)
        if (np.diff(indices, prepend=-1, append=limit) <= 0).any():
            raise channel.violation("a layout that does not fit the model")
        return indices

    (blocks,) = (await channel.receive(Disclosure.KEPT_LAYOUT, (1,), np.int64)).tolist()
    regions = [Region(await ascending(rows), await ascending(features)) for _ in range(min(blocks, _MAX_BLOCKS))]
    return DataLayout(regions, await ascending(rows))
