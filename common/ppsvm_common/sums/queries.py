"""All that the coordinator can ask of the parties' rows, and each sum's sensitivity.

A party works the sensitivity out from the query, and bounds each row to match, so no choice of query can beat it.
With `replaced`, neighbouring tables differ in all of one row's cells. Otherwise one has a row that the other blanks.
"""

import math
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from ppsvm_common.arrays import Flags, Floats, Indices, Shape
from ppsvm_common.data.encoding import Summary
from ppsvm_common.limits import MAX_CLASSES, MAX_FOLDS, MAX_ROWS
from ppsvm_common.mpc.exponential import NARROWEST_STEP, WIDEST_STEP
from ppsvm_common.options import Kernel
from ppsvm_common.schema import Schema
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.sums.bounds import (
    EDGES,
    FEATURE_BITS,
    MAX_AIM,
    MAX_NORM,
    MAX_RADIUS,
    MAX_REACH,
    MAX_WIDTH,
    SLOPE_BITS,
    WEIGHT_BITS,
)
from ppsvm_common.sums.wire import Matrix

LABEL = -1  # In place of a column's number.
# A cell's magnitude is floor(log4 |cell|), held within these. One more bin counts the missing cells.
MAGNITUDES = np.arange(-24, 50)
COUNT_BITS = 16  # Even a count has fraction bits, so that its noise is finely grained.

_WITHOUT_NOISE = {
    Disclosure.SPREAD: Disclosure.EXACT_SPREAD,
    Disclosure.CLUSTERS: Disclosure.EXACT_CLUSTERS,
    Disclosure.NOISY_CONFUSION: Disclosure.EVALUATION,
    Disclosure.NOISY_BINS: Disclosure.EVALUATION,
    Disclosure.NOISY_ERRORS: Disclosure.EVALUATION,
}

Radius = Annotated[float, Field(gt=0, le=MAX_RADIUS)]
NumberColumns = Annotated[tuple[Annotated[int, Field(ge=LABEL)], ...], Field(min_length=1)]  # LABEL is a regression's.


