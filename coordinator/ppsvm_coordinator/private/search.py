"""Train one model or, within the same cost, validate candidates and train the best."""

import asyncio
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.features.width import private_width
from ppsvm_common.sums.costs import LATER_STEPS, STEPS
from ppsvm_common.sums.queries import Folds
from ppsvm_common.svm.metrics import Estimate, Validation
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.private.descent import Descent
from ppsvm_coordinator.private.detector import train_detector
from ppsvm_coordinator.private.feature_map import FeatureMap
from ppsvm_coordinator.private.judging.decision import TrainedFolds, as_trained
from ppsvm_coordinator.private.judging.regression import judge_regression, rough_rmse
from ppsvm_coordinator.private.judging.scores import Scorer, whole_confusion
from ppsvm_coordinator.private.population import Population
from ppsvm_coordinator.private.sums import Sums

# Parts of the cost. The gradients get the rest.
_PREPARING, _JUDGING, _RANKING = 0.06, 0.18, 0.08
_REFIT = 0.55  # Of the gradients' part, where the best candidate is trained again on all rows.
_NEARLY = 10  # Noise flatters a C that is within this factor of the most that it allows.
_TIE = 1e-9  # Orders candidates that share an RMSE.


@dataclass(frozen=True)
class Trained:
    descent: Descent  # Its features are those that the parties hold.
    weights: Floats  # (features, 1, outputs)
    self_pulls: Floats  # As `Descent.run` returns them.
    search: SearchResult


