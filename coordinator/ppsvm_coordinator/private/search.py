"""Train one model or, within the same cost, validate candidates and train the best."""

import asyncio
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.sums.bounds import MAX_WIDTH
from ppsvm_common.sums.queries import Folds
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import ScoreBins, Validation
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.private.descent import STEPS, Descent, within_range
from ppsvm_coordinator.private.feature_map import FeatureMap
from ppsvm_coordinator.private.population import Population
from ppsvm_coordinator.private.scores import confusion, score_bins, scored_rows
from ppsvm_coordinator.private.sums import Sums

# Parts of the cost. The gradients get the rest.
_PREPARING, _BINS, _CONFUSION, _RANKING = 0.06, 0.08, 0.04, 0.08
_REFIT = 0.55  # Of the gradients' part, where the best candidate is trained again on all rows.
_LATER_STEPS = 9  # For each C of a path but the first, which starts where the last ended.
# The most features of all rows together. On shares every role keeps 16 bytes for each, and otherwise one party 4.
_MOST_CELLS = {True: 1 << 29, False: 1 << 27}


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
        found = await descent.run(self._zeros(descent, 1), Folds(), self._costs(options), rho * (1 - _PREPARING))
        return Trained(descent, *found, SearchResult(options))

    async def select(self, options: SvmOptions, selection: Selection, rho: float) -> Trained:
        """The folds' models train side by side. With one candidate their mean is published, and its noise averages."""
        ranking, folds = Ranking(selection, options, self.summary.encoding), folds_of(selection)
        paths, is_ranked = ranking.paths, selection.candidates > 1
        gradients = rho * (1 - _PREPARING - _BINS * (1 + selection.probability) - _CONFUSION - _RANKING * is_ranked)
        refit = gradients * _REFIT * (is_ranked or bool(folds.holdout))
        steps = [STEPS] if len(paths[0]) == 1 else [2 * _LATER_STEPS] + [_LATER_STEPS] * (len(paths[0]) - 1)
        path_rho = (gradients - refit) / len(paths)
        for path in paths:
            descent = await self._prepare(path[0], rho * _PREPARING / len(paths))
            weights = self._zeros(descent, folds.models)
            for candidate, count in zip(path, steps, strict=True):
                weights, pulls = await descent.run(
                    weights, folds, self._costs(candidate), path_rho * count / sum(steps), count, averaged=not refit
                )
                if is_ranked:
                    score = await _score(
                        descent, weights, folds, ranking.metric, rho * _RANKING / len(paths) / len(path)
                    )
                if not is_ranked or ranking.add(candidate, score):
                    best = descent, weights, candidate

        if best[0] is not descent:
            await self.sums.tell(best[0].features.query)
        descent, weights, candidate = best
        noisy = await score_bins(descent, weights, folds, rho * _BINS)
        fitted = noisy.platt(at_zero := self._log_odds_at_zero(candidate))
        bins, platt = noisy.smoothed(fitted), fitted if selection.probability else None
        counts, _ = await confusion(descent, as_predicting(descent, weights, platt), folds, rho * _CONFUSION)
        validation = Validation.of(counts, selection.splits, _mean_auc(bins), bins)
        validation = validation.model_copy(update={"rows": scored_rows(self.sums.rows, folds)})
        if not is_ranked:
            ranking.add(candidate, validation.figures()[ranking.metric.replace("-", "_")])
        weights = weights.mean(axis=1, keepdims=True)
        if refit:
            # A candidate had only a small part of the cost, so its weights would bring mostly noise.
            weights, pulls = await descent.run(weights * (not is_ranked), Folds(), self._costs(candidate), refit)
        if platt:  # The published model has less noise than the folds' models, and so deserves a steeper sigmoid.
            platt = (await score_bins(descent, weights, Folds(), rho * _BINS, pulls)).platt(at_zero)
        return Trained(descent, weights, pulls, ranking.search_result(validation, platt))

    async def _prepare(self, options: SvmOptions, rho: float) -> Descent:
        width = min(MAX_WIDTH, _MOST_CELLS[self.sums.noise.horizontal] // self.sums.rows)
        features = await asyncio.to_thread(
            FeatureMap.make, self.summary, self.population, self.summary.kernel(options), width
        )
        return await Descent.prepare(self.sums, features, rho)

    def _zeros(self, descent: Descent, models: int) -> Floats:
        classes = len(self.summary.classes)
        return np.zeros((len(descent.features.norms), models, classes if classes > 2 else 1))

    def _log_odds_at_zero(self, options: SvmOptions) -> float:
        """With two classes, the boundary lies where their weighted chances are even."""
        negative, positive = self._costs(options)[:2]
        return float(np.log(negative / positive))

    def _costs(self, options: SvmOptions) -> Floats:
        return np.multiply(options.C, options.class_weights(self.summary.classes, self.summary.class_counts))


def folds_of(selection: Selection) -> Folds:
    return Folds(models=selection.splits, holdout=selection.holdout or 0)


def as_predicting(descent: Descent, weights: Floats, platt: Platt | None) -> Floats:
    """Return weights whose highest score is the predicted class: with `platt`, the most probable one."""
    if platt is None:
        return weights
    odds: Floats = weights * platt.slopes
    odds[-1] += np.divide(platt.offsets, descent.features.constant)
    return within_range(odds)


async def _score(descent: Descent, weights: Floats, folds: Folds, metric: str, rho: float) -> float:
    if metric == "auc":
        noisy = await score_bins(descent, weights, folds, rho)
        return _mean_auc(noisy.smoothed(noisy.platt()))
    counts, _ = await confusion(descent, weights, folds, rho)
    return Validation.of(counts, folds.models).figures()[metric.replace("-", "_")]


def _mean_auc(bins: tuple[ScoreBins, ...]) -> float:
    return float(np.mean([output.auc() for output in bins]))
