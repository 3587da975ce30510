"""A private job, from raw cells to classifier: buy or reuse the figures, train, and say how good the model is."""

import asyncio
import math
from dataclasses import dataclass

import numpy as np

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.arrays import Indices
from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.data.labels import REST
from ppsvm_common.errors import BadInput
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import Training
from ppsvm_common.study.model_file import Privacy
from ppsvm_common.sums.queries import Charge, Encode, Folds
from ppsvm_common.svm.metrics import Validation
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.private.descent import STEPS
from ppsvm_coordinator.private.encode import CLIP, encode_columns, find_classes, moved_columns
from ppsvm_coordinator.private.figures import FOLDER, Figures, summary_of
from ppsvm_coordinator.private.population import find_population
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.private.scores import confusion, scored_rows
from ppsvm_coordinator.private.search import Search, Trained, as_predicting, folds_of
from ppsvm_coordinator.private.spending import ENCODING_PART
from ppsvm_coordinator.private.sums import Sums

_CLASSES_PART, _POPULATION_PART = 0.12, 0.43  # Of the figures' cost. The columns get the rest.
_SECOND_NAMING = 0.25  # Of the job's most, where the first leaves many rows without a class.
_CHECK_PART, _SCORE_PART = 0.03, 0.03  # Of the model's cost.
_LITTLE_SIGNAL, _LITTLE_RETAINED = 500, 0.5
_EXACT = "to which every party must consent"


