"""Train on one local table, with the encoding and the solvers that a study uses."""

import re
import time

import numpy as np

from ppsvm.api.model import TrainedModel
from ppsvm.api.options import Settings
from ppsvm.column_roles import ColumnRoles
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import class_cells, sample_weights, targets_of, unused_groups
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.description import DEFAULT_MIN_ROWS
from ppsvm_common.study.job import new_id
from ppsvm_common.svm.folds import assign_folds, check_folds
from ppsvm_common.svm.ranking import SearchResult
from ppsvm_common.tables import Table
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.selection.cluster import check_workers
from ppsvm_coordinator.selection.search import select
from ppsvm_coordinator.solvers import check_problem
from ppsvm_coordinator.solvers.problem import Problem
from ppsvm_coordinator.tasks import Progress


def pose(
    table: Table, roles: ColumnRoles, options: SvmOptions, columns: ColumnOptions, min_rows: int = DEFAULT_MIN_ROWS
) -> tuple[Problem, list[str]]:
    """Encode the table as a study would encode it, with notices for the user."""
    roles.check_label(table, options)
    planned, notices = roles.plan(table, columns)
    every_row, stats = np.arange(table.rows), Statistics()
    stats.add_cells(table, every_row, dict(enumerate(planned)))
    if options.classifies and roles.label:
        stats.add_classes(class_cells(table, roles.label, roles.label_groups), every_row)
    summary = stats.summarize(planned, table.rows, columns.scale, min_rows)
    _check_not_a_quantity(summary)
    check_problem(options, summary.classes, summary.class_counts)
    targets = targets_of(table, roles.label, roles.label_groups, options, summary.classes)
    weights = sample_weights(table, columns.weight, every_row)
    problem = Problem(summary, summary.encoding.encode(table), targets, weights)
    notices += unused_groups(roles.label_groups, summary.classes)
    return problem, [*table.notices, *notices, *stats.notices(planned, min_rows)]


def _check_not_a_quantity(summary: Summary) -> None:
    """Refuse to treat each value of a quantity as a class. In a study, `min_rows` for each class does that."""
    classes = summary.classes
    if len(classes) > max(20, summary.rows / 10) and any(re.fullmatch(r"-?\d*\.\d+", name) for name in classes):
        cause = f"The label has {len(classes):,} different numbers in {summary.rows:,} rows, so it is not a class."
        raise BadInput(cause, "To predict a quantity, use --type epsilon-svr.")


def fit_table(
    table: Table,
    roles: ColumnRoles,
    settings: Settings,
    min_rows: int = DEFAULT_MIN_ROWS,
    progress: Progress | None = None,
) -> TrainedModel:
    """Train one model, after validating or tuning if the settings ask for it."""
    settings.refuse_epsilon("fit", "For a private model of one table, use simulate.")
    options, columns, selection, dask = settings.options, settings.columns, settings.selection, settings.dask
    check_workers(dask, selection)
    started = time.perf_counter()
    problem, notices = pose(table, roles, options, columns, min_rows)
    search_result = SearchResult(options)
    if selection:
        check_folds(selection, problem.summary, 1)
        folds = assign_folds(problem.targets, options.classifies, selection)
        search_result = select(problem, folds, options, selection, max(min_rows, 1), progress or (lambda _: None), dask)
    solution = problem.solve(search_result.options, progress)
    result = TrainingResult(solution.predictor, search_result, solution.iterations, solution.history)
    model = result.model(id=new_id(), summary=problem.summary, label=roles.label, label_groups=roles.label_groups)
    outcome = result.finish(model, started, notices)
    return TrainedModel(outcome.model, fold_scores=outcome.fold_scores)
