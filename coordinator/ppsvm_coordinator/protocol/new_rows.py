"""Find who holds the cells of the rows that a party wants scored. The party's new_rows.py says who learns what."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags, Indices, Ring
from ppsvm_common.data.blocks import DataLayout, Region
from ppsvm_common.data.columns import Column
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Query, Scoring
from ppsvm_common.text import quoted
from ppsvm_coordinator.plan import PlannedTable
from ppsvm_coordinator.protocol.align import Matching, ReceivedRows, match_ids

_MAX_BLOCKS = 1000


class _ScoringTable:
    """Another party's table, in which pseudonyms can be looked up."""

    def __init__(self, planned: PlannedTable, pseudonyms: Ring) -> None:
        self.planned, self._keys = planned, _as_keys(pseudonyms)
        self._order = np.argsort(self._keys, kind="stable")

    def find(self, pseudonyms: Ring) -> Indices:
        """Return each one's row, or -1."""
        keys, rows = _as_keys(pseudonyms), np.full(len(pseudonyms), -1)
        places = np.searchsorted(self._keys, keys, sorter=self._order)
        inside = places < len(self._keys)
        nearest = self._order[places[inside]]
        rows[inside] = np.where(self._keys[nearest] == keys[inside], nearest, -1)
        return rows


def _as_keys(pseudonyms: Ring) -> NDArray[Any]:
    return pseudonyms.view("S16").ravel()


@dataclass(frozen=True)
class Suppliers:
    """The tables that supply what the client's rows lack. They arrive once, and serve all queries of the job."""

    study: StudyConfig
    columns: Sequence[Column]
    client: PlannedTable
    others: list[_ScoringTable]

    @classmethod
    async def receive(
        cls, context: CoordinatorContext, study: StudyConfig, columns: Sequence[Column], task: Scoring
    ) -> Self:
        async def tables_of(party: int) -> list[_ScoringTable]:
            channel, tables = context.channels[party], []
            held = await channel.receive(Disclosure.SUPPLIED_COLUMNS, (range(_MAX_BLOCKS), len(columns)), np.uint8)
            for flags in held:
                planned = PlannedTable(party, np.flatnonzero(flags).tolist(), answers=False)
                pseudonyms = await channel.receive(Disclosure.NEW_PSEUDONYMS, (range(MAX_ROWS + 1), 2))
                tables.append(await asyncio.to_thread(_ScoringTable, planned, pseudonyms))
            return tables

        partners = [party for party in range(len(study.parties)) if party != task.client]
        others = [table for tables in await together(map(tables_of, partners)) for table in tables]
        if lacking := set(task.query.wanted).difference(*(table.planned.columns for table in others)):
            column = columns[min(lacking)]
            holders = " or ".join(study.party_names[party] for party in column.holders if party != task.client)
            ask = (
                f", or ask {holders} to list a table that has it under scoring_tables in party.toml" if holders else ""
            )
            cause = f"No table has column {quoted(column.name)} for the rows to score."
            raise BadInput(cause, f"Add it to yours{ask}.", public=True)
        own = sorted(set(range(len(columns))).difference(task.query.wanted))
        return cls(study, columns, PlannedTable(task.client, own, answers=True), others)

    async def place(self, context: CoordinatorContext, query: Query) -> Matching:
        """Match one query's rows, and tell each party which row of each of its tables stands at each position."""
        client, every = context.channels[self.client.party], np.arange(query.rows)
        if query.wanted:
            asked = await client.receive(Disclosure.NEW_PSEUDONYMS, (query.rows, 2))
            matching, found = await asyncio.to_thread(self._match, asked)
            await client.send(Disclosure.UNKNOWN_ROWS, self._unknown(found[1:]).view(np.uint8))
        else:
            offer, found = ReceivedRows(np.ones(query.rows, bool), None), [every]
            matching = Matching(self.study, [self.client], [offer], query.rows, [every])
        row_at = np.full((len(found), matching.rows), -1)
        for at, (rows, positions) in enumerate(zip(found, matching.positions, strict=True)):
            row_at[at, positions[positions >= 0]] = rows[rows >= 0][positions >= 0]
        owners = np.array([table.party for table in matching.tables])
        await context.broadcast(Disclosure.POOLED_ROWS, np.array([matching.rows], np.int64))
        await together(
            channel.send(Disclosure.POSITIONS, row_at[owners == party])
            for party, channel in enumerate(context.channels)
        )
        return matching

    def _match(self, asked: Ring) -> tuple[Matching, list[Indices]]:
        """Match as in training, but only the rows that were asked about. Also returns those rows of each table."""
        tables = [self.client, *(table.planned for table in self.others)]
        found = [np.arange(len(asked)), *(table.find(asked) for table in self.others)]
        held = [asked[rows >= 0] for rows in found]
        offers = [ReceivedRows(np.full(len(own), table.answers), own) for table, own in zip(tables, held, strict=True)]
        return Matching(self.study, tables, offers, *match_ids(self.study, tables, self.columns, offers)), found

    def _unknown(self, found: list[Indices]) -> Flags:
        """For each row and party: whether it supplies a column that no table has for this row."""
        unknown = np.zeros((len(found[0]), len(self.study.parties)), bool)
        supplied = [set(table.planned.columns) for table in self.others]
        holders = {tuple(at for at, own in enumerate(supplied) if column in own) for column in set().union(*supplied)}
        for tables in holders:
            lacking = np.all([found[at] < 0 for at in tables], axis=0)
            unknown[:, [self.others[at].planned.party for at in tables]] |= lacking[:, None]
        return unknown


async def receive_layout(channel: Channel, rows: int, features: int) -> DataLayout:
    async def ascending(limit: int) -> np.ndarray:
        indices = await channel.receive(Disclosure.KEPT_LAYOUT, (range(limit + 1),), np.int64)
        if (np.diff(indices, prepend=-1, append=limit) <= 0).any():
            raise channel.violation("a layout that does not fit the model")
        return indices

    (blocks,) = (await channel.receive(Disclosure.KEPT_LAYOUT, (1,), np.int64)).tolist()
    regions = [Region(await ascending(rows), await ascending(features)) for _ in range(min(blocks, _MAX_BLOCKS))]
    return DataLayout(regions, await ascending(rows))
