"""An encoded table with its targets, ready for the solvers: one local table, or the factor of a study's kernel."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.threads import CORES
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.predictor import Predictor
from ppsvm_coordinator.solvers import Solution, solve


@dataclass(frozen=True)
class Problem:
    summary: Summary
    rows: Floats
    targets: Floats  # Class indices, or values to fit.
    weights: Floats  # Sample weights.

    def only(self, chosen: NDArray[np.bool_]) -> "Problem":
        """Some of the rows, encoded as before."""
        return Problem(self.summary, self.rows[chosen], self.targets[chosen], self.weights[chosen])

    def solve(
        self,
        options: SvmOptions,
        progress: Callable[[float], None] | None = None,
        start: Solution | None = None,
        cores: int = CORES,
    ) -> Solution:
        targets: Floats | Indices = self.targets
        weights = self.weights
        if options.classifies:
            classes, names = self.targets.astype(np.int64), self.summary.classes
            counts = np.bincount(classes, minlength=len(names)).tolist()
            targets, weights = classes, weights * np.array(options.class_weights(names, counts))[classes]
        kernel = self.summary.kernel(options)
        return solve(self.rows, targets, options, kernel, weights=weights, progress=progress, start=start, cores=cores)


def without_rows(predictor: Predictor, features: int) -> Predictor:
    """The machine less its support vectors and their coefficients, for a table this wide."""
    if predictor.centres is None:
        return predictor
    return dataclasses.replace(
        predictor,
        centres=np.zeros((0, features)),
        coefficients=np.zeros((0, predictor.coefficients.shape[1])),
        class_sizes=None if predictor.class_sizes is None else np.zeros_like(predictor.class_sizes),
    )


@functools.cache
def load_compiled_code() -> None:
    """Solve a toy problem, so that no party holds a job open while numba starts up or compiles."""
    rows = np.random.default_rng(0).normal(size=(64, 4))
    toy = SvmOptions()
    solve(rows, (rows[:, 0] > 0).astype(np.int64), toy, toy.resolve_kernel(4, 1.0))
