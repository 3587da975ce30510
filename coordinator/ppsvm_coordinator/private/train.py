"""A private job, from encoded cells to model: train, and say how good the result is."""

from typing import Any

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.encoding import NumberColumn, Summary
from ppsvm_common.study.model_file import Privacy
from ppsvm_common.sums.costs import STEPS
from ppsvm_common.sums.queries import Folds
from ppsvm_common.svm.estimates import Estimates
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.private.judging.regression import judge_regression
from ppsvm_coordinator.private.judging.scores import Scorer
from ppsvm_coordinator.private.outskirts import with_far_groups, with_tails
from ppsvm_coordinator.private.population import Population
from ppsvm_coordinator.private.purchase import PaidJob, Prepared
from ppsvm_coordinator.private.search import Search, Trained
from ppsvm_coordinator.private.verdict import Verdict, limits_without_classes, regression_doubts

# Parts of the model's cost.
_SCORE_PART, _ERRORS_PART, _LINEAR_ERRORS_PART = 0.03, 0.2, 0.45
_TAILS_PART, _FAR_PART = 0.1, 0.25


class PrivateJob(PaidJob):
    async def run(self) -> tuple[Summary, TrainingResult]:
        prepared = await self.prepare()
        if self.task.options.classifies:
            summary, (trained, judged) = prepared.summary, await self._classify(prepared)
        else:
            rho = prepared.rho * _TAILS_PART
            summary, population = await with_tails(self.sums, prepared.summary, prepared.population, rho)
            trained, judged = await self._fit(summary, population, prepared.rho - rho)
        trained.search.notices.extend(prepared.notices)
        privacy = Privacy(
            epsilon=epsilon_of(self.spent, self.quote.delta),
            delta=self.quote.delta,
            rho=self.spent,
            figures_rho=max(0.0, self.spent - prepared.rho),
            **judged,
        )
        predictor = trained.descent.features.predictor(trained.weights[:, 0], summary.target)
        return summary, TrainingResult(predictor, trained.search, STEPS, privacy=privacy)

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

    async def _fit(self, summary: Summary, population: Population, rho: float) -> tuple[Trained, dict[str, Any]]:
        """The same for a regression or a detector."""
        options, notices, signal = self.task.options, [], self.quote.spending.signal(summary.rows, rho)
        if options.kernel == "rbf":
            population = await with_far_groups(self.sums, summary.encoding, population, rho * _FAR_PART)
            rho *= 1 - _FAR_PART
        search = Search(self.sums, summary, population)
        if summary.target:
            trained, estimates = await self._regress(search, summary.target, rho)
            notices = regression_doubts(summary, trained.search.options.C, estimates)
        else:
            trained, outside = await search.detect(options, rho)
            estimates = {"outside": outside}
        trained.search.notices[:0] = notices + limits_without_classes(summary, trained.descent, signal)
        return trained, {"estimates": estimates}

    async def _regress(self, search: Search, target: NumberColumn, rho: float) -> tuple[Trained, Estimates]:
        """Errors take more of the cost than classes do. Held-out rows get it, unless they judge a grid."""
        judging = rho * (_LINEAR_ERRORS_PART if self.quote.spending.linear else _ERRORS_PART)
        tunes = bool(self.task.selection and self.task.selection.candidates > 1)
        trained = await self._train(search, rho - judging, 0 if tunes else judging)
        if (validation := trained.search.validation) is None or tunes:
            scorer = Scorer.of(trained.descent, trained.weights, Folds(), trained.self_pulls)
            validation = await judge_regression(scorer, judging, target, by_site=False)
        return trained, validation.estimates

    async def _train(self, search: Search, rho: float, judging: float = 0.0) -> Trained:
        """`judging` is a further cost, which only validation uses."""
        if (selection := self.task.selection) is None:
            return await search.train(self.task.options, rho)
        for_sites = self.quote.spending.for_sites(self.sums.rows, len(search.summary.classes), rho)
        return await search.select(self.task.options, selection, rho + judging, for_sites + judging)
