"""Open the pooled figures that fix the encoding."""

import asyncio
from collections import Counter

import numpy as np

from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.statistics import Statistics, check_size
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.mpc.iblt import SIZES, Item, decode_iblt, iblt_shape
from ppsvm_common.mpc.secure_sum import BOUND_BITS, NAME_WORDS, WIDE, WIDE_WORDS, from_wide, read_name
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.text import quoted


async def summarize(
    context: CoordinatorContext, study: StudyConfig, task: Training, rows: int
) -> tuple[Summary, list[str]]:
    columns, min_rows = task.columns, task.min_rows
    class_column, spelling_column = len(columns), len(columns) + 1
    numbers = [index for index, column in enumerate(columns) if column.kind == "number"]
    present = await context.open_sum(Disclosure.FILLED_CELLS, (len(numbers),))
    counts = await _count_levels(context)

    for index, cells in zip(numbers, present.tolist(), strict=True):
        if 0 < cells < min_rows:
            raise Refused(
                f"Column {quoted(columns[index].name)} has fewer than min_rows = {min_rows} cells over all parties, "
                "so they will not open its mean.",
                "Use --drop.",
            )
    classes = [count for item, count in counts.items() if item[0] == class_column]
    common = sorted(item for item, count in counts.items() if count >= min_rows or item[0] == spelling_column)
    check_size(len(numbers) + sum(item[0] < class_column for item in common), len(classes), min_rows)
    if rare := sum(count < min_rows for count in classes):
        raise Refused(
            f"{rare} of the {len(classes)} classes have fewer than min_rows = {min_rows} rows over all parties, so "
            "they will not train.",
            "Group the labels in the study or its dictionary, or for a number use --type epsilon-svr.",
        )
    # A spelling's count would tell roughly how many parties use it.
    listed = [[*item, 0 if item[0] == spelling_column else counts[item]] for item in common]
    await context.broadcast("summary/common", np.array(listed, np.uint64).reshape(-1, 4))
    await context.broadcast(Disclosure.FILLED_CELLS, present)

    spelled = await context.open_sum(Disclosure.LEVELS, (len(common), NAME_WORDS))
    names = dict(zip(common, map(read_name, spelled), strict=True))
    sums = from_wide(await context.open_sum(Disclosure.SUMS, (2 * len(numbers), WIDE_WORDS), WIDE))

    by_column = present.tolist(), sums[: len(numbers)], sums[len(numbers) :]
    filled, totals, squares = (Counter(dict(zip(numbers, figures, strict=True))) for figures in by_column)
    stats = Statistics(filled, totals, squares)
    for item, count in counts.items():
        if item[0] == spelling_column:
            stats.spellings.add(names[item])
        elif item[0] == class_column:
            stats.classes[names[item]] = count
        else:
            # A rare level has no name here, only its hash.
            stats.levels[item[0], names.get(item, f"\0{item}")] = count
    summary = stats.summarize(columns, rows, task.scale, min_rows, declared=bool(study.known_classes))
    summary = summary.with_positive(task.positive)
    await together(channel.send_record(Disclosure.MOMENTS, summary) for channel in context.channels)
    return summary.model_copy(update={"bound_bits": await agree_bound(context)}), stats.notices(columns, min_rows)


async def agree_bound(context: CoordinatorContext) -> int:
    exceeded = await context.open_sum(Disclosure.BOUND, BOUND_BITS.shape)
    bits = int(BOUND_BITS[min(int(np.count_nonzero(exceeded)), len(BOUND_BITS) - 1)])
    await context.broadcast("bound/bits", np.array([bits], np.int64))
    return bits


async def _count_levels(context: CoordinatorContext) -> dict[Item, int]:
    for size in SIZES:
        iblt = await context.open_sum(Disclosure.LEVEL_COUNTS, iblt_shape(size))
        counts = await asyncio.to_thread(decode_iblt, iblt, size)
        await context.broadcast("summary/decoded", np.array([counts is not None], np.uint8))
        if counts is not None:
            return counts
    raise BadInput("The text columns have over a million different values in all.", "Use --drop on free text.")
