"""A trained SVM: the numbers that turn encoded rows into scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel
from ppsvm_common.svm.outputs import OutputLayout, Voting

_BATCH_SCORES = 1 << 22  # Bounds the per-class sums that one-against-one scoring holds at once.


@dataclass(frozen=True)
class Predictor:
    """Linear weights, or a kernel expansion over `centres` (support vectors or public landmarks).

    `coefficients` is (features, outputs) without centres and (centres, outputs) with them. With `class_sizes`, the
    centres are sorted by class and it is LIBSVM's (centres, classes - 1): one column for each other class.
    `OutputLayout` says which classes each output tells apart.
    """

    kernel: Kernel
    coefficients: Floats
    intercepts: Floats
    centres: Floats | None = None
    class_sizes: Indices | None = None
    voting: Voting = "one-against-one"

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise BadInput(f"the model is damaged: {fault}.", public=True)

    def _fault(self) -> str | None:
        centres, sizes = self.centres, self.class_sizes
        if self.coefficients.ndim != 2 or self.intercepts.ndim != 1 or not len(self.intercepts):
            return "its coefficients or intercepts have the wrong shape"
        if centres is None and self.kernel.name != "linear":
            return f"its {self.kernel.name} kernel has no centres"
        if centres is not None and (centres.ndim != 2 or len(centres) != len(self.coefficients)):
            return "its centres do not match its coefficients"
        outputs = self.coefficients.shape[1]
        if sizes is not None:
            if centres is None or self.voting != "one-against-one" or sizes.shape != (outputs + 1,) or outputs < 2:
                return "its class sizes do not match its coefficients"
            if sizes.dtype.kind not in "iu" or sizes.min() < 0 or sum(sizes.tolist()) != len(centres):
                return "its class sizes do not match its centres"
            outputs = outputs * (outputs + 1) // 2
        if len(self.intercepts) != outputs:
            return "its intercepts do not match its coefficients"
        if not all(
            np.isfinite(part).all() for part in (self.coefficients, self.intercepts, centres) if part is not None
        ):
            return "it holds a number that is not finite"
        return None

    @property
    def features(self) -> int:
        return len(self.coefficients) if self.centres is None else int(self.centres.shape[1])

    def shifted(self, threshold: float) -> Self:
        """The same model, with a score of zero where this one has `threshold`."""
        return replace(self, intercepts=self.intercepts - threshold) if threshold else self

    def scores(self, rows: Floats) -> Floats:
        """Return the decision values, as (rows, outputs)."""
        if rows.ndim != 2 or rows.shape[1] != self.features:
            cause = f"the model takes {self.features} encoded columns, but the rows have shape {rows.shape}."
            raise BadInput(cause, public=True)
        if not np.isfinite(rows).all():
            raise BadInput("a row to score holds a number that is not finite.", public=True)
        if self.centres is None:
            return rows @ self.coefficients + self.intercepts
        from ppsvm_common.compute.kernels import expansion  # It imports numba, which a linear model can do without.

        sizes = np.array([len(self.centres)]) if self.class_sizes is None else self.class_sizes
        # With class sizes, a pair's score adds up one sum from each of its two classes.
        slots = None if self.class_sizes is None else OutputLayout(len(sizes)).pair_slots()
        scores = np.empty((len(rows), len(self.intercepts)))
        batch = max(64, _BATCH_SCORES // len(self.intercepts))
        for start in range(0, len(rows), batch):
            sums = expansion(self.kernel, rows[start : start + batch], self.centres, self.coefficients, sizes)
            sums = sums.reshape(-1, sums.shape[2])
            scores[start : start + batch] = (sums if slots is None else sums[slots[0]] + sums[slots[1]]).T
        scores += self.intercepts
        return scores
