"""Pool the statistics that fix the encoding, then encode this party's cells.

All but a site's own figures is a masked part of a sum over all parties (secure aggregation, `PartyContext.contribute`).
Everyone learns: the `Summary`. With two parties, a pooled figure minus one's own is the other's.
The coordinator also learns: the pooled count of each rare level, under a keyed hash that it cannot read.
"""

import asyncio
import hashlib
import secrets
import struct
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Ring
from ppsvm_common.data.blocks import Block, LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.exact_sums import exact_sums, mean_and_deviation
from ppsvm_common.data.labels import sample_weights, targets_of
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.limits import MAX_CLASSES, MAX_FEATURES
from ppsvm_common.mpc.iblt import SIZES, Item, make_iblt
from ppsvm_common.mpc.secure_sum import BOUND_BITS, NAME_WORDS, WIDE, to_wide, weighted_name
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import Prg
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.site_figures import named_levels, numeric_places
from ppsvm_common.sums.column_sums import NumberCells
from ppsvm_common.sums.local_rows import WholeRows
from ppsvm_common.sums.queries import COUNT_BITS, LABEL, Tallies
from ppsvm_party.alignment import Alignment, Placed
from ppsvm_party.cells import own_numbers, own_tallies
from ppsvm_party.policy.room import Room


class Counted(NamedTuple):
    names: Ring  # This party's part of the names of the common levels.
    sums: Ring  # Its numeric columns' exact sums, and sums of squares.


async def count_cells(context: PartyContext, study: StudyConfig, task: Training, alignment: Alignment) -> Counted:
    """Pool only counts, so that this party can see that each name and each sum will rest on enough rows."""
    stats = await asyncio.to_thread(_own_statistics, study, task, alignment)
    numbers = [index for index, column in enumerate(task.columns) if column.kind == "number"]
    await context.contribute(Disclosure.FILLED_CELLS, np.array([stats.present[index] for index in numbers], np.uint64))
    common = await _count_levels(context, task, stats)

    present = await context.channel.receive(Disclosure.FILLED_CELLS, (len(numbers),))
    if ((present > 0) & (present < task.min_rows)).any():
        raise Refused(f"refused the job; a column has fewer than min_rows = {task.min_rows} cells.", public=True)
    sums = [part[index] for part in (stats.totals, stats.squares) for index in numbers]
    return Counted(common, to_wide(sums))


async def summarize(
    context: PartyContext, study: StudyConfig, task: Training, alignment: Alignment, counted: Counted, room: Room
) -> tuple[Summary, LocalData]:
    await context.contribute(Disclosure.LEVELS, counted.names)
    await context.contribute(Disclosure.SUMS, counted.sums, WIDE)
    summary = await context.channel.receive_record(Disclosure.MOMENTS, Summary)
    check_fits(context.channel, study, task, alignment, summary)
    room.fit_summary(summary)
    local = await asyncio.to_thread(encode_cells, study, task, alignment, summary)
    if task.options.classifies and local.targets.min(initial=0) < 0:
        raise BadInput("the coordinator's list of classes lacks one that was counted.", public=True)
    bound_bits = await agree_bound(context, [block.values for block in local.blocks])
    return summary.model_copy(update={"bound_bits": bound_bits}), local


def check_fits(channel: Channel, study: StudyConfig, task: Training, alignment: Alignment, summary: Summary) -> None:
    agreed, encoding = [(column.name, column.kind) for column in task.columns], summary.encoding
    pooled = [(column.name, column.kind) for column in encoding.columns]
    counted = study.has_cohort and task.disclose == "model"  # Under noise.
    fits = encoding.rows <= alignment.rows if counted else encoding.rows == alignment.rows
    fits = fits and pooled == agreed and encoding.scale in (task.scale, "standard")
    if not fits or encoding.features > MAX_FEATURES or len(summary.classes) > MAX_CLASSES:
        raise channel.violation("an encoding that does not fit the job")


async def agree_bound(context: PartyContext, own: list[Floats]) -> int:
    """Everyone learns the least power of two above all parties' values, and not whose value needs it.

    For each power, a party adds a random number if it has a larger value. The total is zero or uniform.
    """
    largest = max((max(values.max(initial=0), -values.min(initial=0)) for values in own), default=0.0)
    exceeded = np.ldexp(1.0, BOUND_BITS) < largest
    if exceeded.all():
        cause = "a cell is too far from the others to be represented."
        raise BadInput(cause, "Its operator should look for a typo.", public=True)
    await context.contribute(Disclosure.BOUND, Prg.fresh().draw("bound", exceeded.shape) * exceeded)
    (bits,) = (await context.channel.receive("bound/bits", (1,), np.int64)).tolist()
    if bits not in BOUND_BITS[~exceeded]:
        raise context.channel.violation("a bound that this party's values exceed")
    return int(bits)


