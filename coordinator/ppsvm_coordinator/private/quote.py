"""A job's cost, stated before it opens and before its overlap or, in a first job, its classes are known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Self

from ppsvm_common.accounting import rho_of
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.config import Partition
from ppsvm_common.study.description import Description
from ppsvm_common.study.job import Goal
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.private.encode import FULL_PARTS, FigureParts
from ppsvm_coordinator.private.figures import Figures
from ppsvm_coordinator.private.spending import MANY_CLASSES, Spending


@dataclass(frozen=True)
class Quote:
    spending: Spending
    stored: list[Figures]
    delta: float  # The strictest of the parties' own.
    least: float  # A party with less rho left refuses the job.
    most: float
    again: float = 0.0  # What one more such job would cost, with the figures that this one has or buys.
    floor: float = 0.0  # A smaller --dp-epsilon is no way round a short budget, since the noise would drown the job.
    serving: Figures | None = None  # Those of `stored` that the job is likely to reuse.

    @classmethod
    def of(
        cls,
        partition: Partition,
        descriptions: Sequence[Description],
        options: SvmOptions,
        epsilon: float | None,
        stored: list[Figures],
        parts: FigureParts = FULL_PARTS,
        cohort: bool = False,
        *,
        goal: Goal = "model",
        selection: Selection | None = None,
        evaluated: Summary | None = None,
        columns: int = 0,
        alone_part: float | None = None,
    ) -> Self:
        delta, horizontal = min(each.policy.dp_delta for each in descriptions), partition == "horizontal"
        # Even the least epsilon gets a cost, so that it is refused for the table's size like any other.
        asked, by_site = epsilon and max(rho_of(epsilon, delta), 1e-15), horizontal and (selection or goal != "model")
        smallest = max(1, min(each.rows for each in descriptions)) if by_site else None
        leaves_site_out = bool(selection and selection.leave_site_out)
        unknown = sum(parts) - parts.classes * (options.type == "one-class")
        spending = Spending(
            horizontal,
            options.kernel == "linear",
            asked,
            unknown,
            goal,
            smallest,
            leaves_site_out,
            options.type,
            alone_part,
        )
        stored = [each for each in stored if each.bought.for_kernels or spending.linear]
        rows = most_rows(partition, descriptions, options)
        serving = next((each for each in stored if each.serves(rows, spending.encoding(rows))), None)
        reused, many = evaluated or (serving and serving.bought.summary), MANY_CLASSES if options.classifies else 0
        known = len(reused.classes) if reused and options.classifies else 0
        lacking = parts.classes if serving and not (evaluated or asked) and serving.lacks_label(options) else 0

        def cost(rows: int, classes: int) -> float:
            return spending.job(rows, known or classes, encodes=not reused) + lacking * spending.encoding(rows)

        # Where rows are matched, a small overlap needs more.
        least, most = cost(rows, 2), cost(rows if horizontal else max(1, rows // 2), many)
        if cohort:  # So does a small cohort. Its size is known only once it is paid for, and so is what can be reused.
            most = spending.job(max(1, rows // 20), many, encodes=True)
        left = min(each.policy.budget_rho - each.spent_rho for each in descriptions)
        return cls(
            spending,
            stored,
            delta,
            least,
            max(least, min(most, left)),
            spending.model(rows, known or 2),
            spending.least_asked(rows, columns, encodes=not any(each.serves(rows, 0) for each in stored)),
            serving,
        )


def most_rows(partition: Partition, descriptions: Sequence[Description], options: SvmOptions) -> int:
    """In a horizontal study, the job's rows. In any other, the most that can be matched."""
    rows = _rows_with_cells(descriptions, labelled=options.type != "one-class")
    return min(rows, *(max(1, each.rows) for each in descriptions)) if partition == "vertical" else rows


def _rows_with_cells(descriptions: Sequence[Description], *, labelled: bool) -> int:
    """A row that a job uses has the label or, if the job needs none, each column."""
    tables = [table for each in descriptions for table in each.tables]
    if labelled:
        return max(1, sum(table.rows for table in tables if table.has_label))
    cells = Counter[str]()
    for table in tables:
        cells.update(dict.fromkeys(table.headers, table.rows))
    return max(1, median_low(cells.values() or [0]))  # A column that only some tables have may be dropped.
