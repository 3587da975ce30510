"""Judge every candidate on every fold, and name the best."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.selection import Metric, Selection
from ppsvm_coordinator.selection.scores import HeldOut
from ppsvm_coordinator.selection.workers import run_each
from ppsvm_coordinator.solvers.problem import Problem, without_rows

Progress = Callable[[float], None]


@dataclass(frozen=True)
class _Walk:
    """One fold along one gamma's values of C, as far as the solver converged."""

    held_out: list[HeldOut]
    scores: list[float]
    failure: NotConverged | None


def select(
    problem: Problem,
    folds: Indices,
    options: SvmOptions,
    selection: Selection,
    min_rows: int,
    progress: Progress,
    dask: str | None = None,
) -> SearchResult:
    """`folds` has each row's fold. No bin of scores in the verdict has fewer than `min_rows` rows."""
    ranking, splits = Ranking(selection, options, problem.summary.encoding), selection.splits
    _check_classes(problem, folds, splits, ranking.metric)
    for_folds = [list(map(selection.for_fold, path)) for path in ranking.paths]
    tasks = [(fold, path, ranking.metric) for path in for_folds for fold in range(splits)]
    best: list[HeldOut] = []
    done = 0

    with contextlib.closing(
        run_each(_walk, (problem, folds), tasks, dask, lambda: progress(done / len(tasks)))
    ) as results:
        for path in ranking.paths:
            walks = []
            for walk in islice(results, splits):
                walks.append(walk)
                done += 1
                progress(done / len(tasks))
            shortest = min(walks, key=lambda walk: len(walk.scores))
            for at, candidate in enumerate(path[: len(shortest.scores)]):
                scores = tuple(walk.scores[at] for walk in walks)
                if ranking.add(candidate, float(np.mean(scores)), scores):
                    best = [walk.held_out[at] for walk in walks]
            if shortest.failure:
                ranking.skip(path[len(shortest.scores) :], shortest.failure)
        next(results, None)  # joblib winds up only once it has been asked for more.

    ranking.check()
    pooled = dataclasses.replace(
        best[0],
        targets=np.concatenate([part.targets for part in best]),
        scores=np.concatenate([part.scores for part in best]),
    )
    platt = pooled.calibrate() if selection.probability else None
    search_result = ranking.search_result(pooled.validation(splits, platt, min_rows), platt)
    if dask:
        search_result.notices.append("The folds ran on a Dask cluster, whose workers saw all that the solver saw.")
    return search_result


def _walk(
    data: tuple[Problem, Indices],
    fold: int,
    path: list[SvmOptions],
    metric: Metric,
    cores: int,
    progress: Progress | None = None,
) -> _Walk:
    """Each solution is the start for the next C."""
    problem, folds = data
    training, held = problem.only(folds != fold), folds == fold
    machines, solution, failure = [], None, None
    try:
        for options in path:
            solution = training.solve(options, progress, solution, cores)
            machines.append(solution.predictor)
    except NotConverged as error:
        failure = error
    rows, targets, classes = problem.rows[held], problem.targets[held], len(problem.summary.classes)
    held_out = [HeldOut(targets, predictor.scores(rows), classes, without_rows(predictor, 0)) for predictor in machines]
    return _Walk(held_out, [part.score(metric) for part in held_out], failure)


def _check_classes(problem: Problem, folds: Indices, splits: int, metric: Metric) -> None:
    groups = [problem.targets == index for index in range(len(problem.summary.classes))]
    sizes = np.bincount(folds[folds >= 0], minlength=splits)
    if not sizes.all():
        raise BadInput("a fold has no row.", "Use fewer --folds, or a larger --holdout.")
    for name, members in zip(problem.summary.classes, groups, strict=True):
        counts = np.bincount(folds[members & (folds >= 0)], minlength=splits)
        if counts.max() == members.sum() or not counts.any():
            raise BadInput(f'class "{name}" has too few rows to be both trained on and held out.', "Use --group.")
        if metric == "auc" and not counts.all():
            raise BadInput(
                f'--metric auc needs every class in every fold, and "{name}" is too rare.', "Use fewer --folds."
            )
