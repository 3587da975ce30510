"""A private job, from raw cells to classifier: buy or reuse the figures, train, and say how good the model is."""

import asyncio
import math
from dataclasses import dataclass

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.data.labels import REST
from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import Training
from ppsvm_common.study.model_file import Privacy
from ppsvm_common.sums.queries import Charge, Encode
from ppsvm_common.svm.folds import check_fold_count
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.private.descent import STEPS
from ppsvm_coordinator.private.encode import (
    CLIP,
    FigureParts,
    count_cohort,
    encode_columns,
    entries_of,
    find_classes,
    moved_columns,
)
from ppsvm_coordinator.private.figures import Figures, summary_of
from ppsvm_coordinator.private.population import find_population
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.private.scores import scored_rows
from ppsvm_coordinator.private.search import Search, folds_of
from ppsvm_coordinator.private.sums import Sums
from ppsvm_coordinator.private.verdict import Verdict

_COUNT_RHO, _COUNT_PART = 0.002, 0.03  # A cohort's first count, and of the job's most, what a second may cost.
_FEW_ROWS = 5000  # A study of no more could not afford to buy its figures twice.
_SECOND_NAMING = 0.25  # Of the job's most, where the first leaves many rows without a class.
_CHECK_PART, _SCORE_PART = 0.03, 0.03  # Of the model's cost.


@dataclass
class PrivateJob:
    sums: Sums
    membership: Membership
    job_id: str
    task: Training
    quote: Quote
    spent: float = 0.0

    async def run(self) -> tuple[Summary, TrainingResult]:
        assert self.task.rho is not None
        if self.membership.study.has_cohort:
            await self._count_cohort(self.task.rho)
        task, rows = self.task, self.sums.rows
        assert task.rho is not None
        rho = min(self.quote.spending.encoding(rows), self.quote.spending.most_encoding(task.rho))
        reused = next((figures for figures in self.quote.stored if figures.serves(rows, rho)), None)
        self._check_sizes(min(reused.bought.rho, task.rho) if reused else rho)
        notices = await self._moved(reused) if reused else []
        reused, checking = None if notices else reused, self.spent
        figures = reused or await self._buy_figures(rho, task.rho)
        summary, population = figures.for_job(task.columns, rows, task.scale)
        summary = summary.with_positive(self.membership.study.positive)
        task.options.class_weights(summary.classes, summary.class_counts)  # A wrong name then costs nothing more.
        await self.sums.tell(Encode(summary=summary))

        rho = min(self.quote.spending.model(rows, len(summary.classes)) - checking, task.rho - self.spent)
        await self._charge(Charge(rho=rho, purpose="model"))
        search, training = Search(self.sums, summary, population), rho * (1 - _SCORE_PART)
        if task.selection:
            trained = await search.select(task.options, task.selection, training)
        else:
            trained = await search.train(task.options, training)
        verdict = await Verdict.of(summary, trained, rho * _SCORE_PART)
        if verdict.has_new_classes:
            figures.path.unlink(missing_ok=True)
        trained.search.notices[:0] = [
            *verdict.weakness(weighted=bool(task.options.class_weight)),
            *verdict.limits(trained.descent.features, self.quote.spending.signal(rows, rho)),
            *verdict.omissions(self.membership.study.label_groups),
            *notices,
        ]
        privacy = Privacy(
            epsilon=epsilon_of(self.spent, self.quote.delta),
            delta=self.quote.delta,
            rho=self.spent,
            accuracy=verdict.accuracy,
            baseline=verdict.baseline,
            accuracy_noise=verdict.accuracy_noise,
        )
        predictor = trained.descent.features.predictor(trained.weights[:, 0])
        return summary, TrainingResult(predictor, trained.search, STEPS, privacy=privacy)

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
        self.quote.spending.check_size(rows, len(self.task.columns), rho, self.quote.delta, charged=self.spent > 0)
        if selection is None:
            return
        check_fold_count(selection, rows)
        if selection.holdout:
            held = scored_rows(rows, folds_of(selection))
            if min(held, rows - held) < self.task.min_rows:
                cause = f"--holdout {selection.holdout:g} would leave fewer than {self.task.min_rows} rows on one side."
                raise BadInput(cause, "Choose a fraction nearer 0.5, or use --folds.")

    async def _charge(self, charge: Charge) -> None:
        await self.sums.tell(charge)
        self.spent += charge.rho

    async def _moved(self, figures: Figures) -> list[str]:
        """Spend a little to see that stored figures still fit. If not, discard them and return a notice."""
        task, rows = self.task, self.sums.rows
        summary, _ = figures.for_job(task.columns, rows, task.scale)
        if not any(column.kind == "number" for column in task.columns):
            return []
        assert task.rho is not None
        rho = _CHECK_PART * min(task.rho, self.quote.spending.model(rows, len(summary.classes)))
        await self._charge(Charge(rho=rho, purpose="encoding"))
        if not (moved := await moved_columns(self.sums, summary.encoding, rho)):
            return []
        figures.path.unlink(missing_ok=True)
        names = listed(list(map(quoted, moved)), 10)
        return [f"The cells of {names} have moved since an earlier job, so part of this one paid for a new encoding."]

    async def _buy_figures(self, rho: float, most: float) -> Figures:
        sums, study, columns = self.sums, self.membership.study, self.task.columns
        parts, groups, declared = FigureParts.of(study, columns), list(study.label_groups), study.known_classes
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
                "Check --label. List the classes in the study's dictionary, or use a larger --dp-epsilon. A quantity "
                "needs --type epsilon-svr and --disclose kernel, to which every party must consent.",
            )

        await self._charge(Charge(rho=rho * (parts.columns + parts.population), purpose="encoding"))
        entries = entries_of(study, columns)
        encoded = await encode_columns(sums, columns, entries, rho * parts.columns, self.task.min_rows)
        summary = summary_of(Encoding(rows=sums.rows, scale="standard", columns=tuple(encoded), clip=CLIP), classes)
        await sums.tell(Encode(summary=summary))
        # On shares, k-means sends twice the bytes of all the rest of a linear job.
        clustered = sums.noise.horizontal or not self.quote.spending.linear or sums.rows <= _FEW_ROWS
        population = await find_population(sums, summary.encoding, rho * parts.population, clustered=clustered)
        figures = Figures.of(self.membership.folder, self.job_id, study, rho, summary, population, clustered, columns)
        await asyncio.to_thread(figures.save)
        return figures
