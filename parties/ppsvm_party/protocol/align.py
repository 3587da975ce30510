"""Give each row its position in the pooled table, by private set intersection (PSI) where ids are matched."""

import asyncio
from dataclasses import dataclass
from typing import Self

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ppsvm_common.arrays import Flags, Indices, Ring
from ppsvm_common.data.columns import read_as_agreed
from ppsvm_common.data.labels import check_all_labelled, labelled_rows
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import secret_order
from ppsvm_common.study.disclosures import DIGEST_WORDS, Disclosure
from ppsvm_common.study.job import Training
from ppsvm_party.alignment import Alignment, Placed
from ppsvm_party.policy.consent import check_rows
from ppsvm_party.pseudonyms import group_numbers, pseudonymise
from ppsvm_party.site import OwnTable, Site


@dataclass(frozen=True)
class OfferedRows:
    """One table's rows, as the coordinator gets to see them."""

    order: Indices  # The table's rows, in the order in which they are sent.
    has_label: Flags  # By row of the table.
    pseudonyms: Ring | None

    @classmethod
    def of(cls, context: PartyContext, has_label: Flags, id_digests: Ring | None) -> Self:
        if id_digests is None:
            # A file's own order may tell of dates or diagnoses.
            return cls(secret_order(len(has_label)), has_label, None)
        pseudonyms = pseudonymise(id_digests, context.group_prg.subkey("ids"))
        order = np.argsort(pseudonyms[:, 0].byteswap())
        return cls(order, has_label, pseudonyms.take(order, axis=0))


async def find_positions(context: PartyContext, offers: list[OfferedRows]) -> tuple[int, list[tuple[Indices, Indices]]]:
    """Return how many rows are complete across the parties, and for each table its used rows and their positions.

    Source: Kamara, Mohassel, Raykova and Sadeghian 2014, server-aided private set intersection (PSI).
    Inputs: each party, its ids. A horizontal job uses none, and sends only row counts.
    A party learns: the pooled row count, which of its own rows are used, and their positions, which are random.
    The coordinator learns: which tables share each pseudonym, and which of them holds its label.
    """
    await context.channel.send(Disclosure.TABLE_ROWS, np.array([len(offer.order) for offer in offers], np.int64))
    for offer in offers:
        if offer.pseudonyms is not None:
            await context.channel.send(Disclosure.PSEUDONYMS, offer.pseudonyms)
            await context.channel.send(Disclosure.LABEL_HOLDERS, np.packbits(offer.has_label[offer.order]))

    (rows,) = (await context.channel.receive(Disclosure.POOLED_ROWS, (1,), np.int64)).tolist()
    placed = []
    for offer in offers:
        count, in_a_run = len(offer.order), offer.pseudonyms is None
        positions = await context.channel.receive(Disclosure.POSITIONS, (1 if in_a_run else count,), np.int64)
        if not 0 < rows <= MAX_ROWS or positions.max() >= rows or (in_a_run and not 0 <= positions[0] <= rows - count):
            raise context.channel.violation("positions that lie outside the table")
        if in_a_run:
            placed.append((offer.order, positions[0] + np.arange(count)))
            continue
        used = positions >= 0
        row_at = np.full(rows, -1)
        row_at[positions[used]] = offer.order[used]
        taken = np.flatnonzero(row_at >= 0)
        if len(taken) < used.sum():
            raise context.channel.violation("positions that repeat")
        placed.append((row_at[taken], taken))
    return rows, placed


async def align(context: PartyContext, site: Site, task: Training) -> Alignment:
    by_id = site.study.partition != "horizontal"
    columns = [own.info.held(task.columns, context.index) for own in site.tables]

    def offer(own: OwnTable) -> OfferedRows:
        holds_labels = own.info.holds_labels(task, site.study.label, context.index)
        label = task.label_header(site.study.label)
        has_label = np.full(own.table.rows, holds_labels and label is None)
        if holds_labels and label is not None:
            if not by_id:
                check_all_labelled(own.table, label, task.options.classifies)
            if label == site.study.label:
                own.info.check_labels()
            has_label[labelled_rows(own.table, label, task.options.classifies)] = True
        # In the default mode the cohort's size is noisy, so the rows outside it are offered too, and then unused.
        has_label = np.pad(has_label, (0, own.info.rows - own.table.rows if task.disclose == "model" else 0))
        return OfferedRows.of(context, has_label, own.id_digests if by_id else None)

    offers = await asyncio.to_thread(lambda: list(map(offer, site.tables)))
    rows, found = await find_positions(context, offers)
    check_rows(rows, task.min_rows, "the overlap has")
    held_rows = np.unique(np.concatenate([positions for _, positions in found])) if len(found) > 1 else found[0][1]
    check_rows(len(held_rows), site.config.min_rows, "its part of the overlap has")
    tables = []
    for own, held, offered, (picked, positions) in zip(site.tables, columns, offers, found, strict=True):
        in_cohort, span = picked < own.table.rows, range(0) if by_id else range(positions[0], positions[-1] + 1)
        picked, positions, table = picked[in_cohort], positions[in_cohort], read_as_agreed(own.read, held.values())
        labelled = np.flatnonzero(offered.has_label[picked])
        groups = await asyncio.to_thread(_groups, task, own, picked[labelled], positions[labelled], context.index)
        tables.append(Placed(table, held, picked, positions, labelled, groups, span))
    return Alignment(rows, tables)


def _groups(task: Training, own: OwnTable, rows: Indices, positions: Indices, party: int) -> Indices | None:
    if not (task.selection and task.selection.is_grouped):
        return None
    if task.selection.fold_by and own.info.has_label:
        return group_numbers(own.table, task.selection.fold_by, rows, positions, task.selection.seed)
    return np.full(len(rows), party)


async def exchange_digests(context: PartyContext, own: bytes) -> list[bytes]:
    """Before anything exact is pooled, return every party's digest of its input, in the study's order.

    Each is encrypted under the job's group key, with its party's place as the nonce. So the coordinator cannot show
    the parties different lists, nor pass off an earlier job's digest as this one's.
    A party learns: whose input is the same as in an earlier job.
    The coordinator learns: nothing here. A refusal then tells it that some input has changed.
    """
    cipher = AESGCM(context.group_prg.subkey("inputs"))
    encrypted = cipher.encrypt(context.index.to_bytes(12), own, None)
    await context.channel.send(Disclosure.INPUT_DIGESTS, np.frombuffer(encrypted, np.uint64))
    relayed = await context.channel.receive(Disclosure.INPUT_DIGESTS, (context.parties, DIGEST_WORDS))
    try:
        return [cipher.decrypt(party.to_bytes(12), words.tobytes(), None) for party, words in enumerate(relayed)]
    except InvalidTag:
        raise context.channel.violation("digests of the inputs that the parties did not send") from None
