"""The server of the private set intersection: match pseudonymous rows, and give each complete one a position."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from ppsvm_common.arrays import Flags, Indices, Ring
from ppsvm_common.data.blocks import DataLayout, Region
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.net.prg import secret_order
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import DIGEST_WORDS, Disclosure
from ppsvm_common.text import quoted
from ppsvm_coordinator.plan import Plan, PlannedTable


@dataclass(frozen=True)
class ReceivedRows:
    """One table's rows, in the order in which its party sent them."""

    labelled: Flags
    pseudonyms: Ring | None


@dataclass(frozen=True)
class Matching:
    """Where each table's rows go in the pooled table."""

    study: StudyConfig
    tables: Sequence[PlannedTable]
    offers: list[ReceivedRows]
    rows: int
    positions: list[Indices]  # For each offered row; -1 if it is not used.
    let_in: int = 0  # Rows that are complete only because the job leaves out a column that they lack.

    @classmethod
    async def match(
        cls,
        context: CoordinatorContext,
        study: StudyConfig,
        tables: Sequence[PlannedTable],
        columns: Sequence[Column],
        by_id: bool,
    ) -> Self:
        counts = Counter(table.party for table in tables)
        offered = await together(
            _receive_offers(channel, counts[party], by_id) for party, channel in enumerate(context.channels)
        )
        offers = [offer for party in offered for offer in party]
        if by_id:
            return cls(study, tables, offers, *await asyncio.to_thread(match_ids, study, tables, columns, offers))
        ends = np.cumsum([len(offer.labelled) for offer in offers])
        return cls(study, tables, offers, int(ends[-1]), np.split(np.arange(ends[-1]), ends[:-1]))

    @property
    def sites(self) -> dict[str, int]:
        """Each party's rows, if it holds whole ones."""
        names = self.study.party_names if self.study.partition == "horizontal" else ()
        return {name: sum(len(self.positions[at]) for at in self._owned(party)) for party, name in enumerate(names)}

    async def announce(self, context: CoordinatorContext) -> None:
        async def tell(party: int, channel: Channel) -> None:
            await channel.send(Disclosure.POOLED_ROWS, np.array([self.rows], np.int64))
            for at in self._owned(party):
                # Rows that are not matched by id lie in one run, so its first position is enough.
                sent = 1 if self.offers[at].pseudonyms is None else None
                await channel.send(Disclosure.POSITIONS, self.positions[at][:sent])

        await together(tell(*numbered) for numbered in enumerate(context.channels))

    def layouts(self, encoding: Encoding) -> list[DataLayout]:
        layouts = []
        for party in range(len(self.study.parties)):
            regions, labelled = [], np.zeros(self.rows, bool)
            for at in self._owned(party):
                positions = self.positions[at]
                features = encoding.features_of(self.tables[at].columns)
                regions.append(Region(np.sort(positions[positions >= 0]), features))
                labelled[positions[(positions >= 0) & self.offers[at].labelled]] = True
            layouts.append(DataLayout(regions, np.flatnonzero(labelled)))
        return layouts

    def describe(self) -> str:
        counts = ", ".join(
            f"{name} has {' + '.join(f'{len(self.positions[at]):,}' for at in self._owned(party))}"
            for party, name in enumerate(self.study.party_names)
            if self._owned(party)
        )
        return (
            f"{self.rows:,} rows are complete ({counts}). Check that the ids in column {quoted(self.study.id_column)} "
            "are written alike: 007, 7 and 7.0 all differ."
        )

    def notices(self) -> list[str]:
        notices = []
        unmatched = Counter[str]()
        for table, positions in zip(self.tables, self.positions, strict=True):
            unmatched[self.study.party_names[table.party]] += int((positions < 0).sum())
        if unmatched := +unmatched:
            counts = ", ".join(f"{rows:,} at {party}" for party, rows in unmatched.items())
            notices.append(f"Rows that found no partner, or have no label, are left out: {counts}.")
        if self.let_in:
            notices.append(
                f"{self.let_in:,} of the {self.rows:,} rows lack a column that this job leaves out. A job that used it "
                "would not have them, so the two would not be comparable."
            )
        if all((table >= 0).mean() < 0.5 for table in self.positions):
            notices.append(f"The overlap is small: {self.describe()}")
        return notices

    def _owned(self, party: int) -> list[int]:
        return [at for at, table in enumerate(self.tables) if table.party == party]


async def align(context: CoordinatorContext, study: StudyConfig, plan: Plan) -> Matching:
    matching = await Matching.match(context, study, plan.tables, plan.task.columns, study.partition != "horizontal")
    if matching.rows == 0:
        raise BadInput(f"The overlap is empty: {matching.describe()}")
    if matching.rows < plan.task.min_rows:
        raise Refused(f"The overlap is under the parties' min_rows = {plan.task.min_rows}: {matching.describe()}")
    if matching.rows > MAX_ROWS:
        raise BadInput(f"The pooled table has {matching.rows:,} rows; the limit is {MAX_ROWS:,}.")
    await matching.announce(context)
    return matching


