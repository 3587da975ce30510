"""From rows and options to a predictor: the split into two-class problems, and their reassembly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.text import quoted
from ppsvm_coordinator.solvers import surrogate
from ppsvm_coordinator.solvers.decomposition import SolverSettings
from ppsvm_coordinator.solvers.dual import BinarySolution, History
from ppsvm_coordinator.solvers.examples import Examples, gather
from ppsvm_coordinator.solvers.formulations import BinaryProblem, check_nu
from ppsvm_coordinator.solvers.kernel_rows import KernelData
from ppsvm_coordinator.solvers.starts import solve_problem
from ppsvm_coordinator.solvers.thesis_rules import thesis_rule
from ppsvm_coordinator.solvers.working_sets import Rule, two_level
from ppsvm_coordinator.tasks import Progress, run_tasks

_LARGE = 12_000  # Rows from which one pair of classes keeps every core busy.
# A solver of one output, and for each output whether it needs every core.
_Problems = tuple[Callable[[int, SolverSettings], BinarySolution], list[bool]]


@dataclass(frozen=True)
class Solution:
    predictor: Predictor
    support: Indices  # Into the rows given, sorted by class, in the order of the predictor's centres.
    dual_coefficients: Floats  # A row for each of `support`, laid out like a kernel predictor's coefficients.
    class_sizes: Indices | None  # Support vectors per class, for a classifier.
    options: SvmOptions
    outputs: Sequence[BinarySolution] = field(repr=False)

    @property
    def iterations(self) -> int:
        return sum(output.steps for output in self.outputs)

    @property
    def history(self) -> History:
        """The history of the slowest output. The surrogate's methods on explicit features keep none."""
        return max(self.outputs, key=lambda output: output.steps).history


def check_problem(options: SvmOptions, classes: Sequence[str], counts: Sequence[int]) -> None:
    """Refuse a classification that cannot be solved, from the class counts alone."""
    if not options.classifies:
        return
    present = [name for name, count in zip(classes, counts, strict=True) if count]
    if len(present) < 2:
        found = f'only one class, "{present[0]}"' if present else "no class"
        raise BadInput(f"the label has {found}; a classifier needs two.", "Check --label, or use --type one-class.")
    totals = np.multiply(options.class_weights(classes, counts), counts)
    if options.type == "nu-svc":
        check_nu(options.nu, totals[totals > 0])


def check_weighted(classes: Sequence[object], targets: NDArray[Any], weights: Floats) -> None:
    """Refuse a class that has no weight, by its name. `targets` holds positions in `classes`."""
    totals = np.bincount(targets.astype(np.int64), weights)
    if totals.any() and not totals.all():
        cause = f"every row of class {quoted(str(classes[(totals == 0).argmax()]))} has a weight of zero."
        raise BadInput(cause, "Drop those rows, or weight them.")


def solve(
    rows: Floats,
    targets: Indices | Floats | None,
    options: SvmOptions,
    kernel: Kernel,
    *,
    weights: Floats | None = None,
    progress: Progress | None = None,
    start: Solution | None = None,
    cores: int = CORES,
) -> Solution:
    """Train on encoded rows, or on any factor of their Gram matrix.

    `targets` holds class indices from 0, or values to fit; one-class ignores it. `weights` multiplies C row by row,
    and already includes any class weights. `progress` gets a rough fraction done, on the calling thread, and may raise
    to cancel. `start` is a solution at another C on the same rows, targets and weights.
    """
    rows = np.ascontiguousarray(rows, np.float64)
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)
    values = np.zeros(len(rows)) if options.type == "one-class" else np.asarray(targets)
    examples = gather(rows, values, weights)
    classes = _count_classes(values, weights, options) if options.classifies else 0
    rule = Rule(two_level) if options.working_set == "two-level" else thesis_rule(options.working_set)
    against_rest = options.solver == "surrogate" and classes > 2
    layout = OutputLayout(classes, "one-against-rest" if against_rest else "one-against-one")
    if options.solver == "surrogate":
        solve_one, alone = _surrogate_problems(examples, layout, options, kernel)
    else:
        if start and (start.predictor.kernel, start.options.model_copy(update={"C": options.C})) != (kernel, options):
            start = None
        solve_one, alone = _decomposition_problems(examples, layout, options, kernel, start)

    def task(output: int, own_cores: int, own_progress: Progress) -> BinarySolution:
        return solve_one(output, SolverSettings(options.tol, rule, own_cores, own_progress))

    outputs = list(run_tasks(task, alone, cores, progress or (lambda done: None)))
    return _collect(examples, weights, layout, options, kernel, outputs)


