"""Find this party's cells of the rows that someone wants scored.

As in align.py, the coordinator matches pseudonyms. But a scoring table's are sent once, for all queries of the job.
The client learns: which other parties lack each of its rows.
Another party learns: how many rows are asked about and found, and which of its own. Nothing of an id that it lacks.
The coordinator learns: which tables share each pseudonym, and which pseudonyms recur within the job.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Flags, Indices
from ppsvm_common.data.blocks import Block, LocalData
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Header
from ppsvm_common.tables import Table
from ppsvm_common.text import quoted
from ppsvm_party.protocol.align import OfferedRows
from ppsvm_party.protocol.queries import row_type
from ppsvm_party.pseudonyms import digest_ids
from ppsvm_party.site import Site


@dataclass(frozen=True)
class Supply:
    """One of the `scoring_tables`, as the coordinator was offered it."""

    table: Table
    headers: dict[int, str]  # Of the wanted columns, by their place in the model.
    offer: OfferedRows


@dataclass(frozen=True)
class NewRows:
    count: int  # Of the client's rows, how many have all their columns at some party.
    blocks: list[Block]
    # At the client: which of its rows each position holds, and for each row the parties that lack it.
    picked: Indices | None = None
    unknown: Flags | None = None


async def offer_tables(context: PartyContext, site: Site, header: Header, wanted: Sequence[int]) -> list[Supply]:
    """Offer those of this party's `scoring_tables` that have wanted columns."""
    assert header.origin is not None  # Only a study's model scores through it.
    encoding, columns = header.summary.encoding, header.origin.columns

    def read() -> list[Supply]:
        tables = [header.read(table, site.config.columns, site.name) for table in site.scoring_tables()]
        return [supply(own, headers) for own in tables if (headers := wanted_headers(own))]

    def wanted_headers(own: Table) -> dict[int, str]:
        held = {index for index, column in enumerate(columns) if context.index in column.holders}
        held = {index for index in held if encoding.columns[index].width and own.has(columns[index].header)}
        # A client that made up all other columns could read the remaining one from the scores.
        if held.intersection(wanted) and (left := held.difference(wanted)):
            cause = "refused to supply only some columns of its table, since the scores would reveal them."
            raise Refused(cause, f"Leave {quoted(columns[min(left)].name)} out of the rows to score.", public=True)
        return {index: columns[index].header for index in sorted(held.intersection(wanted))}

    def supply(own: Table, headers: dict[int, str]) -> Supply:
        encoding.encode(own, headers, np.arange(0))  # Parses the columns now, so that no query waits for that.
        ids = digest_ids(own.ids(site.study.id_column))
        return Supply(own, headers, OfferedRows.of(context, np.zeros(own.rows, bool), ids))

    supplies = await asyncio.to_thread(read) if wanted else []
    held = np.zeros((len(supplies), len(columns)), np.uint8)
    for at, each in enumerate(supplies):
        held[at, list(each.headers)] = 1
    await context.channel.send(Disclosure.SUPPLIED_COLUMNS, held)
    for each in supplies:
        await _send_pseudonyms(context.channel, each.offer)
    return supplies


async def supply_rows(channel: Channel, encoding: Encoding, query: Query, supplies: list[Supply]) -> NewRows:
    count, found = await _receive_rows(channel, query, [each.offer for each in supplies])

    def block(own: Supply, picked: Indices, positions: Indices) -> Block:
        return Block(
            positions, encoding.features_of(list(own.headers)), encoding.encode(own.table, own.headers, picked)
        )

    blocks = await asyncio.to_thread(lambda: [block(own, *rows) for own, rows in zip(supplies, found, strict=True)])
    return NewRows(count, blocks)


async def ask_rows(job: PartyContext, channel: Channel, encoding: Encoding, query: Query, packed: bytes) -> NewRows:
    """Play the client. `job` has the key of the pseudonyms."""
    features = np.delete(np.arange(encoding.features), encoding.features_of(query.wanted))
    if len(packed) != query.rows * row_type(len(features)).itemsize:
        raise BadInput("the rows to score do not fit its copy of the model.", public=True)
    rows, unknown = np.frombuffer(packed, row_type(len(features))), np.zeros((query.rows, job.parties), bool)
    offer = OfferedRows.of(job, np.ones(query.rows, bool), rows["id"] if query.wanted else None)
    if query.wanted:
        await _send_pseudonyms(channel, offer)
        unknown[offer.order] = await channel.receive(Disclosure.UNKNOWN_ROWS, unknown.shape, np.uint8)
    count, [(picked, positions)] = await _receive_rows(channel, query, [offer])
    if len(picked) != count or not np.array_equal(np.sort(picked), np.flatnonzero(~unknown.any(axis=1))):
        raise channel.violation("positions that do not fit the rows")
    return NewRows(count, [Block(positions, features, rows["features"][picked])], picked, unknown)


async def _send_pseudonyms(channel: Channel, offer: OfferedRows) -> None:
    assert offer.pseudonyms is not None
    await channel.send(Disclosure.NEW_PSEUDONYMS, offer.pseudonyms)


async def _receive_rows(
    channel: Channel, query: Query, offers: list[OfferedRows]
) -> tuple[int, list[tuple[Indices, Indices]]]:
    """Return how many rows are complete, and for each table its used rows and their positions, which are random."""
    (count,) = (await channel.receive(Disclosure.POOLED_ROWS, (1,), np.int64)).tolist()
    if not 0 <= count <= query.rows:
        raise channel.violation("a number of rows that does not fit the job")
    row_at, found = await channel.receive(Disclosure.POSITIONS, (len(offers), count), np.int64), []
    for offer, rows in zip(offers, row_at, strict=True):
        used = rows[positions := np.flatnonzero(rows >= 0)]
        if used.max(initial=-1) >= len(offer.order) or len(np.unique(used)) < len(used):
            raise channel.violation("rows that repeat, or lie outside the table")
        found.append((offer.order[used], positions))
    return count, found


async def send_layout(channel: Channel, local: LocalData) -> None:
    """Remind the coordinator which blocks of the training rows this party holds."""
    await channel.send(Disclosure.KEPT_LAYOUT, np.array([len(local.blocks)], np.int64))
    for block in local.blocks:
        await channel.send(Disclosure.KEPT_LAYOUT, block.rows)
        await channel.send(Disclosure.KEPT_LAYOUT, block.features)
    await channel.send(Disclosure.KEPT_LAYOUT, local.label_rows)