class Batch(Schema):
    """One of `count` equal runs of the rows. It follows from a row's random position, never from other rows."""

    index: int = Field(0, ge=0)
    count: int = Field(1, ge=1, le=MAX_ROWS)

    def of(self, positions: range) -> range:
        index, size = self.index % self.count, len(positions)
        return positions[size * index // self.count : size * (index + 1) // self.count]


class Charge(Schema):
    """Enter a cost in the budget. The sums that follow draw on it."""

    kind: Literal["charge"] = "charge"
    rho: PositiveFloat
    purpose: Literal["classes", "encoding", "model", "description", "evaluation"]


class Encode(Schema):
    """Encode the cells. A row whose class is not among these has no label from here on."""

    kind: Literal["encode"] = "encode"
    summary: Summary


class Features(Schema):
    """Map each row to its features: its basis values and a 1, times `projection`. Nothing is opened.

    The basis is the encoded row or, with landmarks, k(x, l) / sqrt(k(l, l)) / 2^longest_bits, which is within [-1, 1].
    """

    kind: Literal["features"] = "features"
    kernel: Kernel
    landmarks: Matrix
    longest_bits: int = Field(0, ge=-64, le=64)
    projection: Matrix
    # For RBF: no kernel value is under 2^-reach. If that is false the features are wrong, but still bounded.
    reach: float | None = Field(None, ge=0, le=MAX_REACH)
    widest_step: int = Field(
        WIDEST_STEP, ge=NARROWEST_STEP, le=WIDEST_STEP
    )  # Of the `Exponential` that reaches so far.
    batch: Batch = Field(default_factory=Batch)  # Only these rows are mapped, and later sums run over them alone.

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if (self.landmarks.ndim, self.projection.ndim) != (2, 2) or not 0 < self.projection.shape[1] <= MAX_WIDTH:
            raise ValueError("the landmarks or the projection have the wrong shape")
        if self.kernel.name == "sigmoid" or (not 0 < self.kernel.degree <= 64 and self.kernel.name == "poly"):
            raise ValueError("this kernel is not offered")
        if self.longest_bits and self.kernel.name != "poly":
            raise ValueError("only a polynomial's values are scaled")
        return self

    def fits(self, summary: Summary) -> bool:
        (landmarks, features), linear = self.landmarks.shape, self.kernel.name == "linear"
        basis = features if linear else landmarks
        return (features, basis + 1) == (summary.encoding.features, len(self.projection))


class Finish(Schema):
    kind: Literal["finish"] = "finish"


class Names(Schema):
    """Each party alone names the levels whose noisy count in its own table clears a bar."""

    kind: Literal["names"] = "names"
    rho: PositiveFloat
    columns: tuple[int, ...] = Field(min_length=1)

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(len(self.columns) * (1 + replaced))


class Levels(Schema):
    """A party's answer to `Names`. As a query, it asks for the totals of those same noisy counts, at no more cost."""

    kind: Literal["levels"] = "levels"
    levels: tuple[tuple[int, str], ...]


class Sum(Schema):
    """A total over the rows, with `bits` fraction bits. Only in an exact job has it no `rho`."""

    entry: ClassVar[Disclosure]
    bits: ClassVar[int] = COUNT_BITS
    rho: PositiveFloat | None
    # In a horizontal study: each party's own total, under all the noise. A row is in just one, so the cost is the same.
    by_site: bool = False

    @property
    def tag(self) -> Disclosure:
        return _WITHOUT_NOISE.get(self.entry, self.entry) if self.rho is None else self.entry

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def fits(self, width: int, classes: int) -> bool:
        """Whether this suits rows of so many features and classes."""
        return True

    def sensitivity(self, replaced: bool) -> float:
        """A bound on the Euclidean distance between the sums of neighbouring tables."""
        raise NotImplementedError


class CohortSize(Sum):
    """The number of rows that are in the cohort."""

    entry = Disclosure.COHORT
    kind: Literal["cohort"] = "cohort"

    @property
    def shape(self) -> Shape:
        return (1,)

    def sensitivity(self, replaced: bool) -> float:
        return 1.0


class Tallies(Sum):
    """For each column in turn, the rows that have each of its listed levels, and then those whose cell is missing."""

    entry = Disclosure.TALLIES
    kind: Literal["tallies"] = "tallies"
    levels: dict[int, tuple[str, ...]] = Field(min_length=1)

    @property
    def shape(self) -> Shape:
        return (sum(len(listed) + 1 for listed in self.levels.values()),)

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(len(self.levels) * (1 + replaced))


class Magnitudes(Sum):
    """For each column, a histogram of its cells' magnitudes. A zero counts nowhere."""

    entry = Disclosure.MAGNITUDES
    kind: Literal["magnitudes"] = "magnitudes"
    columns: NumberColumns

    @property
    def shape(self) -> Shape:
        return len(self.columns), len(MAGNITUDES) + 1

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(len(self.columns) * (1 + replaced))


class Moments(Sum):
    """For each column, the sums of u and u^2, where u is (cell - centre) / window, clipped to [-1, 1].

    A table's part of a row is shortened to `radius` times the root of its number of columns.
    """

    entry = Disclosure.WINDOWS
    kind: Literal["moments"] = "moments"
    columns: NumberColumns
    centres: tuple[float, ...]
    windows: tuple[PositiveFloat, ...]
    radius: Radius

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.columns) == len(self.centres) == len(self.windows):
            raise ValueError("each column needs one centre and one window")
        return self

    @property
    def shape(self) -> Shape:
        return len(self.columns), 2

    def sensitivity(self, replaced: bool) -> float:
        return self.radius * math.sqrt(len(self.columns)) * (1 + replaced)


class _OverRows(Sum):
    """A sum over the mapped rows, or over a batch of them."""

    batch: Batch = Field(default_factory=Batch)

    @property
    def row_width(self) -> int:
        """The numbers that are worked out for each row."""
        return math.prod(self.shape[1:])


