"""Judge every candidate on every fold, and name the best."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.folds import shown_sites
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.ranking import Ranking, SearchResult
from ppsvm_common.svm.score_counts import ScoreCounts
from ppsvm_common.svm.selection import Metric, Selection
from ppsvm_coordinator.selection.cluster import run_on_cluster
from ppsvm_coordinator.selection.scores import HeldOut
from ppsvm_coordinator.solvers.problem import Problem
from ppsvm_coordinator.tasks import Progress, run_tasks


@dataclass(frozen=True)
class _Walk:
    """The results of one fold for one gamma, at each C up to the first at which the solver failed."""

    held_out: list[HeldOut]
    scores: list[float]  # Empty if the folds are judged only together.
    failure: NotConverged | None


def select(
    problem: Problem,
    folds: Indices,
    options: SvmOptions,
    selection: Selection,
    min_rows: int,
    progress: Progress,
    dask: str | None = None,
    sites: Mapping[str, Indices] | None = None,
) -> SearchResult:
    """Cross-validate the candidates. `folds` has each row's fold, and `sites` each site's rows.

    No bin of scores, and no site that is shown, has fewer than `min_rows` held-out rows.
    """
    ranking, splits = Ranking(selection, options, problem.summary), selection.splits
    complete = _check_classes(problem, folds, selection)
    by_fold = complete or ranking.metric != "auc"  # A fold that lacks a class has no AUC.
    for_folds = [list(map(selection.for_fold, path)) for path in ranking.paths]
    tasks = [(fold, path, ranking.metric if by_fold else None) for path in for_folds for fold in range(splits)]
    data, best = (problem, folds), list[HeldOut]()
    if dask:
        results = run_on_cluster(dask, _walk, data, tasks, progress)
    else:
        results = run_tasks(lambda at, *own: _walk(data, *tasks[at], *own), [False] * len(tasks), CORES, progress)
    with contextlib.closing(results):
        for path in ranking.paths:
            walks = list(islice(results, splits))
            shortest = min(walks, key=lambda walk: len(walk.held_out))
            for at, candidate in enumerate(path[: len(shortest.held_out)]):
                held_out = [walk.held_out[at] for walk in walks]
                scores = tuple(walk.scores[at] for walk in walks if by_fold)
                score = float(np.mean(scores)) if by_fold else HeldOut.joined(held_out).score(ranking.metric)
                if ranking.add(candidate, score, scores):
                    best = held_out
            if shortest.failure:
                ranking.skip(path[len(shortest.held_out) :], shortest.failure)
        next(results, None)  # Let the generator run to its end, where joblib cleans up.

    ranking.check()
    pooled, threshold = HeldOut.joined(best), 0.0 if selection.sets_threshold(options) else None
    if selection.has_target:
        threshold = ScoreCounts.of_rows(pooled.scores[:, 0], pooled.targets == 1).threshold(selection)
        pooled = replace(pooled, scores=pooled.scores - threshold)
    platt = pooled.calibrate() if selection.probability else None
    shown = _held_out_by_site(folds, sites, min_rows) if sites else None
    validation = pooled.validation(splits, platt, min_rows, most_probable=threshold is None, sites=shown)
    search_result = ranking.search_result(validation, platt, threshold)
    if selection.tunes and not by_fold:
        search_result.notices.append("A fold lacks a class, so each candidate's AUC is that of all folds together.")
    if dask:
        search_result.notices.append("The folds ran on a Dask cluster, whose workers saw all that the solver saw.")
    return search_result


def _walk(
    data: tuple[Problem, Indices],
    fold: int,
    path: list[SvmOptions],
    metric: Metric | None,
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
    return _Walk(held_out, [each.score(metric) for each in held_out if metric], failure)


def _held_out_by_site(folds: Indices, sites: Mapping[str, Indices], min_rows: int) -> dict[str, Indices]:
    """Find the sites' rows among the held-out ones, which lie fold after fold."""
    held = np.argsort(folds, kind="stable")[np.count_nonzero(folds < 0) :]
    found = [(name, np.flatnonzero(np.isin(held, rows))) for name, rows in sites.items()]
    return dict(found[site] for site in shown_sites([len(rows) for _, rows in found], min_rows))


def _check_classes(problem: Problem, folds: Indices, selection: Selection) -> bool:
    """Refuse folds that cannot be trained on. Return whether every fold has every class."""
    groups = [problem.targets == index for index in range(len(problem.summary.classes))]
    sizes, complete = np.bincount(folds[folds >= 0], minlength=selection.splits), True
    if not sizes.all():
        raise BadInput("a fold has no row.", "Use fewer --folds, or a larger --holdout.")
    for name, members in zip(problem.summary.classes, groups, strict=True):
        counts = np.bincount(folds[members & (folds >= 0)], minlength=selection.splits)
        if counts.max() == members.sum() or not counts.any():
            few = "sites" if selection.leave_site_out else "groups" if selection.fold_by else "rows"
            remedy = "Use plain --folds, or --group." if selection.is_grouped else "Use --group."
            raise BadInput(f'class "{name}" has too few {few} to be both trained on and held out.', remedy)
        weighted = np.unique(folds[members & (problem.weights > 0)])
        if len(weighted) == 1 and weighted[0] >= 0:
            cause = f'one fold holds all the rows of class "{name}" that have a weight above zero.'
            raise BadInput(cause, "Give more of its rows a weight.")
        complete &= bool(counts.all())
    return complete
