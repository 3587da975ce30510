"""How a private job begins: it counts its cohort, buys or reuses the figures, and pays for the rest."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary
from ppsvm_common.data.labels import REST
from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import Membership, StudyConfig
from ppsvm_common.study.job import Training
from ppsvm_common.sums.bounds import MAX_WIDTH
from ppsvm_common.sums.costs import is_clustered
from ppsvm_common.sums.queries import LABEL, Charge, Encode, Tallies
from ppsvm_common.svm.folds import check_fold_count
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.private.encode import (
    CLIP,
    FigureParts,
    count_cohort,
    encode_columns,
    entries_of,
    find_classes,
    find_target,
    moved_columns,
)
from ppsvm_coordinator.private.figures import Figures, summary_of
from ppsvm_coordinator.private.judging.scores import scored_rows
from ppsvm_coordinator.private.population import Population, find_population
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.private.search import folds_of
from ppsvm_coordinator.private.sums import Sums

_COUNT_RHO, _COUNT_PART = 0.002, 0.03  # A cohort's first count, and of the job's most, what a second may cost.
_SECOND_NAMING = 0.25  # Of the job's most, where the first leaves many rows without a class.
_CHECK_PART = 0.03  # Of the model's cost.
_WIDE_CLIP, _SIGNAL_PER_DEVIATION = 5.0, 12


class Prepared(NamedTuple):
    """The parties have encoded their cells by `summary`."""

    figures: Figures
    summary: Summary
    population: Population
    rho: float  # Charged, and not yet used.
    notices: list[str]


@dataclass
class PaidJob:
    sums: Sums
    membership: Membership
    job_id: str
    task: Training
    quote: Quote
    # Refuses a job that is too large with so many classes and, once they are known, such features of each column.
    check_size: Callable[[int, Encoding | None], None]
    spent: float = 0.0

    @property
    def study(self) -> StudyConfig:
        return self.membership.study.among(self.task.parties)

    async def prepare(self) -> Prepared:
        assert self.task.rho is not None
        if self.study.has_cohort:
            await self._count_cohort(self.task.rho)
        task, rows = self.task, self.sums.rows
        assert task.rho is not None
        rho = min(self.quote.spending.encoding(rows), self.quote.spending.most_encoding(task.rho))
        reused = next((figures for figures in self.quote.stored if figures.serves(rows, rho)), None)
        if reused:
            self._check_sizes(min(reused.bought.rho, task.rho) if task.goal == "model" else reused.bought.rho)
        else:
            self._check_sizes(rho)
        notices = await self._moved(reused) if reused and not reused.borrowed else []
        reused = None if notices else reused
        checking = self.spent
        figures = reused or await self._buy_figures(rho, task.rho)
        if figures.lacks_label(task.options):
            figures = figures.with_label(*(await self._buy_label(rho, task.rho))[:2], rows)
            if not figures.borrowed:
                await asyncio.to_thread(figures.save)
        summary, population = self._for_job(figures)
        if figures.borrowed:
            summary, checking = await self._with_own_classes(summary), self.spent
            notices.append("The encoding is reused from all parties' rows, and so are its counts of missing cells.")
        summary = summary.with_positive(task.positive)
        task.options.class_weights(summary.classes, summary.class_counts)  # A wrong name then costs nothing more.
        if task.selection and summary.classes:
            task.selection.check_classes(len(summary.classes))
        self.check_size(len(summary.classes), summary.encoding)
        await self.sums.tell(Encode(summary=summary))

        rho = min(self.quote.spending.model(rows, len(summary.classes)) - checking, task.rho - self.spent)
        await self._charge(Charge(rho=rho, purpose=task.goal))
        return Prepared(figures, summary, population, rho, notices)

    def _for_job(self, figures: Figures) -> tuple[Summary, Population]:
        """Of the label's figures, keep those that this job's type uses."""
        task, rows = self.task, self.sums.rows
        summary, population = figures.for_job(task.columns, rows, task.scale)
        classes = dict(zip(summary.classes, summary.class_counts, strict=True)) if task.options.classifies else {}
        encoding = summary.encoding.model_copy(update={"clip": self._clip(figures.bought.rho)})
        return summary_of(encoding, classes, summary.target if task.options.regresses else None), population

    def _clip(self, rho: float) -> float:
        """A class seldom turns on how far out a cell lies, but a quantity or an anomaly does.

        A polynomial would overflow out there. And under much noise, a far cell may only have too small a deviation.
        """
        options = self.task.options
        if options.classifies or options.kernel == "poly":
            return CLIP
        signal = self.quote.spending.signal(self.sums.rows, rho) / math.sqrt(len(self.task.columns))
        return min(max(CLIP, signal / _SIGNAL_PER_DEVIATION), _WIDE_CLIP)

    async def _with_own_classes(self, summary: Summary) -> Summary:
        """Some sites may have quite another mix of classes than all have."""
        if not summary.classes:
            return summary
        rho = self._check_cost(summary)
        await self._charge(Charge(rho=rho, purpose="classes"))
        counts = await self.sums.total(Tallies(rho=rho, levels={LABEL: summary.classes}))
        return summary.model_copy(update={"class_counts": tuple(max(1, round(rows)) for rows in counts[:-1])})

    async def _count_cohort(self, most: float) -> None:
        """From here on the rows are a noisy number. A small cohort is counted again, to within 1% if that is cheap."""
        offered, rho = self.sums.rows, min(_COUNT_RHO, _COUNT_PART * most / 4)
        await self._charge(Charge(rho=rho, purpose="encoding"))
        rows, noise = await count_cohort(self.sums, rho)
        if (more := min(rho * (100 * noise / max(rows, 1)) ** 2, _COUNT_PART * most) - rho) > rho:
            await self._charge(Charge(rho=more, purpose="encoding"))
            rows = (rho * rows + more * (await count_cohort(self.sums, more))[0]) / (rho + more)
        self.sums.rows = min(offered, max(1, round(rows)))

    def _check_sizes(self, rho: float) -> None:
        rows, selection = self.sums.rows, self.task.selection
        self.quote.spending.check_size(
            rows, len(self.task.columns), rho, self.quote.delta, charged=self.spent > 0, exact=self._exact_flags()
        )
        if selection is None:
            return
        check_fold_count(selection, rows)
        if selection.holdout:
            held = scored_rows(rows, folds_of(selection))
            if min(held, rows - held) < self.task.min_rows:
                cause = f"--holdout {selection.holdout:g} would leave fewer than {self.task.min_rows} rows on one side."
                raise BadInput(cause, "Choose a fraction nearer 0.5, or use --folds.")

    def _exact_flags(self) -> str | None:
        """The flags with which this job would run without noise. One party's rows alone never do."""
        task, trains = self.task, self.task.goal == "model"
        mode = "exact-model" if task.options.classifies and len(task.columns) < MAX_WIDTH else "kernel"
        if len(self.study.parties) < 2 or (self.quote.spending.alone_part or 1) < 1:
            return None
        too_wide = (len(task.columns) + 1) * task.min_rows_per_weight > self.sums.rows
        if trains and task.parties and mode == "kernel" and (too_wide or not self.quote.spending.linear):
            return None
        return f"--disclose {mode}" + " with --kernel rbf" * (trains and self.quote.spending.linear and too_wide)

    def _check_cost(self, summary: Summary) -> float:
        """What it may cost to hold reused figures against this job's rows."""
        assert self.task.rho is not None
        return _CHECK_PART * min(self.task.rho, self.quote.spending.model(self.sums.rows, len(summary.classes)))

    async def _charge(self, charge: Charge) -> None:
        await self.sums.tell(charge)
        self.spent += charge.rho

    async def _moved(self, figures: Figures) -> list[str]:
        """Spend a little to see that stored figures still fit. If not, discard them and return a notice."""
        summary, _ = self._for_job(figures)
        numbers = {at: column for at, column in enumerate(summary.encoding.columns) if column.kind == "number"}
        numbers |= {LABEL: summary.target} if summary.target else {}
        if not numbers:
            return []
        rho = self._check_cost(summary)
        await self._charge(Charge(rho=rho, purpose="encoding"))
        if not (moved := await moved_columns(self.sums, numbers, rho)):
            return []
        figures.discard()
        names = listed(list(map(quoted, moved)), 10)
        return [f"The cells of {names} have moved since an earlier job, so part of this one paid for a new encoding."]

    async def _buy_label(self, rho: float, most: float) -> tuple[dict[str, int], NumberColumn | None, float]:
        """Return the classes or the label's scale. `rho` is the figures' full cost; also return what it is now."""
        sums, study, options = self.sums, self.study, self.task.options
        parts, groups, declared = (
            FigureParts.of(study, self.task.columns),
            list(study.label_groups),
            study.known_classes,
        )
        if options.regresses:
            await self._charge(Charge(rho=rho * parts.classes, purpose="encoding"))
            return {}, await find_target(sums, study, rho * parts.classes), rho
        if not options.classifies:
            return {}, None, rho
        known = list(declared) or ([*groups, REST] if len(groups) == 1 else groups)
        # The classes come first and are charged apart, since a job may end there.
        await self._charge(Charge(rho=rho * parts.classes, purpose="classes"))
        classes, noise = await find_classes(sums, rho * parts.classes, known, declared=bool(declared))
        unnamed = sums.rows - sum(classes.values())
        if not declared and (len(classes) < 2 or unnamed > max(sums.rows / 20, 3 * noise * math.sqrt(len(classes)))):
            await self._charge(Charge(rho=most * _SECOND_NAMING, purpose="classes"))
            classes, noise = await find_classes(sums, most * _SECOND_NAMING, [*known, *classes])
            rho *= 1 - _SECOND_NAMING  # The encoding and the model give up the same fraction for it.
        if len(classes) < 2:
            found = f"only the class {quoted(next(iter(classes)))} has" if classes else "no class has"
            raise BadInput(
                f"{found} enough rows at one party to be named under noise, and a classifier needs two.",
                f"If the label {quoted(study.label or '')} is a quantity, use --type epsilon-svr. Otherwise use a "
                'larger --dp-epsilon, or list its classes in a dictionary for "ppsvm study amend".',
            )
        return classes, None, rho

    async def _buy_figures(self, rho: float, most: float) -> Figures:
        sums, study, columns = self.sums, self.study, self.task.columns
        parts, (classes, target, rho) = FigureParts.of(study, columns), await self._buy_label(rho, most)
        self.check_size(len(classes), None)
        await self._charge(Charge(rho=rho * (parts.columns + parts.population), purpose="encoding"))
        entries = entries_of(study, columns)
        encoded = await encode_columns(sums, columns, entries, rho * parts.columns, self.task.min_rows)
        encoding = Encoding(rows=sums.rows, scale="standard", columns=tuple(encoded), clip=CLIP)
        summary = summary_of(encoding, classes, target)
        self.check_size(len(classes), encoding)
        await sums.tell(Encode(summary=summary))
        clustered = is_clustered(sums.rows, horizontal=sums.noise.horizontal, linear=self.quote.spending.linear)
        population = await find_population(sums, summary.encoding, rho * parts.population, clustered=clustered)
        figures = Figures.of(self.membership.folder, self.job_id, study, rho, summary, population, clustered, columns)
        await asyncio.to_thread(figures.save)
        return figures
