"""LIBSVM's five formulations, each as a `Dual`, and the way back from its optimum to a decision function."""

from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.solvers.dual import BinarySolution, Dual, Iterate
from ppsvm_coordinator.solvers.remedies import Remedy


class BinaryProblem(NamedTuple):
    """One decision function to be found. A classifier's targets are +1 and -1."""

    options: SvmOptions
    rows: Indices
    targets: Floats
    weights: Floats

    def dual(self) -> tuple[Dual, list[float]]:
        """Return the dual, and the sum that each of its groups must keep."""
        options, rows, targets, weights = self
        zeros, cost, nu_total = np.zeros(len(rows)), options.C * weights, options.nu * float(weights.sum())
        # Each side is (rows, target, the bound that is not zero).
        sides: list[tuple[Indices, Floats, Floats]]
        match options.type:
            case "c-svc":
                sides, sums = [(rows, targets, targets * cost)], [0.0]
            case "nu-svc":
                sides = [(rows[targets == y], zeros[targets == y], y * weights[targets == y]) for y in (1, -1)]
                sums = [nu_total / 2, -nu_total / 2]
            case "one-class":
                sides, sums = [(rows, zeros, weights)], [nu_total]
            case "epsilon-svr":
                sides, sums = [(rows, targets - options.epsilon, cost), (rows, targets + options.epsilon, -cost)], [0.0]
            case "nu-svr":
                sides = [(rows, targets, cost), (rows, targets, -cost)]
                sums = [options.C * nu_total / 2, -options.C * nu_total / 2]
        row, target, bound = (np.concatenate(part) for part in zip(*sides, strict=True))
        edges = np.array([0, len(sides[0][0]), len(row)] if len(sums) == 2 else [0, len(row)])
        return Dual(row, target, np.minimum(bound, 0.0), np.maximum(bound, 0.0), np.zeros(len(row)), edges), sums

    def margin(self, dual: Dual, optimum: Iterate) -> float:
        """nu-SVC finds its own margin. The others fix it at 1."""
        if self.options.type != "nu-svc":
            return 1.0
        positive, negative = dual.multipliers(optimum.beta, optimum.residual)
        return (negative - positive) / 2

    def solution(self, dual: Dual, optimum: Iterate) -> BinarySolution:
        """Read the decision function off the optimum. As in LIBSVM, it is rescaled so that the margin lies at 1."""
        multipliers, margin = dual.multipliers(optimum.beta, optimum.residual), self.margin(dual, optimum)
        rows, coefficients, _ = dual.by_row(optimum.beta / margin)
        intercept = sum(multipliers) / len(multipliers) / margin
        weights = None if optimum.weights is None else optimum.weights / margin
        return BinarySolution(rows, coefficients, intercept, optimum.steps, weights, optimum, optimum.history)


def check_nu(nu: float, totals: Floats) -> None:
    """nu-SVC needs half of nu times a pair's total weight from each of its two classes."""
    largest = 2 * totals.min() / (totals.min() + totals.max()) * (1 + 1e-12)
    if nu > largest:
        unit = 10 ** (np.floor(np.log10(largest)) - 3)  # Rounded down, so that the value shown is feasible.
        raise BadInput(
            f"nu = {nu:g} is infeasible for classes of these sizes: the largest feasible value is "
            f"{np.floor(largest / unit) * unit:g}.",
            Remedy.LOWER_NU,
        )
