"""A trained SVM: the numbers that turn encoded rows into scores, and scores into classes."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel

Voting = Literal["one-against-one", "one-against-rest"]

_BATCH_SCORES = 1 << 22  # Bounds the per-class sums that one-against-one scoring holds at once.


@dataclass(frozen=True)
class Predictor:
    """Linear weights, or a kernel expansion over `centres` (support vectors or public landmarks).

    `coefficients` is (features, outputs) without centres and (centres, outputs) with them. With `class_sizes`, the
    centres are sorted by class and it is LIBSVM's (centres, classes - 1): one column for each other class.

    Two classes have one output, positive for class 1. More have one per class (one-against-rest), or one per pair
    in the order (0, 1), (0, 2), ..., (1, 2), ..., positive for the pair's first class (one-against-one).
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

    def scores(self, rows: Floats) -> Floats:
        """The decision values, as (rows, outputs)."""
        if rows.ndim != 2 or rows.shape[1] != self.features:
            raise BadInput(
                f"the model takes {self.features} encoded columns, but the rows have shape {rows.shape}.", public=True
            )
        if not np.isfinite(rows).all():
            raise BadInput("a row to score holds a number that is not finite.", public=True)
        if self.centres is None:
            return rows @ self.coefficients + self.intercepts
        from ppsvm_common.compute.kernels import expansion  # It imports numba, which a linear model can do without.

        sizes = np.array([len(self.centres)]) if self.class_sizes is None else self.class_sizes
        scores = np.empty((len(rows), len(self.intercepts)))
        batch = max(64, _BATCH_SCORES // len(self.intercepts))
        for start in range(0, len(rows), batch):
            sums = expansion(self.kernel, rows[start : start + batch], self.centres, self.coefficients, sizes)
            scores[start : start + batch] = (sums[0] if self.class_sizes is None else add_pairs(sums)).T
        scores += self.intercepts
        return scores

    def winners(self, scores: Floats, classes: int) -> Indices:
        """Each row's class index. As in LIBSVM, a tied vote goes to the first class."""
        pairwise = classes == 2 or self.voting == "one-against-one"
        if scores.shape[1] != (classes * (classes - 1) // 2 if pairwise else classes):
            raise BadInput(
                f"the model is damaged: {scores.shape[1]} scores a row cannot choose among {classes} classes.",
                public=True,
            )
        if classes == 2:
            return (scores[:, 0] > 0).astype(np.int64)
        if not pairwise:
            return np.asarray(scores.argmax(axis=1))
        votes = np.zeros((classes, len(scores)), np.int32)
        for (first, second), won in zip(combinations(range(classes), 2), (scores > 0).T, strict=True):
            votes[first] += won
            votes[second] += ~won
        return np.asarray(votes.argmax(axis=0))


def add_pairs(sums: Floats) -> Floats:
    """Turn each class's sums against the others, (classes, classes - 1, ...), into one per pair, (pairs, ...)."""
    first, second = np.triu_indices(len(sums), 1)
    return sums[first, second - 1] + sums[second, first]
