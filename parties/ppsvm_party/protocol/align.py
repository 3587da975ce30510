"""Give each row its position in the pooled table."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.data.columns import Column
from ppsvm_common.data.labels import check_all_labelled, class_cells, labelled_rows
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import secret_order
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.job import Training
from ppsvm_common.tables import Table
from ppsvm_party.policy.consent import check_rows
from ppsvm_party.site import OwnTable, Site


@dataclass(frozen=True)
class Placed:
    """The rows of one own table that the job uses, in the order of their positions."""

    table: Table
    columns: dict[int, Column]  # Those of the job that this table has.
    picked: Indices  # Rows of the table.
    positions: Indices  # Rows of the pooled table.
    labelled: Indices  # Places in `picked` whose label this table holds.

    def count_classes(self, study: StudyConfig, stats: Statistics) -> None:
        if study.label and len(self.labelled):
            stats.add_classes(class_cells(self.table, study.label, study.label_groups), self.picked[self.labelled])


@dataclass(frozen=True)
class Alignment:
    rows: int
    tables: list[Placed]


@dataclass(frozen=True)
class OfferedRows:
    """One table's rows, as the coordinator gets to see them."""

    order: Indices  # The table's rows, in the order in which they are sent.
    has_label: NDArray[np.bool_]  # By row of the table.
    pseudonyms: Ring | None

    @classmethod
    def of(cls, context: PartyContext, has_label: NDArray[np.bool_], id_digests: Ring | None) -> Self:
        if id_digests is None:
            # A file's own order may tell of dates or diagnoses.
            return cls(secret_order(len(has_label)), has_label, None)
        pseudonyms = pseudonymise(id_digests, context.group_prg.subkey("ids"))
        order = np.argsort(pseudonyms[:, 0].byteswap())
        return cls(order, has_label, pseudonyms.take(order, axis=0))


async def find_positions(context: PartyContext, offers: list[OfferedRows]) -> tuple[int, list[tuple[Indices, Indices]]]:
    """Find the rows whose cells are all held by someone: their count, and each table's rows and their positions.

    Source: Kamara, Mohassel, Raykova and Sadeghian 2014, server-aided set intersection.
    Inputs: each party, its ids. A horizontal job uses none, and sends only row counts.
    A party learns: the pooled row count, which of its own rows are used, and their positions, which are random.
    The coordinator learns: which tables share each pseudonym, and which of them holds its label.
    """
    await context.channel.send("align/rows", np.array([len(offer.order) for offer in offers], np.int64))
    for offer in offers:
        if offer.pseudonyms is not None:
            await context.channel.send("align/pseudonyms", offer.pseudonyms)
            await context.channel.send("align/labelled", np.packbits(offer.has_label[offer.order]))

    (rows,) = (await context.channel.receive("align/pooled", (1,), np.int64)).tolist()
    placed = []
    for offer in offers:
        positions = await context.channel.receive("align/positions", offer.order.shape, np.int64)
        used = positions >= 0
        if not 0 < rows <= MAX_ROWS or positions.max() >= rows:
            raise context.channel.violation("positions that lie outside the table")
        row_at = np.full(rows, -1)
        row_at[positions[used]] = offer.order[used]
        taken = np.flatnonzero(row_at >= 0)
        if len(taken) < used.sum():
            raise context.channel.violation("positions that repeat")
        placed.append((row_at[taken], taken))
    return rows, placed


async def align(context: PartyContext, site: Site, task: Training) -> Alignment:
    by_id = site.study.partition != "horizontal"
    columns = [held_columns(own, task.columns, context.index) for own in site.tables]

    def offer(own: OwnTable, held: dict[int, Column]) -> OfferedRows:
        has_label = np.zeros(own.table.rows, bool)
        label = task.label_header(site.study.label)
        if label is None:
            has_label[:] = 0 in held  # Someone must keep each row's coefficient.
        elif own.table.has(label):
            if not by_id:
                check_all_labelled(own.table, label, task.options.classifies)
            has_label[labelled_rows(own.table, label, task.options.classifies)] = True
        return OfferedRows.of(context, has_label, own.id_digests() if by_id else None)

    offers = await asyncio.to_thread(lambda: list(map(offer, site.tables, columns)))
    rows, found = await find_positions(context, offers)
    check_rows(rows, task.min_rows, "the overlap has")
    tables, own_rows = [], np.zeros(rows, bool)
    for own, held, offered, (picked, positions) in zip(site.tables, columns, offers, found, strict=True):
        tables.append(Placed(own.table, held, picked, positions, np.flatnonzero(offered.has_label[picked])))
        own_rows[positions] = True
    check_rows(int(own_rows.sum()), site.config.min_rows, "its part of the overlap has")
    return Alignment(rows, tables)


def held_columns(own: OwnTable, columns: Sequence[Column], party: int) -> dict[int, Column]:
    headers = own.headers
    return {index: column for index, column in enumerate(columns) if column.held_in(party, headers)}


def pseudonymise(digests: Ring, key: bytes) -> Ring:
    """AES as a keyed permutation of single blocks, one block per id."""
    enciphered = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(digests.tobytes())
    return np.frombuffer(enciphered, np.uint64).reshape(-1, 2)