def _surrogate_problems(examples: Examples, layout: OutputLayout, options: SvmOptions, kernel: Kernel) -> _Problems:
    solve_signs = surrogate.prepare(examples.rows, options.C * examples.weights, options.surrogate_route, kernel)
    positives = range(layout.classes) if layout.against_rest else [first for first, _ in layout.pairs()]

    def solve_one(output: int, settings: SolverSettings) -> BinarySolution:
        return solve_signs(np.where(examples.targets == positives[output], 1.0, -1.0), settings)

    return solve_one, [True] * len(positives)


def _decomposition_problems(
    examples: Examples, layout: OutputLayout, options: SvmOptions, kernel: Kernel, start: Solution | None
) -> _Problems:
    """Pose a problem for each pair of classes, or a single one if there are no classes."""
    data, pairs = KernelData(kernel, examples.rows), layout.pairs()
    members = [np.flatnonzero(examples.targets == index) for index in range(layout.classes)]

    def solve_one(output: int, settings: SolverSettings) -> BinarySolution:
        if pairs:
            first, second = pairs[output]
            chosen = np.sort(np.concatenate([members[first], members[second]]))
            targets = np.where(examples.targets[chosen] == first, 1.0, -1.0)
        else:
            chosen, targets = np.arange(len(examples.rows)), examples.targets.astype(np.float64)
        earlier = (start.outputs[output % len(start.outputs)].optimum, start.options.C) if start else None
        return solve_problem(data, BinaryProblem(options, chosen, targets, examples.weights[chosen]), settings, earlier)

    return solve_one, [len(members[first]) + len(members[second]) >= _LARGE for first, second in pairs] or [True]


def _count_classes(targets: NDArray[Any], weights: Floats, options: SvmOptions) -> int:
    if targets.dtype.kind not in "iu" or targets.min() < 0:
        raise BadInput("a classifier's targets must be class indices, counted from 0.")
    totals = np.bincount(targets.astype(np.int64), weights).astype(np.float64)
    if len(totals) < 2:
        raise BadInput("the label has only one class; a classifier needs two.")
    check_weighted(range(len(totals)), targets, weights)  # A caller that has the classes' names has checked by now.
    if options.type == "nu-svc":
        check_nu(options.nu, totals)
    return len(totals)


def _collect(
    examples: Examples,
    weights: Floats,
    layout: OutputLayout,
    options: SvmOptions,
    kernel: Kernel,
    outputs: list[BinarySolution],
) -> Solution:
    classes, pairwise = layout.classes, layout.classes > 2 and not layout.against_rest
    by_example = np.zeros((len(examples.rows) + 1, classes - 1 if pairwise else len(outputs)))  # Origin -1 reads zeros.
    if pairwise:
        both_columns = layout.pair_slots().T % (classes - 1)
        for output, (first, _), columns in zip(outputs, layout.pairs(), both_columns, strict=True):
            by_example[output.rows, np.where(examples.targets[output.rows] == first, *columns)] = output.coefficients
    else:
        for column, output in enumerate(outputs):
            by_example[output.rows, column] = output.coefficients
    support, sizes = np.flatnonzero(np.asarray(by_example.any(axis=1))[examples.origins]), None
    if classes:
        labels = examples.targets[examples.origins[support]]
        by_class = [support[labels == index] for index in range(classes)]
        support, sizes = np.concatenate(by_class), np.array([len(members) for members in by_class])
    # A row's coefficient is divided among its copies, by their weights.
    origins = examples.origins[support]
    coefficients = by_example.take(origins, axis=0) * (weights[support] / examples.weights[origins])[:, None]
    intercepts = np.array([output.intercept for output in outputs])
    if kernel.name == "linear":
        planes = [o.coefficients @ examples.rows.take(o.rows, 0) if o.weights is None else o.weights for o in outputs]
        predictor = Predictor(kernel, np.column_stack(planes), intercepts, voting=layout.voting)
    else:
        centres = examples.rows[origins]
        predictor = Predictor(kernel, coefficients, intercepts, centres, sizes if pairwise else None, layout.voting)
    return Solution(predictor, support, coefficients, sizes, options, outputs)
