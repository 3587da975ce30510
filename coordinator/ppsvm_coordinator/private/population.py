"""A mixture of Gaussians that resembles the encoded rows. Made-up rows are drawn from it, and cost nothing."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.options import Kernel
from ppsvm_common.sums.batches import cluster_rows, most_clusters, sample_batches
from ppsvm_common.sums.bounds import MAX_NORM, MAX_RADIUS
from ppsvm_common.sums.costs import NOISY_CLUSTER_ROUNDS, exact_clusters
from ppsvm_common.sums.exact import CLUSTER_ROUNDS, MAX_COVARIANCE_WIDTH
from ppsvm_common.sums.queries import Batch, Clusters, Features, Spread
from ppsvm_coordinator.private.sums import Sums

_RADIUS = 2 ** (1 / 6)
_CONSTANT = 0.35  # The last feature of every row. Sums with it give counts and means.
_CLUSTERS_PART = 0.5
_LEAST_WITHIN = 0.04  # Of the whole covariance.


@dataclass(frozen=True)
class Population:
    """In standardised features, whatever the job's scale. All clusters have one covariance."""

    fractions: Floats
    centres: Floats
    covariance: Floats

    def of_features(self, features: Indices) -> Self:
        return type(self)(self.fractions, self.centres[:, features], self.covariance[np.ix_(features, features)])

    def draw(self, encoding: Encoding, shrinks: Floats, random: np.random.Generator) -> Floats:
        """Draw an encoded row for each factor, by which it is moved towards its cluster's centre."""
        values, vectors = np.linalg.eigh(self.covariance)
        offsets = random.normal(size=(len(shrinks), len(values))) @ (vectors * np.sqrt(np.maximum(values, 0))).T
        rows = self.centres[random.choice(len(self.centres), len(shrinks), p=self.fractions)]
        rows = rows + shrinks[:, None] * offsets
        if encoding.clip:
            rows = np.clip(rows, -encoding.clip, encoding.clip)
        origins, units = standardising(encoding)
        return np.asarray(origins + units * rows)


def standardising(encoding: Encoding) -> tuple[Floats, Floats]:
    """Return each encoded feature's mean, and its unit: a numeric column's deviation, or 1 for a level."""
    units: list[float] = []
    for column in encoding.columns:
        if column.kind == "text" or encoding.scale == "standard":
            units += [1.0] * column.width
        else:
            units.append(column.deviation or 1.0)
    return encoding.feature_moments()[0], np.array(units)


def standardised_features(encoding: Encoding, divisor: float, constant: float) -> Features:
    """Map a row to its standardised cells over the divisor, and then the constant."""
    (origins, units), width = standardising(encoding), encoding.features
    projection = np.zeros((width + 1, width + 1))
    projection[:-1, :-1] = np.diag(1 / units / divisor)
    projection[-1] = *(-origins / units / divisor), constant
    return Features(kernel=Kernel(name="linear"), landmarks=np.zeros((0, width)), projection=projection)


async def find_population(
    sums: Sums, encoding: Encoding, rho: float | None, min_rows: int = 1, *, clustered: bool = True
) -> Population:
    """Release a covariance and, where the rows can pay for them, the centres of k-means clusters.

    With no `rho` the sums have no noise, and the parties give nothing of a cluster that has under `min_rows` rows.
    """
    (_, units), width = standardising(encoding), encoding.features
    variances = encoding.feature_moments()[1] / units**2
    if width > MAX_COVARIANCE_WIDTH:  # The columns are then taken as independent.
        return Population(np.ones(1), np.zeros((1, width)), np.diag(variances))
    spread = math.sqrt(max(1.0, float(variances.sum())))
    round_rho = rho and rho * _CLUSTERS_PART / NOISY_CLUSTER_ROUNDS
    if round_rho is None:
        batch, clusters = Batch(), exact_clusters(sums.rows, min_rows)
    else:
        per_cluster = _cluster_rows(sums, width, round_rho)
        batch = Batch(count=sample_batches(sums.rows, width, per_cluster, sums.noise.horizontal))
        clusters = min(most_clusters(sums.noise.horizontal), int(sums.rows / per_cluster))
    await sums.tell(standardised_features(encoding, spread, _CONSTANT).model_copy(update={"batch": batch}))

    rows = sums.rows // batch.count
    if clusters < 4 or not clustered:
        clusters = 0
    mean, covariance = await _gaussian(sums, rows, width, rho and rho * (1 - _CLUSTERS_PART * bool(clusters)))
    fractions, centres = np.ones(1), mean[None]
    if clusters:
        fractions, centres = await _clusters(sums, mean, covariance, clusters, round_rho)
        apart = centres - fractions @ centres
        within = covariance - apart.T * fractions @ apart
        covariance = within if rho is None else _at_least(within, _LEAST_WITHIN * covariance)
    return Population(fractions, centres * spread, covariance * spread**2)


