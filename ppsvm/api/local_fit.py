"""Train on one local table, with the encoding and the solvers that a study uses."""

import time

import numpy as np

from ppsvm.api.model import TrainedModel
from ppsvm.api.options import Settings
from ppsvm.column_roles import ColumnRoles
from ppsvm_common.data.columns import Column, ColumnOptions, job_dictionary
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import class_cells, sample_weights, targets_of, unused_groups
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.dictionary.file_shape import FileShape
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import usable_memory
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.job import Training, new_id
from ppsvm_common.study.policy import DEFAULT_MIN_ROWS
from ppsvm_common.study.shape import Shape
from ppsvm_common.sums.oversize import check_machine
from ppsvm_common.sums.sizing import Size, idle_bytes
from ppsvm_common.svm.doubts import far_cells
from ppsvm_common.svm.folds import assign_folds, check_folds
from ppsvm_common.svm.ranking import SearchResult
from ppsvm_common.svm.selection import Selection
from ppsvm_common.svm.solver_memory import solver_memory
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.outcome import TrainingResult
from ppsvm_coordinator.selection.cluster import check_workers
from ppsvm_coordinator.selection.own_rows import on_own_rows
from ppsvm_coordinator.selection.search import select
from ppsvm_coordinator.solvers import check_problem
from ppsvm_coordinator.solvers.problem import Problem
from ppsvm_coordinator.tasks import Progress
from ppsvm_party.pseudonyms import group_numbers


def pose(
    source: Table | Interpretation,
    roles: ColumnRoles,
    options: SvmOptions,
    columns: ColumnOptions,
    min_rows: int = DEFAULT_MIN_ROWS,
    positive: str | None = None,
    selection: Selection | None = None,
) -> tuple[Problem, ReadTable, list[str]]:
    """Encode the table as a study would encode it. Also returns it as it was read, and notices for the user."""
    read = source if isinstance(source, Interpretation) else roles.read(source)
    planned, notices = roles.plan(read, columns)
    roles.check_label(read, options)
    entries = job_dictionary(read.table.dictionary, planned).columns
    table = read.table.with_entries(entries)
    every_row, stats = np.arange(table.rows), Statistics()
    stats.add_cells(table, every_row, dict(enumerate(planned)))
    if options.classifies and roles.label:
        stats.add_classes(class_cells(table, roles.label, roles.label_groups), every_row)
    declared = bool(read.declared.classes_of(roles.label))
    summary = stats.summarize(planned, table.rows, columns.scale, min_rows, declared=declared)
    summary = summary.with_positive(positive or read.declared.positive_of(None if roles.label_groups else roles.label))
    check_problem(options, summary.classes, summary.class_counts)
    _check_size(table, summary, planned, options, selection)
    targets = targets_of(table, roles.label, roles.label_groups, options, summary.classes)
    weights = sample_weights(table, columns.weight, every_row)
    problem = Problem(summary, summary.encoding.encode(table), targets, weights)
    few = min(5, table.rows / 20) if not declared else 0
    if rare := [
        f"{quoted(name)} ({rows})"
        for name, rows in zip(summary.classes, summary.class_counts, strict=True)
        if rows < few
    ]:
        notices.append(f"Very few rows have these classes, so check their spelling: {listed(rare, 10)}")
    notices += unused_groups(roles.label_groups, summary.classes) + far_cells(summary.encoding, problem.rows)
    return problem, read.whole.with_entries(entries), [*notices, *stats.notices(planned, min_rows)]


def _check_size(
    table: Table, summary: Summary, columns: tuple[Column, ...], options: SvmOptions, selection: Selection | None
) -> None:
    def size_of(it: Shape) -> Size:
        solving = solver_memory(it.rows, it.features, it.classes, it.task.options, it.task.selection)
        return Size(idle_bytes(table.rows * len(table.names) * table.cell_bytes), solving)

    task = Training.model_construct(  # Unchecked, since a study refuses some folds that one table allows.
        disclose="kernel",
        options=options,
        scale="standard",
        columns=columns,
        selection=selection,
        min_rows=1,
        min_rows_per_weight=0,
    )
    widths = tuple(column.width for column in summary.encoding.columns)
    check_machine(Shape(task, True, 1, table.rows, widths, len(summary.classes)), size_of, usable_memory())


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
    if settings.parties or (selection and selection.leave_site_out):
        raise BadInput("--parties and --leave-site-out are for a study.", "For one table's sites, use --fold-by.")
    check_workers(dask, selection)
    started = time.perf_counter()
    cohort, groups = roles.read(table), None
    if selection and selection.fold_by:
        every_row = np.arange(cohort.table.rows)
        groups = group_numbers(cohort.table, selection.fold_by, every_row, every_row, selection.seed)
    problem, read, notices = pose(cohort, roles, options, columns, min_rows, settings.positive, selection)
    search_result = SearchResult(options)
    if selection:
        check_folds(selection, problem.summary, 1)
        folds = assign_folds(problem.targets, options.classifies, selection, groups=groups)
        search_result = select(problem, folds, options, selection, max(min_rows, 1), progress or (lambda _: None), dask)
    solution = problem.solve(search_result.options, progress)
    own_rows = None if selection else on_own_rows(problem, solution)
    result = TrainingResult(solution.predictor, search_result, solution.iterations, solution.history, None, own_rows)
    inputs = read.dictionary.inputs(column.name for column in problem.summary.encoding.columns)
    model = result.model(
        id=new_id(),
        name=settings.name,
        asked=settings.asked,
        summary=problem.summary,
        label=roles.label,
        label_groups=roles.label_groups,
        dictionary=read.dictionary.model_copy(update={"id": roles.id_column}),
        file_shape=FileShape.of(read, inputs),
    )
    outcome = result.finish(model, started, notices)
    return TrainedModel(outcome.model, fold_scores=outcome.fold_scores)
