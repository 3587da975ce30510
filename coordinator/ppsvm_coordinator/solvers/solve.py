"""From rows and options to a machine: the split into two-class problems, and their reassembly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.svm.predictor import Predictor, Voting
from ppsvm_coordinator.solvers import surrogate
from ppsvm_coordinator.solvers.batch import solve_each
from ppsvm_coordinator.solvers.decomposition import SolverSettings
from ppsvm_coordinator.solvers.dual import BinarySolution, History, Progress
from ppsvm_coordinator.solvers.examples import Examples, gather
from ppsvm_coordinator.solvers.formulations import BinaryProblem, check_nu
from ppsvm_coordinator.solvers.kernel_rows import KernelData
from ppsvm_coordinator.solvers.starts import solve_problem

_LARGE = 12_000  # Rows from which one pair of classes keeps every core busy.


@dataclass(frozen=True)
class Solution:
    predictor: Predictor
    support: Indices  # Into the rows given, sorted by class, in the order of the machine's centres.
    dual_coefficients: Floats  # A row for each of `support`, laid out like a kernel machine's coefficients.
    class_sizes: Indices | None  # Support vectors per class, for a classifier.
    options: SvmOptions
    parts: Sequence[BinarySolution] = field(repr=False)  # One for each of the machine's outputs.

    @property
    def iterations(self) -> int:
        return sum(part.steps for part in self.parts)

    @property
    def history(self) -> History:
        """Of the output that took most steps. The surrogate's methods on explicit features keep none."""
        return max(self.parts, key=lambda part: part.steps).history

    @property
    def objectives(self) -> Floats:
        """Each output's dual objective, as LIBSVM minimises it."""
        return np.array([part.objective for part in self.parts])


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
    settings = SolverSettings(options.tol, options.working_set, cores, progress or (lambda done: None))
    if options.solver == "surrogate":
        parts = _one_against_rest(examples, classes, options, kernel, settings)
    else:
        comparable = (
            start and start.predictor.kernel == kernel and start.options.model_copy(update={"C": options.C}) == options
        )
        parts = _one_against_one(examples, classes, options, kernel, settings, start if comparable else None)
    return _collect(examples, weights, classes, options, kernel, parts)


def _one_against_rest(
    examples: Examples, classes: int, options: SvmOptions, kernel: Kernel, settings: SolverSettings
) -> list[BinarySolution]:
    solve_signs = surrogate.prepare(examples.rows, options.C * examples.weights, options.surrogate_route, kernel)
    positives = [1] if classes == 2 else range(classes)

    def solve_one(index: int, own: SolverSettings) -> BinarySolution:
        return solve_signs(np.where(examples.targets == positives[index], 1.0, -1.0), own)

    return solve_each(solve_one, [True] * len(positives), settings)


def _one_against_one(
    examples: Examples,
    classes: int,
    options: SvmOptions,
    kernel: Kernel,
    settings: SolverSettings,
    start: Solution | None,
) -> list[BinarySolution]:
    """A problem for each pair of classes, or a single one where there are no classes."""
    space, pairs = KernelData(kernel, examples.rows), _pairs(classes)
    members = [np.flatnonzero(examples.targets == index) for index in range(classes)]

    def solve_one(index: int, own: SolverSettings) -> BinarySolution:
        if pairs:
            first, second = pairs[index]
            chosen = np.sort(np.concatenate([members[first], members[second]]))
            targets = np.where(examples.targets[chosen] == first, 1.0, -1.0)
        else:
            chosen, targets = np.arange(len(examples.rows)), examples.targets.astype(np.float64)
        earlier = (start.parts[index % len(start.parts)].optimum, start.options.C) if start else None
        return solve_problem(space, BinaryProblem(options, chosen, targets, examples.weights[chosen]), own, earlier)

    alone = [len(members[first]) + len(members[second]) >= _LARGE for first, second in pairs] or [True]
    return solve_each(solve_one, alone, settings)


def _count_classes(targets: NDArray[Any], weights: Floats, options: SvmOptions) -> int:
    if targets.dtype.kind not in "iu" or targets.min() < 0:
        raise BadInput("a classifier's targets must be class indices, counted from 0.")
    totals = np.bincount(targets.astype(np.int64), weights).astype(np.float64)
    if len(totals) < 2:
        raise BadInput("the label has only one class; a classifier needs two.")
    if not totals.all():
        raise BadInput(f"class {totals.argmin()} (in sorted order, from 0) has no row with a weight above zero.")
    if options.type == "nu-svc":
        check_nu(options.nu, totals)
    return len(totals)


def _pairs(classes: int) -> list[tuple[int, int]]:
    """Each output's positive and negative class."""
    return [(1, 0)] if classes == 2 else list(combinations(range(classes), 2))


def _collect(
    examples: Examples, weights: Floats, classes: int, options: SvmOptions, kernel: Kernel, parts: list[BinarySolution]
) -> Solution:
    pairwise = classes > 2 and options.solver == "decomposition"
    by_example = np.zeros((len(examples.rows) + 1, classes - 1 if pairwise else len(parts)))  # Origin -1 reads zeros.
    if pairwise:
        for part, (first, second) in zip(parts, _pairs(classes), strict=True):
            by_example[part.rows, np.where(examples.targets[part.rows] == first, second - 1, first)] = part.coefficients
    else:
        for output, part in enumerate(parts):
            by_example[part.rows, output] = part.coefficients
    support, sizes = np.flatnonzero(np.asarray(by_example.any(axis=1))[examples.origins]), None
    if classes:
        labels = examples.targets[examples.origins[support]]
        by_class = [support[labels == index] for index in range(classes)]
        support, sizes = np.concatenate(by_class), np.array([len(members) for members in by_class])
    # The copies of a row share its coefficient by their weights.
    origins = examples.origins[support]
    coefficients = by_example.take(origins, axis=0) * (weights[support] / examples.weights[origins])[:, None]
    intercepts = np.array([part.intercept for part in parts])
    voting: Voting = "one-against-rest" if classes > 2 and not pairwise else "one-against-one"
    if kernel.name == "linear":
        planes = [
            p.coefficients @ examples.rows.take(p.rows, axis=0) if p.weights is None else p.weights for p in parts
        ]
        predictor = Predictor(kernel, np.column_stack(planes), intercepts, voting=voting)
    else:
        predictor = Predictor(
            kernel, coefficients, intercepts, examples.rows[origins], sizes if pairwise else None, voting
        )
    return Solution(predictor, support, coefficients, sizes, options, parts)
