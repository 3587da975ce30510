"""A private job, from encoded cells to model: train, and say how good the result is."""

from typing import Any

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.encoding import Summary
from ppsvm_common.study.model_file import Privacy
from ppsvm_common.sums.queries import Folds
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.private.descent import STEPS
from ppsvm_coordinator.private.judging.regression import judge_regression
from ppsvm_coordinator.private.judging.scores import Scorer
from ppsvm_coordinator.private.outskirts import with_outskirts
from ppsvm_coordinator.private.purchase import PaidJob, Prepared
from ppsvm_coordinator.private.search import Search, Trained
from ppsvm_coordinator.private.verdict import Verdict, limits_without_classes, regression_doubts

_SCORE_PART, _ERRORS_PART, _OUTSKIRTS_PART = 0.03, 0.12, 0.25  # Of the model's cost.


class PrivateJob(PaidJob):
    async def run(self) -> tuple[Summary, TrainingResult]:
        prepared = await self.prepare()
        trained, judged = await (self._classify if self.task.options.classifies else self._fit)(prepared)
        trained.search.notices.extend(prepared.notices)
        privacy = Privacy(
            epsilon=epsilon_of(self.spent, self.quote.delta),
            delta=self.quote.delta,
            rho=self.spent,
            figures_rho=max(0.0, self.spent - prepared.rho),
            **judged,
        )
        predictor = trained.descent.features.predictor(trained.weights[:, 0], prepared.summary.target)
        return prepared.summary, TrainingResult(predictor, trained.search, STEPS, privacy=privacy)

    async def _classify(self, prepared: Prepared) -> tuple[Trained, dict[str, Any]]:
        """Also return the fields of `Privacy` that say how good the model is."""
        figures, summary, population, rho, _ = prepared
        trained = await self._train(Search(self.sums, summary, population), rho * (1 - _SCORE_PART))
        verdict = await Verdict.of(summary, trained, rho * _SCORE_PART)
        if verdict.has_new_classes:
            figures.discard()
        trained.search.notices[:0] = [
            *verdict.limits(trained.descent.features, self.quote.spending.signal(self.sums.rows, rho)),
            *verdict.omissions(self.study.label_groups),
        ]
        return trained, {
            name: getattr(verdict, name) for name in ("estimates", "accuracy", "baseline", "accuracy_noise")
        }

    async def _fit(self, prepared: Prepared) -> tuple[Trained, dict[str, Any]]:
        """The same for a regression or a detector."""
        (_, summary, population, rho, _), options, notices = prepared, self.task.options, []
        if options.kernel == "rbf":
            population = await with_outskirts(self.sums, summary.encoding, population, rho * _OUTSKIRTS_PART)
            rho *= 1 - _OUTSKIRTS_PART
        search = Search(self.sums, summary, population)
        if summary.target:
            trained = await self._train(search, rho * (1 - _ERRORS_PART))
            scorer = Scorer.of(trained.descent, trained.weights, Folds(), trained.self_pulls)
            estimates = (await judge_regression(scorer, rho * _ERRORS_PART, summary.target, by_site=False)).estimates
            judged = trained.search.validation.estimates if trained.search.validation else estimates
            notices = regression_doubts(summary, trained.search.options.C, judged)
        else:
            trained, outside = await search.detect(options, rho)
            estimates = {"outside": outside}
        signal = self.quote.spending.signal(summary.rows, prepared.rho)
        trained.search.notices[:0] = notices + limits_without_classes(summary, trained.descent, signal)
        return trained, {"estimates": estimates}

    async def _train(self, search: Search, rho: float) -> Trained:
        if (selection := self.task.selection) is None:
            return await search.train(self.task.options, rho)
        for_sites = self.quote.spending.for_sites(self.sums.rows, len(search.summary.classes), rho)
        return await search.select(self.task.options, selection, rho, for_sites)