class Lengths(_OverRows):
    """A histogram of the lengths of the rows' features, among `bounds.EDGES`."""

    entry = Disclosure.LENGTHS
    kind: Literal["lengths"] = "lengths"

    @property
    def shape(self) -> Shape:
        return (len(EDGES) + 1,)

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(1 + replaced)


class Spread(_OverRows):
    """The sum of z (z'directions) over the rows' features z, each row weighted down to the radius."""

    entry, bits = Disclosure.SPREAD, 2 * FEATURE_BITS + WEIGHT_BITS
    kind: Literal["spread"] = "spread"
    radius: Radius
    directions: Matrix

    @property
    def shape(self) -> Shape:
        return self.directions.shape

    @model_validator(mode="after")
    def _check_directions(self) -> Self:
        directions = self.directions
        # With longer ones, float64 would round a party's total, and so let one row move it further.
        if directions.ndim != 2 or not directions.size or np.linalg.norm(directions, axis=0).max() > 1.001:
            raise ValueError("the directions are not columns of length at most 1")
        return self

    def fits(self, width: int, classes: int) -> bool:
        return len(self.directions) == width

    @property
    def whole_directions(self) -> Matrix:
        return np.rint(self.directions * 2.0**FEATURE_BITS)

    def sensitivity(self, replaced: bool) -> float:
        directions = self.whole_directions / 2**FEATURE_BITS
        # The largest absolute row sum of a symmetric matrix bounds its eigenvalues.
        stretch = math.sqrt(abs(directions.T @ directions).sum(axis=1).max())
        # Two rows' z z' differ by at most the root of 2, and each z'directions is rounded by under one unit.
        rounding = math.sqrt(self.shape[1]) * 2.0**-FEATURE_BITS * (1 + replaced)
        return self.radius * (self.radius * stretch * math.sqrt(1 + replaced) + rounding)


class Folds(Schema):
    """Which rows each model leaves out. It follows from a row's random position or its group, never from other rows."""

    models: int = Field(1, ge=1, le=MAX_FOLDS)
    holdout: float = Field(0, ge=0, lt=1)  # For a single model, the fraction that it leaves out.

    def left_out(self, positions: Indices) -> Flags:
        """Return (rows, models). A row is left out of one model at most."""
        if self.models > 1:
            return np.equal.outer(positions % self.models, np.arange(self.models))
        return np.asarray(np.floor((positions + 1) * self.holdout) > np.floor(positions * self.holdout))[:, None]

    def scored(self, positions: Indices) -> tuple[Indices, Indices]:
        """Return the rows that are scored, and the model of each. If none is left out, that is all of them."""
        rows, models = np.nonzero(self.left_out(positions) | (self == Folds()))
        return rows, models


class _Scored(_OverRows):
    """A sum that rests on the rows' scores. `weights` is (features, models, outputs); two classes have one output.

    In a regression, `aim` times a row's label is taken off its scores, which makes them its errors.
    """

    weights: Matrix
    aim: float = Field(0, ge=0, le=MAX_AIM)
    folds: Folds = Field(default_factory=Folds)

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights.ndim != 3 or self.weights.shape[1] != self.folds.models or not 0 < self.outputs <= MAX_CLASSES:
            raise ValueError("the weights have the wrong shape")
        if np.linalg.norm(self.weights, axis=0).max() > MAX_NORM:
            raise ValueError("the weights are too large")
        return self

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[2])

    @property
    def row_width(self) -> int:
        return int(self.weights[0].size)

    def fits(self, width: int, classes: int) -> bool:
        return len(self.weights) == width and self.outputs == (classes if classes > 2 else 1) and classes > 1


class Clusters(_Scored):
    """For each output, the sum of the features of the rows that score highest in it, weighted down to the radius."""

    entry, bits = Disclosure.CLUSTERS, FEATURE_BITS + WEIGHT_BITS
    kind: Literal["clusters"] = "clusters"
    radius: Radius

    @property
    def shape(self) -> Shape:
        return len(self.weights), self.outputs

    def fits(self, width: int, classes: int) -> bool:
        return self.weights.shape[:2] == (width, 1) and self.outputs > 1

    def sensitivity(self, replaced: bool) -> float:
        return self.radius * (1 + replaced)


