"""What a job releases, as equations in its rows: a known total is the sum of each row's term, plus noise.

A row's term is its features times its factors. Both sides are divided by the deviation of the noise.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.study.model_file import Model
from ppsvm_common.sums.bounds import EDGES, WEIGHT_BITS, row_weights
from ppsvm_common.sums.mapped_rows import basis_values
from ppsvm_common.sums.queries import Clusters, Features, Gradient, Spread

# Where the solver on shares stops, its optimality condition is off by about this much, in units of 2 C.
_SOLVER_ERROR = 0.005


@dataclass(frozen=True)
class OpenedSum:
    features: Features  # The map that the parties held when it was asked.
    query: Spread | Clusters | Gradient
    total: Floats
    deviation: float


@dataclass(frozen=True)
class Terms:
    """Some rows' terms in several sets of equations. They are never multiplied out, which would take gigabytes."""

    parts: Sequence[tuple[Floats, Floats]]  # The rows' features and factors.

    def products(self, other: "Terms") -> Floats:
        """The inner product of each of these terms with each of the other's."""
        pairs = zip(self.parts, other.parts, strict=True)
        return np.asarray(sum((ours[0] @ theirs[0].T) * (ours[1] @ theirs[1].T) for ours, theirs in pairs))

    def squares(self) -> Floats:
        return np.asarray(sum((features**2).sum(axis=1) * (factors**2).sum(axis=1) for features, factors in self.parts))

    def along(self, totals: Sequence[Floats]) -> Floats:
        """The inner product of each term with these totals."""
        pairs = zip(self.parts, totals, strict=True)
        return np.asarray(sum(((features @ total) * factors).sum(axis=1) for (features, factors), total in pairs))

    def taken_from(self, totals: Sequence[Floats]) -> list[Floats]:
        return [total - features.T @ factors for (features, factors), total in zip(self.parts, totals, strict=True)]


@dataclass(frozen=True)
class Equations:
    totals: Sequence[Floats]
    maps: Sequence[Callable[[Floats, Indices], tuple[Floats, Floats]]]

    def terms(self, rows: Floats, classes: Indices) -> Terms:
        """The terms of encoded rows. The class -1 is one that the job did not name."""
        return Terms([each(rows, classes) for each in self.maps])

    @classmethod
    def joined(cls, jobs: Sequence[Self]) -> Self:
        """Pool the equations of jobs that have one encoding."""
        return cls([total for job in jobs for total in job.totals], [each for job in jobs for each in job.maps])

    @classmethod
    def of_sums(cls, opened: Sequence[OpenedSum]) -> Self:
        """The equations of a private job that has no folds: one set for each feature map."""
        groups: dict[int, list[OpenedSum]] = {}
        for each in opened:
            groups.setdefault(id(each.features), []).append(each)
        totals = [
            np.hstack([each.total.reshape(len(each.total), -1) / each.deviation for each in group])
            for group in groups.values()
        ]
        return cls(totals, [functools.partial(_summed, group) for group in groups.values()])

    @classmethod
    def of_weights(cls, model: Model, whitening: Floats | None, like: Floats) -> Self:
        """The optimality condition of the squared hinge: w is the sum of 2 C y max(0, 1 - margin) x features.

        `whitening` is the feature map's, if it has one. `like` holds rows that resemble the training rows.
        """
        predictor, cost = model.predictor, 2 * model.header.options.C
        weights, projection = predictor.coefficients, None
        if whitening is not None and predictor.centres is not None:
            projection = whitening / lengths(predictor.kernel, predictor.centres)[:, None]
            weights = np.asarray(np.linalg.lstsq(projection, weights)[0], np.float64)
        weights = np.vstack([weights, predictor.intercepts])

        def features_of(rows: Floats) -> Floats:
            if projection is not None and predictor.centres is not None:
                rows = kernel_matrix(predictor.kernel, rows, predictor.centres) @ projection
            return np.column_stack([rows, np.ones(len(rows))])

        # An error in the weights moves every row's term, and so counts most in the directions that the rows fill.
        features = features_of(like)
        values, vectors = np.linalg.eigh(features.T @ features)
        scaled = vectors / np.sqrt(abs(values) + 1 / cost) / _SOLVER_ERROR

        def terms(rows: Floats, classes: Indices) -> tuple[Floats, Floats]:
            features, signs = features_of(rows), signs_of(model, classes)
            return features @ scaled, signs * np.maximum(1 - signs * (features @ weights), 0)

        return cls([scaled.T @ weights / cost], [terms])


def signs_of(model: Model, classes: Indices) -> Floats:
    """Return the sign that each score should have for each row's label, or 0 for a pair of other classes."""
    layout = model.header.layout
    own = np.equal.outer(classes, np.arange(layout.classes)).astype(float)
    if layout.against_rest:
        return np.asarray(2 * own - 1)
    return np.column_stack([own[:, first] - own[:, second] for first, second in layout.pairs()])


def _summed(group: Sequence[OpenedSum], rows: Floats, classes: Indices) -> tuple[Floats, Floats]:
    """Follow the definitions in `queries`, but without rounding, so that a term moves smoothly with its row."""
    projection = group[0].features.projection
    features = basis_values(group[0].features, rows) @ projection[:-1] + projection[-1]
    bins, factors = np.searchsorted(EDGES, np.linalg.norm(features, axis=1)), []
    for each in group:
        weights = row_weights(each.query.radius, 2 if isinstance(each.query, Spread) else 1)[bins] / 2**WEIGHT_BITS
        factors.append(_factors(each.query, features, classes) * weights / each.deviation)
    return features, np.hstack(factors)


def _factors(query: Spread | Clusters | Gradient, features: Floats, classes: Indices) -> Floats:
    if isinstance(query, Spread):
        return np.asarray(features @ query.directions)
    scores = features @ query.weights[:, 0]
    if isinstance(query, Clusters):
        return np.asarray(np.eye(query.outputs)[scores.argmax(axis=1)])
    own = np.equal.outer(classes, np.arange(len(query.class_weights)))
    if query.outputs == 1:
        pulls = np.where(own[:, 1:], 1.0, -1.0)
    else:
        pulls = own - np.eye(query.outputs)[np.where(own, -np.inf, scores).argmax(axis=1)]
    slopes = np.clip(1.5 - (scores * pulls).sum(axis=1), 0, 1) * (own @ np.array(query.class_weights))
    return np.asarray(pulls * slopes[:, None])
