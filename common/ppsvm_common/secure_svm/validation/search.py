"""Validation, tuning and probabilities on shares, as one program that the coordinator and every party run.

Inputs: as for training; and each party, the folds of the rows whose labels it holds.
Every role learns totals over all held-out rows, as `Disclosure` lists them. No role learns a fold's model, a fold's
own total, a row's score, or the fold of another's row.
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
from ppsvm_common.secure_svm.precision import Costs
from ppsvm_common.secure_svm.validation.bins import Histogram
from ppsvm_common.secure_svm.validation.confusion import confusion, open_accuracy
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
    """Return the best candidate's solver, the labels of all rows, and the evidence for that candidate."""
    held_out = await SharedFolds.share(job, folds, selection.splits)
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
                if ranking.add(candidate, await _open_metric(held_out, scores, ranking.metric)):
                    best_solver, best_scores = solver, scores
                tried += 1
        except (NotConverged, Unsupported) as error:
            ranking.skip(path[tried:], error)
    ranking.check()

    histogram = await Histogram.count(held_out, best_scores)
    bins = await histogram.open_bins(job.min_rows)
    platt = await _calibrate(job.engine, bins) if selection.probability else None
    counts = await (await confusion(held_out, best_scores, platt)).open(Disclosure.CONFUSION)
    validation = Validation.of(counts.astype(np.int64), selection.splits, await histogram.open_auc(), bins)
    return best_solver, held_out.labels, ranking.search_result(validation, platt)


async def _open_metric(held_out: SharedFolds, scores: Fixed, metric: str) -> float:
    if metric == "auc":
        return await (await Histogram.count(held_out, scores)).open_auc()
    return await open_accuracy(held_out, await confusion(held_out, scores), balanced=metric != "accuracy")


async def _calibrate(engine: Engine, outputs: tuple[ScoreBins, ...]) -> Platt:
    """Fit sigmoids to the opened bins. One role fits, since an optimiser's last digits differ between machines."""

    lines = np.zeros((len(outputs), 2))
    if engine.is_coordinator:
        platt = await asyncio.to_thread(Platt.fitted_to, outputs)
        lines = np.column_stack([platt.slopes, platt.offsets])
    return Platt.of((await engine.role.announce(lines, "sigmoids")).tolist())
