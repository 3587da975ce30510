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


@dataclass(frozen=True)
class MadeUpRows:
    """Encoded rows that resemble the pooled table's, and from which the coordinator makes a Nyström map."""

    landmarks: Floats
    sample: Floats  # Stands in for the real rows, where the map's directions are chosen.


@dataclass(frozen=True)
class SecureJob:
    """One role's part in a job. All but `engine`, `own` and `made_up` is public, and alike at every role."""

    engine: Engine
    own: RoleInput
    summary: Summary
    max_weights: int  # For each classifier, the bias included.
    min_rows: int
    horizontal: bool  # If so, a party holds whole rows, and can work out their features alone.
    made_up: MadeUpRows | None = None  # At the coordinator, unless the kernel is linear.
    # Told a feature map's width before its memory is taken, and may refuse it.
    check_width: Callable[[int], None] = lambda _width: None


@dataclass(frozen=True)
class SharedFeatures:
    """One row of features for each pooled row. All but the matrix is public, and alike at every role."""

    matrix: Fixed  # In the geometry's units. The last column is the constant 1, whose weight is the bias.
    geometry: Geometry
    # Builds the model from opened weights: a row for each column of the matrix, a column for each classifier.
    predictor: Callable[[Floats], Predictor]
    notices: tuple[str, ...] = ()


async def at_party(own: RoleInput, work: Callable[[LocalData], Ring]) -> Ring | None:
    """Work on a party's own cells, off the event loop. The coordinator has none."""
    return await asyncio.to_thread(work, own) if isinstance(own, LocalData) else None