@dataclass
class PrivateJob:
    sums: Sums
    membership: Membership
    job_id: str
    task: Training
    quote: Quote
    spent: float = 0.0

    async def run(self) -> tuple[Summary, TrainingResult]:
        task, rows = self.task, self.sums.rows
        assert task.rho is not None
        rho = min(self.quote.spending.encoding(rows), ENCODING_PART * task.rho)
        reused = next((figures for figures in self.quote.stored if figures.serves(rows, rho)), None)
        self._check_sizes(reused.bought.rho if reused else rho)
        notices = await self._moved(reused) if reused else []
        reused, checking = None if notices else reused, self.spent
        figures = reused or await self._buy_figures(rho, task.rho)
        summary, population = figures.for_job(task.columns, rows, task.scale)
        task.options.class_weights(summary.classes, summary.class_counts)  # A wrong name then costs nothing more.
        await self.sums.tell(Encode(summary=summary))

        rho = min(self.quote.spending.model(rows, len(summary.classes)) - checking, task.rho - self.spent)
        await self._charge(Charge(rho=rho, purpose="model"))
        search, training = Search(self.sums, summary, population), rho * (1 - _SCORE_PART)
        if task.selection:
            trained = await search.select(task.options, task.selection, training)
        else:
            trained = await search.train(task.options, training)
        predicting = as_predicting(trained.descent, trained.weights, trained.search.platt)
        counts, noise = await confusion(trained.descent, predicting, Folds(), rho * _SCORE_PART)
        privacy = Privacy(
            epsilon=epsilon_of(self.spent, self.quote.delta),
            delta=self.quote.delta,
            rho=self.spent,
            accuracy=counts.trace() / rows,
            baseline=counts.sum(axis=1).max() / rows,
            accuracy_noise=noise * math.sqrt(len(counts)) / rows,
        )
        notices += _unnamed_columns(summary)
        notices += self._weakness(summary, counts, privacy) + self._limits(summary, trained, rho)
        notices += self._left_out(summary, counts, noise, reused) + self._thin_groups(counts, summary, noise)
        trained.search.notices.extend(notices)
        predictor = trained.descent.features.predictor(trained.weights[:, 0])
        return summary, TrainingResult(predictor, trained.search, STEPS, privacy=privacy)

    def _check_sizes(self, rho: float) -> None:
        rows, selection = self.sums.rows, self.task.selection
        self.quote.spending.check_size(rows, len(self.task.columns), rho)
        if selection and selection.splits > rows:
            raise BadInput(f"--folds {selection.splits} is more than the {rows:,} rows.", "Use fewer folds.")
        if selection and selection.holdout:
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
        sums, groups = self.sums, list(self.membership.study.label_groups)
        known = [*groups, REST] if len(groups) == 1 else groups
        # The classes come first and are charged apart, since a job may end there.
        await self._charge(Charge(rho=rho * _CLASSES_PART, purpose="classes"))
        classes, noise = await find_classes(sums, rho * _CLASSES_PART, known)
        unnamed = sums.rows - sum(classes.values())
        if len(classes) < 2 or unnamed > max(sums.rows / 20, 3 * noise * math.sqrt(len(classes))):
            await self._charge(Charge(rho=most * _SECOND_NAMING, purpose="classes"))
            classes, noise = await find_classes(sums, most * _SECOND_NAMING, [*known, *classes])
        if len(classes) < 2:
            found = f"only the class {quoted(next(iter(classes)))} has" if classes else "no class has"
            raise BadInput(
                f"{found} enough rows at one party to be named under noise, and a classifier needs two.",
                "Check --label. Name the classes with --group in the study, or use a larger --dp-epsilon. A quantity "
                f"needs --type epsilon-svr and --disclose kernel, {_EXACT}.",
            )

        await self._charge(Charge(rho=rho * (1 - _CLASSES_PART), purpose="encoding"))
        columns_rho = rho * (1 - _CLASSES_PART - _POPULATION_PART)
        columns = await encode_columns(sums, self.task.columns, columns_rho, self.task.min_rows)
        summary = summary_of(Encoding(rows=sums.rows, scale="standard", columns=tuple(columns), clip=CLIP), classes)
        await sums.tell(Encode(summary=summary))
        population = await find_population(sums, summary.encoding, rho * _POPULATION_PART)
        figures = Figures.of(self.membership.folder, self.job_id, self.membership.study, rho, summary, population)
        await asyncio.to_thread(figures.save)
        return figures

    def _weakness(self, summary: Summary, counts: Indices, privacy: Privacy) -> list[str]:
        """Say so if the model is not clearly better than a guess. With class weights, each class counts alike."""
        if self.task.options.class_weight:
            score, guess = Validation.of(counts, 1).figures()["balanced_accuracy"], 1 / len(counts)
            margin = privacy.accuracy_noise * summary.rows / len(counts) / min(summary.class_counts)
            what = f"its balanced accuracy on the training rows is about {score:.0%}, and a guess has {guess:.0%}"
        else:
            score, guess, margin = privacy.accuracy, privacy.baseline, 2 * privacy.accuracy_noise
            common = quoted(summary.classes[int(counts.sum(axis=1).argmax())])
            what = f"its accuracy on the training rows is about {score:.0%}, and always saying {common} has {guess:.0%}"
        if score > guess + max(margin, (1 - guess) / 20):
            return []
        return [f"The model is weak: {what}."]

    def _limits(self, summary: Summary, trained: Trained, rho: float) -> list[str]:
        notices, features = [], trained.descent.features
        if self.quote.spending.signal(summary.rows, rho) < _LITTLE_SIGNAL * math.log2(len(summary.classes)):
            notices.append(
                "The noise limits this model, and may cost it several points of accuracy. More rows or a larger "
                "--dp-epsilon would help."
            )
        if features.retained < _LITTLE_RETAINED:
            flag = "--gamma" if features.query.kernel.name == "rbf" else "--degree"
            notices.append(
                f"The feature map limits this model: its landmarks span about {features.retained:.0%} of the kernel. "
                f"A lower {flag} or fewer columns would help. The exact kernel needs --disclose kernel, {_EXACT}."
            )
        return notices

    def _thin_groups(self, counts: Indices, summary: Summary, noise: float) -> list[str]:
        """A mistyped label would send its rows to the class of the rest unseen."""
        rows = dict(zip(summary.classes, counts.sum(axis=1), strict=True))
        thin = [name for name in self.membership.study.label_groups if rows.get(name, 0) < 5 * noise * len(rows) ** 0.5]
        return [f"Few rows or none have a label of the group {quoted(name)}. Check its spelling." for name in thin]

    def _left_out(self, summary: Summary, counts: Indices, noise: float, reused: Figures | None) -> list[str]:
        """Count the rows that have no named class. If there are newly many, the stored figures are out of date."""
        margin = max(summary.rows / 100, 5 * noise * len(counts))
        if (missing := summary.rows - int(counts.sum())) <= margin:
            return []
        notice = f"About {missing:,} rows were left out, since their classes are too rare to be named under noise."
        if reused and missing > summary.rows - np.sum(summary.class_counts) + margin:
            reused.path.unlink(missing_ok=True)
            notice = f"About {missing:,} rows were left out, since their classes are new. The next job will name them."
        return [notice]


def _unnamed_columns(summary: Summary) -> list[str]:
    names = listed([quoted(column.name) for column in summary.encoding.columns if not column.width], 10)
    return [f"The model does not use {names}: no level is common enough to be named under noise."] if names else []
