"""What each role brings to training on shares, and the feature matrix that the solver takes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Masked
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.job import Training
from ppsvm_common.svm.predictor import Predictor


@dataclass(frozen=True)
class JobLimits:
    """What the study and the parties' policies fix. All roles must agree on them."""

    max_weights: int  # For each classifier, the bias included.
    min_rows: int
    horizontal: bool  # Which makes a non-linear kernel cheaper.

    @classmethod
    def of(cls, study: StudyConfig, task: Training, summary: Summary) -> Self:
        return cls(task.max_weights(summary), task.min_rows, study.partition == "horizontal")


@dataclass(frozen=True)
class SharedFeatures:
    """One row of features for each pooled row. All but the matrix is public, and alike at every role."""

    matrix: Masked  # The last column is the constant 1, whose weight is the bias.
    # Of each column. The solver is most exact where a stored column's root mean square is at most about 2^16.
    fraction_bits: Indices
    mean_squares: Floats  # A bound on each column's mean square.
    row_norm: float  # A bound on every row's Euclidean length.
    # From opened weights, a row for each column of the matrix and a column for each classifier.
    predictor: Callable[[Floats], Predictor]
    may_be_rough: bool = False  # An RBF map that is not known to capture nearly all of the kernel.
    notices: tuple[str, ...] = ()


async def at_party(own: RoleInput, work: Callable[[LocalData], Ring]) -> Ring | None:
    """Work on a party's own cells, off the event loop. The coordinator has none."""
    return await asyncio.to_thread(work, own) if isinstance(own, LocalData) else None