async def relay_digests(context: CoordinatorContext) -> None:
    """Pass each party's encrypted digest of its input to all. `ppsvm_party.protocol.align` says who learns what."""
    digests = await together(channel.receive(Disclosure.INPUT_DIGESTS, (DIGEST_WORDS,)) for channel in context.channels)
    await context.broadcast(Disclosure.INPUT_DIGESTS, np.stack(digests))


async def _receive_offers(channel: Channel, tables: int, by_id: bool) -> list[ReceivedRows]:
    offers = []
    for size in (await channel.receive(Disclosure.TABLE_ROWS, (tables,), np.int64)).tolist():
        if not 0 <= size <= MAX_ROWS:
            raise channel.violation("an impossible row count")
        if by_id:
            pseudonyms = await channel.receive(Disclosure.PSEUDONYMS, (size, 2))
            packed = await channel.receive(Disclosure.LABEL_HOLDERS, (-(-size // 8),), np.uint8)
            offers.append(ReceivedRows(np.unpackbits(packed, count=size).view(bool), pseudonyms))
        else:
            offers.append(ReceivedRows(np.ones(size, bool), None))
    return offers


def match_ids(
    study: StudyConfig, tables: Sequence[PlannedTable], columns: Sequence[Column], offers: list[ReceivedRows]
) -> tuple[int, list[Indices], int]:
    """Return the number of complete rows, each offered row's position or -1, and `Matching.let_in`."""
    people, persons = _number_pseudonyms([offer.pseudonyms for offer in offers if offer.pseudonyms is not None])
    # Columns that the same tables hold are checked once.
    holders: dict[int, list[int]] = {}
    for at, table in enumerate(tables):
        for column in table.columns:
            holders.setdefault(column, []).append(at)
    claims = {
        f"column {quoted(columns[column].name)}": {at: persons[at] for at in owning}
        for owning, column in {tuple(owning): column for column, owning in holders.items()}.items()
    }
    claims["the label"] = {at: persons[at][offer.labelled] for at, offer in enumerate(offers)}

    complete = np.ones(people, bool)
    for what, claimed in claims.items():
        owners = np.bincount(np.concatenate(list(claimed.values())), minlength=people)
        if owners.max(initial=0) > 1:
            raise _two_owners(study, tables, what, claimed)
        complete &= owners == 1

    def held_by_any(among: Iterable[int]) -> Flags:
        return np.bincount(np.concatenate([persons[at] for at in among]), minlength=people) > 0

    # In a vertical study a row needs every party, whichever columns are used, so that jobs can be compared.
    for party in {table.party for table in tables if table.needed}:
        complete &= held_by_any(at for at, table in enumerate(tables) if table.party == party)
    with_all, unused = complete.copy(), {name for table in tables for name in table.unused}
    for owning in {tuple(at for at, table in enumerate(tables) if name in table.unused) for name in unused}:
        with_all &= held_by_any(owning)
    rows = int(complete.sum())
    # In the order of the pseudonyms, gaps between a party's positions would let it test ids that it lacks.
    position = np.full(people, -1)
    position[complete] = secret_order(rows)
    return rows, [position[table] for table in persons], rows - int(with_all.sum())


def _number_pseudonyms(tables: list[Ring]) -> tuple[int, list[Indices]]:
    """Give equal pseudonyms one number."""
    every = np.concatenate(tables)
    # Each table arrives sorted, so a stable sort only merges them.
    order = np.argsort(every[:, 0].byteswap(), kind="stable")
    first, second = every[:, 0][order], every[:, 1][order]
    if ((first[1:] == first[:-1]) & (second[1:] != second[:-1])).any():
        order = np.lexsort(every.T)  # Two pseudonyms share their first word.
        first, second = every[:, 0][order], every[:, 1][order]
    numbers = np.zeros(len(every), np.int64)
    numbers[order[1:]] = np.cumsum((first[1:] != first[:-1]) | (second[1:] != second[:-1]))
    return int(numbers.max(initial=-1)) + 1, np.split(numbers, np.cumsum([len(table) for table in tables])[:-1])


def _two_owners(study: StudyConfig, tables: Sequence[PlannedTable], what: str, claimed: dict[int, Indices]) -> BadInput:
    for one, other in combinations(claimed, 2):
        if common := len(np.intersect1d(claimed[one], claimed[other])):
            first, second = (study.party_names[tables[at].party] for at in (one, other))
            who = f"two tables of {first}" if first == second else f"{first} and {second}"
            cause = f"A cell has two owners: {who} both hold {what} for {common:,} rows."
            return BadInput(cause, "One must leave those cells out.", public=True)
    return BadInput("A party broke the protocol: it sent one pseudonym twice.")