async def _count_levels(context: PartyContext, task: Training, stats: Statistics) -> np.ndarray:
    """Count under keyed hashes, and return this party's part of the names of the levels that proved common."""
    key = context.group_prg.subkey("levels")
    class_column, spelling_column = len(task.columns), len(task.columns) + 1
    texts = dict(stats.levels)
    texts |= {(class_column, name): count for name, count in stats.classes.items()}
    # Sites may spell a class differently; true counts by spelling would then be counts by site.
    texts |= {(spelling_column, spelling): 1 + secrets.randbelow(1 << 20) for spelling in stats.spellings}
    items = {_item(key, *text): text for text in texts}
    counts = {item: texts[text] for item, text in items.items()}
    for size in SIZES:
        await context.contribute(Disclosure.LEVEL_COUNTS, await asyncio.to_thread(make_iblt, counts, size))
        if (await context.channel.receive("summary/decoded", (1,), np.uint8))[0]:
            break
    common = (await context.channel.receive("summary/common", (range(MAX_FEATURES + 64 * MAX_CLASSES), 4))).tolist()
    if any(count < task.min_rows and column != spelling_column for column, _, _, count in common):
        raise Refused(f"refused to name a level that has fewer than min_rows = {task.min_rows} rows.", public=True)
    if {item for item in items if item[0] == class_column} - {tuple(row[:3]) for row in common}:
        raise Refused(f"refused the job; a class has fewer than min_rows = {task.min_rows} rows.", public=True)
    names = np.zeros((len(common), NAME_WORDS), np.uint64)
    for at, (column, low, high, _) in enumerate(common):
        if (item := (column, low, high)) in items:
            names[at] = weighted_name(items[item][1], counts[item])
    return names


def _item(key: bytes, column: int, text: str) -> Item:
    digest = hashlib.blake2b(f"{column}/{text}".encode(), key=key, digest_size=8).digest()
    low, high = struct.unpack("<2I", digest)
    return column, low, high


def _own_statistics(study: StudyConfig, task: Training, alignment: Alignment) -> Statistics:
    stats = Statistics()
    for placed in alignment.tables:
        stats.add_cells(placed.table, placed.picked, placed.columns)
        if task.options.classifies:
            placed.count_classes(study, stats)
    return stats


def encode_cells(study: StudyConfig, task: Training, alignment: Alignment, summary: Summary) -> LocalData:
    blocks = []
    for placed in alignment.tables:
        values = summary.encoding.encode(placed.table, placed.headers, placed.picked)
        blocks.append(Block(placed.positions, summary.encoding.features_of(list(placed.columns)), values))
    rows = np.concatenate([placed.positions[placed.labelled] for placed in alignment.tables])
    targets = np.concatenate([_targets(study, task, placed, summary) for placed in alignment.tables])
    weights = [
        sample_weights(own.table, task.weight, own.picked[own.labelled])
        for own in alignment.tables
        if len(own.labelled)
    ]
    order = np.argsort(rows)
    grouped = [placed.groups for placed in alignment.tables if placed.groups is not None]
    groups = np.concatenate(grouped)[order] if grouped else None
    return LocalData(blocks, rows[order], targets[order], np.concatenate([[], *weights])[order], groups)


def whole_rows(study: StudyConfig, task: Training, alignment: Alignment, summary: Summary) -> list[WholeRows]:
    """`encode_cells` for a horizontal study, but only a tile at a time, as the sums ask for it."""

    def rows_of(placed: Placed) -> WholeRows:
        encode, targets = summary.encoding.encoder(placed.table, placed.headers), _targets(study, task, placed, summary)
        keys = placed.positions if placed.groups is None else placed.groups
        return WholeRows(placed.span, placed.positions, keys, targets, lambda tile: encode(placed.picked[tile]))

    return list(map(rows_of, alignment.tables))


def _targets(study: StudyConfig, task: Training, placed: Placed, summary: Summary) -> Floats:
    picked = placed.picked[placed.labelled]
    if len(picked) == 0:
        return np.zeros(0)
    targets = targets_of(placed.table, study.label, study.label_groups, task.options, summary.classes)[picked]
    if summary.target and task.options.regresses:
        with np.errstate(over="ignore"):
            return (targets - summary.target.mean) / (summary.target.deviation or 1)
    return targets


async def send_site_figures(
    context: PartyContext, study: StudyConfig, task: Training, alignment: Alignment, summary: Summary
) -> None:
    """Give this site's own exact figures, in a job that describes the rows of a horizontal study.

    The coordinator learns: its counts of missing cells and of the levels that the pooled summary names, and its mean
    and deviation of each column in which it has `min_rows` cells.
    This party learns: of which columns it is asked for those.
    """
    if study.partition != "horizontal":
        return
    channel, places = context.channel, numeric_places(summary, LABEL if task.options.regresses else None)
    tallies = Tallies(rho=None, levels=named_levels(summary, LABEL))
    counts = await asyncio.to_thread(own_tallies, study, alignment, tallies)
    await channel.send(Disclosure.SITE_FIGURES, counts >> COUNT_BITS)
    asked = await channel.receive(Disclosure.SITE_FIGURES, (len(places),), np.uint8)
    tables = await asyncio.to_thread(own_numbers, alignment, study.label if LABEL in places else None)
    moments = await asyncio.to_thread(_moments, tables, places, asked > 0, task.min_rows)
    await channel.send(Disclosure.SITE_FIGURES, moments)


def _moments(tables: list[NumberCells], places: list[int], asked: Flags, min_rows: int) -> Floats:
    moments = np.zeros((len(places), 2))
    for at in np.flatnonzero(asked).tolist():
        cells = np.concatenate(
            [table.columns[places[at]](table.rows) for table in tables if places[at] in table.columns]
        )
        if (filled := int((~np.isnan(cells)).sum())) < min_rows:
            raise Refused(f"refused to give a mean of fewer than min_rows = {min_rows} cells.", public=True)
        moments[at] = mean_and_deviation(filled, *exact_sums(cells))
    return moments