class Gradient(_Scored):
    """For each model, the sum of slope x features over the rows that it keeps, each weighted down to the radius.

    The loss is the hinge, smoothed: a row's slope is 1.5 less its margin, clipped to [0, 1]. With more classes the
    margin is over the best other class (Crammer and Singer 2001), so a row pulls on two outputs however many there are.
    With a `tube` the loss is a regression's: the slope is the part of the error beyond it, clipped to [-1, 1].
    On shares each slope is rounded to a whole number, so that it is right on average over the steps.
    """

    entry, bits = Disclosure.GRADIENT, FEATURE_BITS + WEIGHT_BITS + SLOPE_BITS
    kind: Literal["gradient"] = "gradient"
    radius: Radius
    class_weights: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    tube: float | None = Field(None, ge=0, le=MAX_NORM)

    @property
    def shape(self) -> Shape:
        return self.weights.shape

    def fits(self, width: int, classes: int) -> bool:
        return (
            super().fits(width, classes) and len(self.class_weights) == classes and (self.tube is None or classes == 2)
        )

    def sensitivity(self, replaced: bool) -> float:
        pulls = max(1, self.folds.models - 1) * min(2, self.outputs)
        return self.radius * math.sqrt(pulls) * (1 + replaced)


class _Counted(_Scored):
    """Counts of the scored rows. Each row's margin is first cut by its class's handicap."""

    handicaps: tuple[Annotated[float, Field(ge=0, le=MAX_NORM)], ...] = Field((0,), min_length=1)

    @property
    def cuts(self) -> Floats:
        """What each class's rows lose in each output."""
        cuts = np.diag(np.resize(self.handicaps, max(2, self.outputs)).astype(float))
        return cuts if self.outputs > 1 else cuts[:, 1:] - cuts[:, :1]


class Confusion(_Counted):
    """The scored rows, by true and then by predicted class."""

    entry = Disclosure.NOISY_CONFUSION
    kind: Literal["confusion"] = "confusion"

    @property
    def shape(self) -> Shape:
        return max(2, self.outputs), max(2, self.outputs)

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(1 + replaced)


class Bins(_Counted):
    """For each output, histograms of the scores of the negative and the positive rows. `edges` is (edges, outputs)."""

    entry = Disclosure.NOISY_BINS
    kind: Literal["bins"] = "bins"
    edges: Matrix

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        edges = self.edges
        if edges.shape[1:] != (self.outputs,) or not 0 < len(edges) < 64 or (np.diff(edges, axis=0) < 0).any():
            raise ValueError("the edges have the wrong shape, or do not rise")
        if abs(edges).max() > MAX_NORM:
            raise ValueError("the edges are too large")
        return self

    @property
    def shape(self) -> Shape:
        return len(self.edges) + 1, self.outputs, 2

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(self.outputs * (1 + replaced))


class Errors(_Scored):
    """The sums of e^2 and of 1 - e^2 over the scored rows, where e is a row's score, clipped to [-1, 1]."""

    entry, bits = Disclosure.NOISY_ERRORS, 2 * SLOPE_BITS
    kind: Literal["errors"] = "errors"

    @property
    def shape(self) -> Shape:
        return (2,)

    def fits(self, width: int, classes: int) -> bool:
        return super().fits(width, classes) and classes == 2

    def sensitivity(self, replaced: bool) -> float:
        return math.sqrt(1 + replaced)


ColumnSum = CohortSize | Tallies | Magnitudes | Moments
RowSum = Lengths | Spread | Clusters | Gradient | Confusion | Bins | Errors
AnyQuery = Charge | Encode | Features | Finish | Names | Levels | ColumnSum | RowSum


class Asked(Schema):
    """One query, as it travels."""

    query: AnyQuery = Field(discriminator="kind")
