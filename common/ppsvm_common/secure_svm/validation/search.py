"""Validation, tuning and probabilities on shares, as one program that the coordinator and every party run.

Inputs: as for training; and each party, the folds of the rows whose labels it holds.
Every role learns totals over all held-out rows, and over each site's, as `Disclosure` lists them. No role learns a
fold's model, a row's score, the fold of another's row or, unless it is a site, a fold's own total.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.errors import NotConverged, Unsupported
from ppsvm_common.mpc import Engine, Fixed
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.admm import SharedSolution, Solver
from ppsvm_common.secure_svm.inputs import SecureJob, SharedFeatures
from ppsvm_common.secure_svm.labels import SharedLabels
from ppsvm_common.secure_svm.precision import RELAXATION, Costs
from ppsvm_common.secure_svm.validation.bins import Histogram, shifted_bins
from ppsvm_common.secure_svm.validation.confusion import confusion, open_accuracy
from ppsvm_common.secure_svm.validation.figures import OpenedTotals
from ppsvm_common.secure_svm.validation.held_out import SharedFolds
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import ScoreBins, Validation
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.selection import Selection

FeaturesFor = Callable[[SecureJob, SvmOptions], Awaitable[SharedFeatures]]


async def search(
    job: SecureJob, folds: Indices | None, selection: Selection, options: SvmOptions, features_for: FeaturesFor
) -> tuple[Solver, SharedLabels, SearchResult]:
    """Return the best candidate's solver, the labels of all rows, and the evidence for that candidate.

    The validation's sites are named by their places in the study, from "0". Only the coordinator's is complete.
    """
    held_out = await SharedFolds.share(job, folds, selection)
    ranking = Ranking(selection, options, job.summary)
    for path in ranking.paths:
        # One gamma's candidates have the same features and Gram matrix, and each starts from the last.
        tried = 0
        try:
            solver = Solver(await features_for(job, path[0]), leaves_out=True)
            batches = [await held_out.left_out(batch) for batch in held_out.batches]
            solutions: list[SharedSolution] = []
            for candidate in path:
                costs = Costs.of(job.summary, selection.for_fold(candidate))
                solutions = [
                    await solver.solve(SharedLabels(held_out.labels.classes, left_out), costs, options.tol, start)
                    for left_out, start in itertools.zip_longest(batches, solutions)
                ]
                scores = await held_out.scores(solver.features.matrix, solutions)
                histogram = await Histogram.count(held_out, scores) if ranking.metric == "auc" else None
                score = await (histogram.open_auc() if histogram else _open_hits(held_out, scores, ranking.metric))
                if ranking.add(candidate, score):
                    best = solver, scores, histogram, score
                tried += 1
        except (NotConverged, Unsupported) as error:
            ranking.skip(path[tried:], error)
    ranking.check()

    solver, scores, histogram, auc = best
    if histogram is None:
        histogram = await Histogram.count(held_out, scores)
        auc = await histogram.open_auc()
    judged = await _judge(job, histogram, scores, auc, selection, options)
    return solver, held_out.labels, ranking.search_result(*judged)


async def _judge(
    job: SecureJob, histogram: Histogram, scores: Fixed, auc: float, selection: Selection, options: SvmOptions
) -> tuple[Validation, Platt | None, float | None]:
    """Also return the sigmoids and the threshold, if the job asks for those."""
    bins, decides = await histogram.open_bins(job.min_rows), selection.sets_threshold(options)
    threshold = histogram.threshold(bins[0], selection) if selection.has_target else 0.0
    bins = tuple(shifted_bins(each, threshold) for each in bins)
    platt = await _calibrate(job.engine, bins) if selection.probability else None
    shifted = scores - RELAXATION * threshold if threshold else scores
    counts = await confusion(histogram.held_out, shifted, None if decides else platt)
    pooled = OpenedTotals(await counts.sum(axis=0)[0].open(Disclosure.CONFUSION), auc, bins)
    by_site = await OpenedTotals.by_site(histogram, counts, threshold, job.min_rows)

    def with_intervals() -> Validation:
        sites = {str(site): own.validation(selection.splits, platt, curves=False) for site, own in by_site.items()}
        return pooled.validation(selection.splits, platt).model_copy(update={"sites": sites})

    validation = Validation.of(pooled.confusion.astype(np.int64), selection.splits, auc, bins)
    if job.engine.is_coordinator:
        validation = await asyncio.to_thread(with_intervals)
    return validation, platt, threshold if decides else None


async def _open_hits(held_out: SharedFolds, scores: Fixed, metric: str) -> float:
    return await open_accuracy(held_out, await confusion(held_out, scores), balanced=metric != "accuracy")


async def _calibrate(engine: Engine, outputs: tuple[ScoreBins, ...]) -> Platt:
    """Fit sigmoids to the opened bins. One role fits, since an optimiser's last digits differ between machines."""

    lines = np.zeros((len(outputs), 2))
    if engine.is_coordinator:
        platt = await asyncio.to_thread(Platt.fitted_to, outputs)
        lines = np.column_stack([platt.slopes, platt.offsets])
    return Platt.of((await engine.role.announce(lines, "sigmoids")).tolist())
