"""An encoded table with its targets, ready for the solvers: one local table, or the factor of a study's kernel."""

import functools
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.compute.threads import CORES
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.solvers import Solution, check_weighted, solve
from ppsvm_coordinator.tasks import Progress


@dataclass(frozen=True)
class Problem:
    summary: Summary
    rows: Floats
    targets: Floats  # Class indices, or values to fit.
    weights: Floats  # Sample weights.

    def only(self, chosen: Flags) -> "Problem":
        """Keep some of the rows, with the same encoding."""
        return Problem(self.summary, self.rows[chosen], self.targets[chosen], self.weights[chosen])

    def solve(
        self, options: SvmOptions, progress: Progress | None = None, start: Solution | None = None, cores: int = CORES
    ) -> Solution:
        targets: Floats | Indices = self.targets
        weights = self.weights
        if options.classifies:
            classes, names = self.targets.astype(np.int64), self.summary.classes
            counts = np.bincount(classes, minlength=len(names)).tolist()
            targets, weights = classes, weights * np.array(options.class_weights(names, counts))[classes]
            check_weighted(names, classes, weights)
        kernel = self.summary.kernel(options)
        return solve(self.rows, targets, options, kernel, weights=weights, progress=progress, start=start, cores=cores)


@functools.cache
def load_compiled_code() -> None:
    """Solve a toy problem, so that no party holds a job open while numba starts up or compiles."""
    rows = np.random.default_rng(0).normal(size=(64, 4))
    toy = SvmOptions()
    solve(rows, (rows[:, 0] > 0).astype(np.int64), toy, toy.resolve_kernel(4, 1.0))
