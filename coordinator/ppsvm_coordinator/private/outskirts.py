"""The rows that lie far out. A class seldom turns on them, but a quantity or an anomaly does.

The stored figures come from cells that are clipped at three deviations, and so miss both long tails and far groups.
"""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.sums.bounds import MAX_NORM
from ppsvm_common.sums.exact import MAX_COVARIANCE_WIDTH
from ppsvm_common.sums.queries import Clusters, Encode
from ppsvm_coordinator.private.encode import moments_within
from ppsvm_coordinator.private.figures import summary_of
from ppsvm_coordinator.private.population import Population, standardised_features
from ppsvm_coordinator.private.sums import Sums

_ROUNDS = (0.4, 0.6)  # Their parts of the cost.
_MOST_DIRECTIONS, _MOST_COLUMNS = 3, 21
_TAIL_WINDOW, _START = 12.0, 4.0  # In deviations.
_FURTHER = 1.8
_NEARER = 8.0  # A row is far only if a far centre is nearer to it than the mean is, by this much in squares.
_CLEAR = 2.5  # Deviations of the noise.
_COPIES, _NEAR = 32, 3.0
_STRETCH = 0.75, 1.3  # A centre's distance rests on one noisy count, and so is its least certain part.
# A group gets more than its part of the made-up rows, and so of the landmarks, within a limit for all groups.
_BOOST, _LEAST_FRACTION, _MOST_FRACTION = 2, 0.015, 0.4


async def with_tails(sums: Sums, summary: Summary, population: Population, rho: float) -> tuple[Summary, Population]:
    """Measure the deviations in a wider window, and raise those that were clearly too small. The parties encode anew.

    Otherwise the default gamma would be far too sharp for skewed columns.
    """
    encoding, columns = summary.encoding, list(summary.encoding.columns)
    if not (numbers := {at: column for at, column in enumerate(columns) if column.kind == "number"}):
        return summary, population
    query, growth = moments_within(numbers, _TAIL_WINDOW, rho), np.ones(encoding.features)
    totals, noise = await sums.total(query), sums.noise.total(query)
    for (at, column), (_, square) in zip(numbers.items(), totals.tolist(), strict=True):
        variance, error = (_TAIL_WINDOW**2 * each / max(column.present, 1) for each in (square, noise))
        # The more noise there is, the more of its deviations a rise must clear.
        factor = math.sqrt(np.clip(variance - error * np.clip(3 * error, 0.5, 3.5), 1, _TAIL_WINDOW**2))
        columns[at] = column.model_copy(update={"deviation": factor * column.deviation})
        growth[encoding.features_of([at])] = factor
    summary = summary_of(encoding.model_copy(update={"columns": tuple(columns)}), {}, summary.target)
    await sums.tell(Encode(summary=summary))
    covariance = population.covariance / np.outer(growth, growth)
    return summary, Population(population.fractions, population.centres / growth, covariance)


async def with_far_groups(sums: Sums, encoding: Encoding, population: Population, rho: float) -> Population:
    """Run Lloyd's algorithm on the far rows alone, and add the clusters that stand above the noise."""
    numbers = encoding.features_of([at for at, column in enumerate(encoding.columns) if column.kind == "number"])
    if not len(numbers) or encoding.features > MAX_COVARIANCE_WIDTH:
        return population
    centres, reach = _starts(population, numbers), encoding.clip or math.inf
    unit = math.sqrt(16 + float(population.covariance.trace() + population.fractions @ (population.centres**2).sum(1)))
    await sums.tell(standardised_features(encoding, unit, 1.0))
    for done, part in enumerate(_ROUNDS):
        if done:  # A group may lie beyond a long tail, and have been averaged with it.
            centres = np.vstack([centres, np.clip(_FURTHER * centres, -reach, reach)])
        # The first output is zero, and takes all rows that are not far.
        weights = np.pad(np.vstack([centres.T * unit, -((centres**2).sum(axis=1) + _NEARER) / 2]), ((0, 0), (1, 0)))
        weights *= MAX_NORM / 16 / np.linalg.norm(weights, axis=0).max()
        query = Clusters(rho=rho * part, radius=1, weights=weights[:, None])
        total, noise = (await sums.total(query))[:, 1:], sums.noise.total(query)
        # Along its own centre, each row adds about 1.
        along = np.vstack([centres.T / unit, np.ones(len(centres))])
        sizes = (total * along).sum(axis=0) / np.linalg.norm(along, axis=0)
        if not (kept := sizes > _CLEAR * noise).any():
            return population
        total, sizes = total[:, kept], sizes[kept]
        # A group is seldom far in every column, so shrink what could be noise.
        cells = total[:-1] * (1 - noise**2 / np.maximum(total[:-1] ** 2, noise**2)) * unit
        centres = (cells / np.maximum(np.maximum(total[-1], noise), abs(cells).max(axis=0) / reach)).T

    return _joined(population, centres, np.maximum(_BOOST * sizes / sums.rows, _LEAST_FRACTION))


def _joined(population: Population, centres: Floats, fractions: Floats) -> Population:
    """Add each group as many clusters. In the columns where it is not far, it is taken to vary as the rest do."""
    random, far = np.random.default_rng(), np.repeat(centres, _COPIES, axis=0)
    usual = random.choice(population.centres, len(far), p=population.fractions)
    far = far * random.uniform(*_STRETCH, (len(far), 1)) + usual * np.exp(-((far / _NEAR) ** 2))
    fractions = np.repeat(fractions * min(1.0, _MOST_FRACTION / fractions.sum()), _COPIES) / _COPIES
    fractions = np.append(population.fractions * (1 - fractions.sum()), fractions)
    return Population(fractions, np.vstack([population.centres, far]), population.covariance)


def _starts(population: Population, numbers: np.ndarray) -> Floats:
    """Both ways along the main directions, and along the numeric columns that vary most."""
    spread = population.covariance + population.centres.T * population.fractions @ population.centres
    values, vectors = np.linalg.eigh(spread)
    directions = (vectors * np.sqrt(np.maximum(values, 1))).T[-_MOST_DIRECTIONS:]
    widest = numbers[np.argsort(-spread.diagonal()[numbers])[:_MOST_COLUMNS]]
    starts = _START * np.vstack([directions, np.eye(len(spread))[widest]])
    return np.vstack([starts, -starts])
