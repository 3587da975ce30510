"""A private job, from encoded cells to model: train, and say how good the result is."""

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.encoding import Summary
from ppsvm_common.study.model_file import Privacy
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.private.descent import STEPS
from ppsvm_coordinator.private.purchase import PaidJob
from ppsvm_coordinator.private.search import Search
from ppsvm_coordinator.private.verdict import Verdict

_SCORE_PART = 0.03  # Of the model's cost.


class PrivateJob(PaidJob):
    async def run(self) -> tuple[Summary, TrainingResult]:
        figures, summary, population, rho, notices = await self.prepare()
        task, rows, spending = self.task, self.sums.rows, self.quote.spending
        search, training = Search(self.sums, summary, population), rho * (1 - _SCORE_PART)
        if task.selection:
            trained = await search.select(
                task.options, task.selection, training, spending.for_sites(rows, len(summary.classes), training)
            )
        else:
            trained = await search.train(task.options, training)
        verdict = await Verdict.of(summary, trained, rho * _SCORE_PART)
        if verdict.has_new_classes:
            figures.discard()
        trained.search.notices[:0] = [
            *verdict.limits(trained.descent.features, spending.signal(rows, rho)),
            *verdict.omissions(self.study.label_groups),
            *notices,
        ]
        privacy = Privacy(
            epsilon=epsilon_of(self.spent, self.quote.delta),
            delta=self.quote.delta,
            rho=self.spent,
            figures_rho=max(0.0, self.spent - rho),
            estimates=verdict.estimates,
            accuracy=verdict.accuracy,
            baseline=verdict.baseline,
            accuracy_noise=verdict.accuracy_noise,
        )
        predictor = trained.descent.features.predictor(trained.weights[:, 0])
        return summary, TrainingResult(predictor, trained.search, STEPS, privacy=privacy)