def _at_least(covariance: Floats, least: Floats) -> Floats:
    """A difference of noisy sums may leave the clusters no spread. All landmarks would then lie on their centres."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.maximum(values, (vectors * (least @ vectors)).sum(axis=0)) @ vectors.T)


def _cluster_rows(sums: Sums, width: int, rho: float) -> float:
    return cluster_rows(sums.noise.total(Clusters(rho=rho, radius=_RADIUS, weights=np.zeros((1, 1, 1)))), width)


def _radius(rho: float | None) -> float:
    """Weighting long rows down saves noise. With none to save, a sparse column or a far cluster keeps its weight."""
    return MAX_RADIUS if rho is None else _RADIUS


async def _gaussian(sums: Sums, sampled: int, width: int, rho: float | None) -> tuple[Floats, Floats]:
    query = Spread(rho=rho, radius=_radius(rho), directions=np.eye(width + 1))
    total = await sums.total(query)
    total = (total + total.T) / 2
    rows = float(np.clip(total[-1, -1] / _CONSTANT**2, 0.7 * sampled, sampled))  # As weighted.
    mean, noise = total[-1, :-1] / _CONSTANT / rows, sums.noise.total(query) / rows
    # The encoding's means are nearly right, so keep only the part of a correction that stands above its noise.
    mean *= max(0.0, 1 - width * (noise / _CONSTANT) ** 2 / 2 / max(float(mean @ mean), 1e-30))
    values, vectors = np.linalg.eigh(total[:-1, :-1] / rows - np.outer(mean, mean))
    # Flatten the eigenvalues that are lost in the noise.
    lost = values < np.median(values) + noise * math.sqrt(2 * width) if noise else values < 0
    if lost.any():
        level, positive = max(values[lost].mean(), 0), np.maximum(values[lost], 0)
        level = max(level, (0.6 - values[~lost].sum()) / lost.sum()) if noise * width**0.5 > 0.03 else level
        values[lost] = level + 0.3 * (positive - positive.mean()) * min(1, level / max(positive.mean(), 1e-30))
    return mean, vectors * np.maximum(values, 0) @ vectors.T


async def _clusters(
    sums: Sums, mean: Floats, covariance: Floats, count: int, rho: float | None
) -> tuple[Floats, Floats]:
    """Lloyd's algorithm, from centres near the mean. Returns the fractions and centres of the clusters that last."""
    random = np.random.default_rng(0)
    centres = mean + 0.5 * random.multivariate_normal(0 * mean, covariance, count, check_valid="ignore", method="eigh")
    for left in reversed(range(CLUSTER_ROUNDS if rho is None else NOISY_CLUSTER_ROUNDS)):
        # The nearest centre has the highest x'c - c'c / 2.
        weights = np.vstack([centres.T, -(centres**2).sum(axis=1) / 2 / _CONSTANT])
        weights *= MAX_NORM / 16 / np.linalg.norm(weights, axis=0).max()
        query = Clusters(rho=rho, radius=_radius(rho), weights=weights[:, None])
        total, noise = await sums.total(query), sums.noise.total(query)
        sizes = total[-1] / _CONSTANT
        kept = sizes > max(5, 3 * noise / _CONSTANT, 2 * noise * math.sqrt(len(mean)))
        if kept.sum() < 2:
            return np.ones(1), mean[None]
        centres[kept] = (total[:-1, kept] / sizes[kept]).T
        if rho is None and left:
            _split_largest(centres, sizes * kept, covariance, random)
    return sizes[kept] / sizes[kept].sum(), centres[kept]


def _split_largest(centres: Floats, sizes: Floats, covariance: Floats, random: np.random.Generator) -> None:
    """Move each centre that has no rows to beside the largest cluster's, while that is large enough to halve."""
    enough, deviations = 1.8 * sizes.mean(), np.sqrt(covariance.diagonal())
    for empty in np.flatnonzero(sizes == 0):
        if sizes[largest := sizes.argmax()] >= enough:
            centres[empty] = centres[largest] + 0.01 * deviations * random.normal(size=len(deviations))
            sizes[[empty, largest]] = sizes[largest] / 2
