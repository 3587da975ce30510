"""The rows' classes and folds as secrets, and each row's score by the model that was not trained on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Engine, Masked, Shared
from ppsvm_common.secure_svm.admm import SharedSolution
from ppsvm_common.secure_svm.labels import signs_of
from ppsvm_common.secure_svm.precision import RELAXATION
from ppsvm_common.secure_svm.train import shared_labels
from ppsvm_common.study.disclosures import Disclosure

# What the integer 1 is worth in a score.
SCORE_UNIT = 2.0**-20 / RELAXATION
# The solver's plan keeps every score, held out or not, under this many bits.
SCORE_RANGE = 48
# Folds are solved side by side, in the same round trips, while the solver's vectors stay this small.
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class SharedFolds:
    engine: Engine
    positive: Masked  # The solver's labels.
    folds: Masked  # (rows, folds): 1 where the fold holds the row out.
    classes: Masked  # (rows, classes): 1 where a row that some fold holds out has the class.
    counts: Indices  # The held-out rows of each class.

    @classmethod
    async def share(cls, engine: Engine, own: RoleInput, folds: Indices | None, summary: Summary, splits: int) -> Self:
        """Opens the held-out rows of each class. With folds, those are the class counts."""
        shape, marks = (summary.rows, splits + len(summary.classes)), None
        if isinstance(own, LocalData) and folds is not None:
            marks, held = np.zeros(shape, np.uint64), folds >= 0
            marks[own.label_rows[held], folds[held]] = 1
            marks[own.label_rows[held], splits + own.targets[held].astype(np.int64)] = 1
        both = await engine.mask(engine.input(marks, shape))
        counts = (await engine.open(both[:, splits:].apply(column_sums), Disclosure.HELD_OUT_ROWS)).view(np.int64)
        for name, count, whole in zip(summary.classes, counts, summary.class_counts, strict=True):
            if count == 0 or (splits == 1 and count == whole):
                raise BadInput(
                    f'class "{name}" has too few rows to be both trained on and held out.', "Use --folds.", public=True
                )
        return cls(engine, await shared_labels(engine, own, summary), both[:, :splits], both[:, splits:], counts)

    @property
    def outputs(self) -> int:
        return self.positive.shape[1]

    @property
    def batches(self) -> list[slice]:
        """The runs of folds that are solved together."""
        size = max(1, _BATCH_CELLS // self.positive.share.size)
        return [slice(start, start + size) for start in range(0, self.folds.shape[1], size)]

    async def left_out(self, batch: slice) -> Masked:
        """For each of these folds and each output, a row's sign if the fold holds it out, and otherwise 0."""
        signs = signs_of(self.engine, self.positive)
        by_fold = self.engine.multiply(signs[:, None], self.folds[:, batch, None])
        return await self.engine.mask(by_fold.apply(lambda array: array.reshape(len(array), -1)))

    async def scores(self, features: Masked, solutions: Sequence[SharedSolution]) -> Shared:
        """(rows, outputs), in SCORE_UNIT. A row that no fold holds out scores zero."""
        engine, total = self.engine, self.engine.input(None, self.positive.shape)
        for batch, solution in zip(self.batches, solutions, strict=True):
            by_fold = await engine.mask(await engine.matmul(features, solution.weights))
            by_fold = by_fold.apply(lambda array: array.reshape(len(array), -1, self.outputs))
            own = engine.multiply(by_fold, self.folds[:, batch, None]).apply(lambda array: array.sum(axis=1))
            total += await engine.truncate(own, round(math.log2(SCORE_UNIT / solution.score_unit)))
        return total


def column_sums(array: Ring) -> Ring:
    return np.asarray(array.sum(axis=0))


async def negative_part(engine: Engine, secret: Shared, bits: int) -> Shared:
    """min(x, 0), exactly, for |x| < 2^bits: halving an even number does not round."""
    return (await engine.rectify(secret * 2, 1, bits + 1))[1]