@dataclass(frozen=True)
class Search:
    sums: Sums
    summary: Summary
    population: Population

    async def train(self, options: SvmOptions, rho: float) -> Trained:
        descent = await self._prepare(options, rho * _PREPARING)
        found = await self._run(descent, self._zeros(descent, 1), Folds(), options, rho * (1 - _PREPARING))
        result = SearchResult(options)
        if self.summary.classes:
            result.notices.extend(descent.cost_notices(options.C, found[0], rho * (1 - _PREPARING)))
        return Trained(descent, *found, result)

    async def detect(self, options: SvmOptions, rho: float) -> tuple[Trained, Estimate]:
        """Train a one-class model. Also returns the fraction of the rows that are outside."""
        descent = await self._prepare(options, rho * _PREPARING)
        weights, outside = await train_detector(descent, options.nu, rho * (1 - _PREPARING))
        return Trained(descent, weights, np.zeros(1), SearchResult(options)), outside

    async def select(self, options: SvmOptions, selection: Selection, rho: float, for_sites: float = 0.0) -> Trained:
        """The folds' models train side by side. With one candidate their mean is published, and its noise averages.

        Of the cost, `for_sites` is set aside for the results by site.
        """
        rho -= for_sites
        ranking, folds = Ranking(selection, options, self.summary, noisy=True), folds_of(selection)
        paths, is_ranked = ranking.paths, selection.candidates > 1
        gradients = rho * (1 - _PREPARING - _JUDGING - _RANKING * is_ranked)
        refit = gradients * _REFIT * (is_ranked or bool(folds.holdout))
        steps = [STEPS] if len(paths[0]) == 1 else [2 * LATER_STEPS] + [LATER_STEPS] * (len(paths[0]) - 1)
        path_rho = (gradients - refit) / len(paths)
        for path in paths:
            descent = await self._prepare(path[0], rho * _PREPARING / len(paths))
            weights = self._zeros(descent, folds.models)
            alike = self._alike(descent, path, folds, path_rho / sum(steps), refit)
            for candidate, count in zip(path, steps, strict=True):
                weights, pulls = await self._run(
                    descent,
                    weights,
                    folds,
                    as_trained(candidate, selection, self.summary),
                    path_rho * count / sum(steps),
                    count,
                    averaged=not (refit or selection.leave_site_out),
                )
                if not is_ranked:
                    best = descent, weights, candidate
                elif candidate not in alike or candidate is path[-1]:
                    scored = alike if candidate in alike else [candidate]
                    part = _RANKING * len(scored) / selection.candidates
                    score = await self._score(Scorer.of(descent, weights, folds), ranking.metric, rho * part)
                    for place, each in enumerate(scored):
                        if ranking.add(each, score * (1 + _TIE * place)):
                            best = descent, weights, each

        if best[0] is not descent:
            await self.sums.tell(best[0].features.query)
        descent, weights, candidate = best
        # A model that lacks a large site has seen few rows, and counts for that much less.
        sites = np.array(list(self.sums.sites.values()))
        seen = sites.sum() - sites if selection.leave_site_out else None
        by_fold, weights = weights, np.average(weights, axis=1, weights=seen, keepdims=True)
        if refit:
            # A candidate had only a small part of the cost, so its weights would bring mostly noise.
            final = as_trained(candidate, selection, self.summary)
            weights, pulls = await self._run(descent, weights * (not is_ranked), Folds(), final, refit)
        if target := self.summary.target:
            held_out, platt, threshold = Scorer.of(descent, by_fold, folds), None, None
            validation = await judge_regression(held_out, rho * _JUDGING + for_sites, target)
        else:
            validation, platt, threshold = await TrainedFolds(descent, folds, by_fold, weights, pulls).decide(
                self.summary, candidate, selection, rho * _JUDGING, for_sites
            )
        if not is_ranked:
            ranking.add(candidate, validation.figures().get(ranking.metric.replace("-", "_"), 0.0))
        return Trained(descent, weights, pulls, ranking.search_result(validation, platt, threshold))

    async def _prepare(self, options: SvmOptions, rho: float) -> Descent:
        width = private_width(self.sums.rows, self.sums.noise.horizontal)
        features = await asyncio.to_thread(
            FeatureMap.make, self.summary, self.population, self.summary.kernel(options), width
        )
        counts = self.summary.class_counts or (1,)
        return await Descent.prepare(self.sums, features, rho, min(counts) * len(counts) / sum(counts))

    def _alike(
        self, descent: Descent, path: list[SvmOptions], folds: Folds, step_rho: float, refit: float
    ) -> list[SvmOptions]:
        """A regression's last candidates, if the search's noise gives them all nearly one ridge. They share a score.

        The first is to be preferred: the least C that takes all that the final model's lesser noise allows.
        """
        if not (self.summary.target and refit):
            return []
        unit = self.summary.target.deviation or 1
        alike = [each for each in path if unit * descent.most_cost(folds, step_rho, 1) <= _NEARLY * each.C]
        enough = unit * descent.most_cost(Folds(), refit, STEPS)
        return sorted(alike, key=lambda each: (enough > each.C, abs(each.C - enough)))

    async def _run(
        self,
        descent: Descent,
        start: Floats,
        folds: Folds,
        options: SvmOptions,
        rho: float,
        steps: int = STEPS,
        *,
        averaged: bool = False,
    ) -> tuple[Floats, Floats]:
        if (target := self.summary.target) is None:
            return await descent.run(start, folds, self._costs(options), rho, steps, averaged=averaged)
        unit = target.deviation or 1
        return await descent.regress(
            start, folds, options.C / unit, options.epsilon / unit, rho, steps, averaged=averaged
        )

    async def _score(self, scorer: Scorer, metric: str, rho: float) -> float:
        if target := self.summary.target:
            return await rough_rmse(scorer, rho, target)
        if metric == "auc":
            (noisy,) = await scorer.histograms(rho)
            return float(np.mean([output.auc() for output in noisy.smoothed(noisy.platt())]))
        counts, _ = await scorer.confusion(rho)
        return Validation.of(whole_confusion(counts, scorer.rows), scorer.folds.models).figures()[
            metric.replace("-", "_")
        ]

    def _zeros(self, descent: Descent, models: int) -> Floats:
        classes = len(self.summary.classes)
        return np.zeros((len(descent.features.norms), models, classes if classes > 2 else 1))

    def _costs(self, options: SvmOptions) -> Floats:
        return np.multiply(options.C, options.class_weights(self.summary.classes, self.summary.class_counts))


def folds_of(selection: Selection) -> Folds:
    return Folds(models=selection.splits, holdout=selection.holdout or 0)
