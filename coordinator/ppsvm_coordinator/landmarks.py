"""The landmarks of an exact-model job: made-up rows around the centres of the real rows' clusters."""

import asyncio
import dataclasses

import numpy as np

from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.secure_svm.features.width import map_size
from ppsvm_common.secure_svm.inputs import MadeUpRows
from ppsvm_common.study.job import Training
from ppsvm_common.sums.exact import MAX_COVARIANCE_WIDTH
from ppsvm_coordinator.private.population import Population, find_population, standardising
from ppsvm_coordinator.private.sums import Sums

# A party's ledger lets a job be repeated for free, which is sound only if the same rows give the same landmarks.
_SEED = 0
_SAMPLE_ROWS = 2048
_LEAST_SHRINK = 0.1
_BLUR = 0.01  # Of each feature's variance. Without it, a cluster of equal rows would give landmarks that are rows.


async def make_up_rows(sums: Sums, summary: Summary, task: Training) -> MadeUpRows:
    encoding, (count, _) = summary.encoding, map_size(summary, task.max_weights(summary))
    # An RBF landmark that lies towards a centre is near more rows. A polynomial's needs only to point another way.
    least = _LEAST_SHRINK if task.options.kernel == "rbf" else 1.0
    shrinks, random = np.append(np.linspace(least, 1, count), np.ones(_SAMPLE_ROWS)), np.random.default_rng(_SEED)
    if encoding.features > MAX_COVARIANCE_WIDTH:  # The columns are then taken as independent.
        means, variances = encoding.feature_moments()
        rows = means + shrinks[:, None] * random.normal(size=(len(shrinks), len(means))) * np.sqrt(variances)
    else:
        population = await find_population(sums, encoding, None, task.min_rows)
        rows = await asyncio.to_thread(lambda: _blurred(population, encoding).draw(encoding, shrinks, random))
    return MadeUpRows(rows[:count], rows[count:])


def _blurred(population: Population, encoding: Encoding) -> Population:
    # What the clusters leave of the covariance is a difference of two estimates, and can dip below zero.
    values, vectors = np.linalg.eigh(population.covariance)
    blur = _BLUR * encoding.feature_moments()[1] / standardising(encoding)[1] ** 2
    return dataclasses.replace(population, covariance=vectors * abs(values) @ vectors.T + np.diag(blur))
