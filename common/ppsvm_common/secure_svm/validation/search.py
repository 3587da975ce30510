"""Validation, tuning and probabilities on shares, as one program that the coordinator and every party run.

Inputs: as for training; and each party, the folds of the rows whose labels it holds.
Outputs: every role, the best candidate trained on all rows, and the Verdict.
Every role learns totals over all held-out rows, as docs/shares.md lists them. No role learns a fold's model, a fold's
own total, a row's score, or the fold of another's row.
"""

import asyncio

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import NotConverged, Unsupported
from ppsvm_common.mpc import Engine, Shared
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.admm import SharedSolution, Solver
from ppsvm_common.secure_svm.inputs import JobLimits, SharedFeatures
from ppsvm_common.secure_svm.train import OpenedModel, check_supported, costs_of, shared_features, train_and_open
from ppsvm_common.secure_svm.validation.bins import Histogram
from ppsvm_common.secure_svm.validation.confusion import confusion, open_accuracy, open_confusion
from ppsvm_common.secure_svm.validation.held_out import SharedFolds
from ppsvm_common.study.job import Training
from ppsvm_common.svm.calibration import Platt, fit_sigmoid
from ppsvm_common.svm.metrics import ScoreBins, Validation
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.selection import Selection


async def select_and_train(
    engine: Engine, own: RoleInput, folds: Indices | None, summary: Summary, task: Training, limits: JobLimits
) -> tuple[OpenedModel, SearchResult]:
    """`folds` has one for each of a party's `label_rows`, and is None at the coordinator."""
    selection = task.selection
    assert selection is not None  # Plain training has an entry of its own.
    check_supported(task.options)
    held_out = await SharedFolds.share(engine, own, folds, summary, selection.splits)
    search = _Search(held_out, summary, selection, Ranking(selection, task.options, summary.encoding))
    for path in search.ranking.paths:
        try:
            features = await shared_features(engine, own, summary, path[0], limits)
        except Unsupported as error:
            search.ranking.skip(path, error)
        else:
            await search.walk(features, path)
    search.ranking.check()

    histogram = await Histogram.count(held_out, search.scores)
    bins = await histogram.open_bins(task.min_rows)
    platt = await _calibrate(engine, bins) if selection.probability else None
    counts = await open_confusion(held_out, await confusion(held_out, search.scores, platt))
    search_result = search.ranking.search_result(
        Validation.of(counts, selection.splits, await histogram.open_auc(), bins), platt
    )
    # The published weights owe nothing to a fold's.
    trained = await train_and_open(
        search.solver, own, summary, search_result.options, search.features, held_out.positive
    )
    return trained, search_result


class _Search:
    # Of the best candidate so far.
    features: SharedFeatures
    solver: Solver
    scores: Shared

    def __init__(self, held_out: SharedFolds, summary: Summary, selection: Selection, ranking: Ranking) -> None:
        self.held_out, self.summary, self.selection, self.ranking = held_out, summary, selection, ranking

    async def walk(self, features: SharedFeatures, path: list[SvmOptions]) -> None:
        """One gamma's candidates. They share the features and their Gram matrix, and each starts from the last."""
        held_out, solver = self.held_out, Solver(self.held_out.engine, features, leaves_out=True)
        left_out = [await held_out.left_out(batch) for batch in held_out.batches]
        solutions: list[SharedSolution | None] = [None] * len(left_out)
        for at, options in enumerate(path):
            costs = costs_of(self.summary, self.selection.for_fold(options))
            try:
                solved = [
                    await solver.solve(held_out.positive, costs, options.tol, batch, start)
                    for batch, start in zip(left_out, solutions, strict=True)
                ]
            except (NotConverged, Unsupported) as error:
                return self.ranking.skip(path[at:], error)
            solutions[:] = solved
            scores = await held_out.scores(features.matrix, solved)
            if self.ranking.add(options, await self._open_score(scores)):
                self.features, self.solver, self.scores = features, solver, scores
        return None

    async def _open_score(self, scores: Shared) -> float:
        held_out, metric = self.held_out, self.ranking.metric
        if metric == "auc":
            return await (await Histogram.count(held_out, scores)).open_auc()
        return await open_accuracy(held_out, await confusion(held_out, scores), balanced=metric != "accuracy")


async def _calibrate(engine: Engine, outputs: tuple[ScoreBins, ...]) -> Platt:
    """From the opened bins. One role fits, since an optimiser's last digits differ between machines."""

    def fit() -> list[tuple[float, float]]:
        return [fit_sigmoid(*map(np.array, (bins.scores, bins.positives, bins.negatives))) for bins in outputs]

    lines = np.array(await asyncio.to_thread(fit)) if engine.is_coordinator else np.zeros((len(outputs), 2))
    return Platt.of((await engine.role.announce(lines, "sigmoids")).tolist())
