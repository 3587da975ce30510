"""Find this party's cells of the rows that someone wants scored."""

import asyncio
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.data.blocks import Block, LocalData
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.errors import Refused
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.model_file import Header
from ppsvm_common.tables import Table
from ppsvm_common.text import quoted
from ppsvm_party.protocol.align import OfferedRows, find_positions
from ppsvm_party.pseudonyms import digest_ids
from ppsvm_party.site import Site


@dataclass(frozen=True)
class NewRows:
    count: int  # Of the client's rows, how many have all their columns at some party.
    client_columns: list[int]
    blocks: list[Block]
    picked: Indices | None  # At the client: which of its rows each position holds.


def pack_rows(features: Floats, id_digests: Ring | None) -> NDArray[Any]:
    """Lay out the client's rows to wait in its folder. A feature that another party must supply is NaN."""
    rows = np.zeros(len(features), [("id", np.uint64, (2,)), ("features", np.float64, (features.shape[1],))])
    rows["features"] = features
    if id_digests is not None:
        rows["id"] = id_digests
    return rows


async def offer_own_rows(context: PartyContext, encoding: Encoding, rows: NDArray[Any]) -> NewRows:
    """Play the client, which learns which of its rows the other parties know."""
    lacking = np.isnan(rows["features"][0])
    wanted = np.array([lacking[encoding.features_of([index])].any() for index in range(len(encoding.columns))])
    await context.channel.send(Disclosure.WANTED_COLUMNS, wanted.view(np.uint8))
    id_digests = np.ascontiguousarray(rows["id"]) if wanted.any() else None
    offer = OfferedRows.of(context, np.ones(len(rows), bool), id_digests)
    count, [(picked, positions)] = await find_positions(context, [offer])
    features = np.flatnonzero(~lacking)
    block = Block(positions, features, rows["features"][np.ix_(picked, features)])
    return NewRows(count, np.flatnonzero(~wanted).tolist(), [block], picked)


async def supply_columns(context: PartyContext, site: Site, header: Header) -> NewRows:
    """Offer the wanted columns of this party's `scoring_tables`. It learns which of its rows are used."""
    assert header.origin is not None  # Only a study's model scores through it.
    encoding, columns, id_column = header.summary.encoding, header.origin.columns, site.study.id_column
    wanted = await context.channel.receive(Disclosure.WANTED_COLUMNS, (len(columns),), np.uint8) > 0

    def read() -> list[tuple[Table, dict[int, str]]]:
        # Read afresh for each job, since rows to be scored keep arriving.
        files = (site.config.read_table(site.folder / name, [id_column]) for name in site.config.scoring_tables)
        tables = [header.read(table, site.config.columns, site.name) for table in files]
        return [(own, headers) for own in tables if (headers := wanted_headers(own))]

    def wanted_headers(own: Table) -> dict[int, str]:
        held = [index for index, column in enumerate(columns) if context.index in column.holders]
        held = [index for index in held if encoding.columns[index].width and own.has(columns[index].header)]
        # A client that made up all other columns could read the remaining one from the scores.
        if wanted[held].any() and not wanted[held].all():
            cause = "refused to supply only some columns of its table, since the scores would reveal them."
            remedy = f"Leave {quoted(columns[held[wanted[held].argmin()]].name)} out of the rows to score."
            raise Refused(cause, remedy, public=True)
        return {index: columns[index].header for index in held if wanted[index]}

    supplied = await asyncio.to_thread(read) if wanted.any() else []
    held = np.zeros((len(supplied), len(columns)), np.uint8)
    for at, (_, headers) in enumerate(supplied):
        held[at, list(headers)] = 1
    await context.channel.send(Disclosure.SUPPLIED_COLUMNS, held)
    offers = await asyncio.to_thread(
        lambda: [
            OfferedRows.of(context, np.zeros(own.rows, bool), digest_ids(own.ids(id_column))) for own, _ in supplied
        ]
    )
    count, found = await find_positions(context, offers)
    blocks = [
        Block(positions, encoding.features_of(list(headers)), encoding.encode(own, headers, picked))
        for (own, headers), (picked, positions) in zip(supplied, found, strict=True)
    ]
    return NewRows(count, np.flatnonzero(~wanted).tolist(), blocks, None)


async def send_layout(channel: Channel, local: LocalData) -> None:
    """Remind the coordinator which blocks of the training rows this party holds."""
    await channel.send(Disclosure.KEPT_LAYOUT, np.array([len(local.blocks)], np.int64))
    for block in local.blocks:
        await channel.send(Disclosure.KEPT_LAYOUT, block.rows)
        await channel.send(Disclosure.KEPT_LAYOUT, block.features)
    await channel.send(Disclosure.KEPT_LAYOUT, local.label_rows)
