"""What each role brings to training on shares, and the feature matrix that the solver takes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from ppsvm_common.arrays import Floats, Ring
from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Engine, Fixed
from ppsvm_common.secure_svm.precision import Geometry
from ppsvm_common.svm.predictor import Predictor

FEATURES_PROGRESS = 0.4  # The fraction of a job's work that is done once the features are shared.


@dataclass
class SecureJob:
    """One role's part in a job. All but `engine` and `own` is public, and alike at every role."""

    engine: Engine
    own: RoleInput
    summary: Summary
    max_weights: int  # For each classifier, the bias included.
    min_rows: int
    horizontal: bool  # If so, a party holds whole rows, and can work out their features alone.
    near_constant: list[int] | None = None  # Those columns, once they are known. They serve every gamma.


@dataclass(frozen=True)
class SharedFeatures:
    """One row of features for each pooled row. All but the matrix is public, and alike at every role."""

    matrix: Fixed  # In the geometry's units. The last column is the constant 1, whose weight is the bias.
    geometry: Geometry
    # Builds the model from opened weights: a row for each column of the matrix, a column for each classifier.
    predictor: Callable[[Floats], Predictor]
    needs_fit_check: bool = False  # True for an RBF map that is not known to retain most of the kernel's trace.
    notices: tuple[str, ...] = ()


async def at_party(own: RoleInput, work: Callable[[LocalData], Ring]) -> Ring | None:
    """Work on a party's own cells, off the event loop. The coordinator has none."""
    return await asyncio.to_thread(work, own) if isinstance(own, LocalData) else None
