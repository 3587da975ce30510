"""Judge every candidate on every fold, and name the best."""

import contextlib
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.selection import Metric, Selection
from ppsvm_coordinator.selection.cluster import run_on_cluster
from ppsvm_coordinator.selection.scores import HeldOut
from ppsvm_coordinator.solvers.problem import Problem
from ppsvm_coordinator.tasks import Progress, run_tasks


@dataclass(frozen=True)
class _Walk:
    """The results of one fold for one gamma, at each C up to the first at which the solver failed."""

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
    """Cross-validate the candidates. `folds` has each row's fold. No bin of scores has fewer than `min_rows` rows."""
    ranking, splits = Ranking(selection, options, problem.summary), selection.splits
    _check_classes(problem, folds, splits, ranking.metric)
    for_folds = [list(map(selection.for_fold, path)) for path in ranking.paths]
    tasks = [(fold, path, ranking.metric) for path in for_folds for fold in range(splits)]
    data, best = (problem, folds), list[HeldOut]()
    if dask:
        results = run_on_cluster(dask, _walk, data, tasks, progress)
    else:
        results = run_tasks(lambda at, *own: _walk(data, *tasks[at], *own), [False] * len(tasks), CORES, progress)
    with contextlib.closing(results):
        for path in ranking.paths:
            walks = list(islice(results, splits))
            shortest = min(walks, key=lambda walk: len(walk.scores))
            for at, candidate in enumerate(path[: len(shortest.scores)]):
                scores = tuple(walk.scores[at] for walk in walks)
                if ranking.add(candidate, float(np.mean(scores)), scores):
                    best = [walk.held_out[at] for walk in walks]
            if shortest.failure:
                ranking.skip(path[len(shortest.scores) :], shortest.failure)
        next(results, None)  # Let the generator run to its end, where joblib cleans up.

    ranking.check()
    targets = np.concatenate([fold.targets for fold in best])
    pooled = HeldOut(targets, np.concatenate([fold.scores for fold in best]), best[0].layout)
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
    cores: int = 1,
    progress: Progress = lambda done: None,
) -> _Walk:
    """Train on all folds but one at each C of the path, starting from the last solution, and score that fold."""
    problem, folds = data
    rest, held = problem.only(folds != fold), problem.only(folds == fold)
    held_out, solution, failure = list[HeldOut](), None, None
    try:
        for options in path:
            solution = rest.solve(options, lambda done: progress((len(held_out) + done) / len(path)), solution, cores)
            layout = OutputLayout(len(problem.summary.classes), solution.predictor.voting)
            held_out.append(HeldOut(held.targets, solution.predictor.scores(held.rows), layout))
    except NotConverged as error:
        failure = error
    return _Walk(held_out, [each.score(metric) for each in held_out], failure)


def _check_classes(problem: Problem, folds: Indices, splits: int, metric: Metric) -> None:
    groups = [problem.targets == index for index in range(len(problem.summary.classes))]
    sizes = np.bincount(folds[folds >= 0], minlength=splits)
    if not sizes.all():
        raise BadInput("a fold has no row.", "Use fewer --folds, or a larger --holdout.")
    for name, members in zip(problem.summary.classes, groups, strict=True):
        counts = np.bincount(folds[members & (folds >= 0)], minlength=splits)
        if counts.max() == members.sum() or not counts.any():
            raise BadInput(f'class "{name}" has too few rows to be both trained on and held out.', "Use --group.")
        weighted = np.unique(folds[members & (problem.weights > 0)])
        if len(weighted) == 1 and weighted[0] >= 0:
            cause = f'one fold holds all the rows of class "{name}" that have a weight above zero.'
            raise BadInput(cause, "Give more of its rows a weight.")
        if metric == "auc" and not counts.all():
            cause = f'--metric auc needs every class in every fold, and "{name}" is too rare.'
            raise BadInput(cause, "Use fewer --folds.")
