"""Find the small groups of rows that lie far out, so that some landmarks can lie there too.

The population's own clusters start near the mean, from cells that are clipped at three deviations, and miss them.
"""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.sums.bounds import MAX_NORM
from ppsvm_common.sums.exact import MAX_COVARIANCE_WIDTH
from ppsvm_common.sums.queries import Clusters
from ppsvm_coordinator.private.population import Population, standardised_features
from ppsvm_coordinator.private.sums import Sums

_ROUNDS = (0.4, 0.6)  # Their parts of the cost.
_MOST_DIRECTIONS, _MOST_COLUMNS = 3, 21
_START = 5.0  # In deviations.
_NEARER = 12.0  # A row is far only if a far centre is nearer to it than the mean is, by this much in squares.
_CLEAR = 2.5  # Deviations of the noise.
_STRETCHES = (0.8, 1.0, 1.25)  # A centre's distance rests on one noisy count, and so is its least certain part.
_LEAST_FRACTION, _MOST_FRACTION = 0.025, 0.3  # Of the made-up rows: for each group, and for all.


async def with_outskirts(sums: Sums, encoding: Encoding, population: Population, rho: float) -> Population:
    """Run Lloyd's algorithm on the far rows alone, and add the clusters that stand above the noise."""
    numbers = encoding.features_of([at for at, column in enumerate(encoding.columns) if column.kind == "number"])
    if not len(numbers) or encoding.features > MAX_COVARIANCE_WIDTH:
        return population
    centres = _starts(population, numbers)
    unit = math.sqrt(16 + float(population.covariance.trace() + population.fractions @ (population.centres**2).sum(1)))
    await sums.tell(standardised_features(encoding, unit, 1.0))
    for part in _ROUNDS:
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
        centres = (
            cells / np.maximum(np.maximum(total[-1], noise), abs(cells).max(axis=0) / (encoding.clip or np.inf))
        ).T

    fractions = np.maximum(sizes / sums.rows, _LEAST_FRACTION)
    fractions = np.tile(fractions * min(1.0, _MOST_FRACTION / fractions.sum()), len(_STRETCHES)) / len(_STRETCHES)
    return Population(
        np.append(population.fractions * (1 - fractions.sum()), fractions),
        np.vstack([population.centres, *(stretch * centres for stretch in _STRETCHES)]),
        population.covariance,
    )


def _starts(population: Population, numbers: np.ndarray) -> Floats:
    """Both ways along the main directions, and along the numeric columns that vary most."""
    spread = population.covariance + population.centres.T * population.fractions @ population.centres
    values, vectors = np.linalg.eigh(spread)
    directions = (vectors * np.sqrt(np.maximum(values, 1))).T[-_MOST_DIRECTIONS:]
    widest = numbers[np.argsort(-spread.diagonal()[numbers])[:_MOST_COLUMNS]]
    starts = _START * np.vstack([directions, np.eye(len(spread))[widest]])
    return np.vstack([starts, -starts])
