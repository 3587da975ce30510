"""The parties' features are those of the model that is published, in the clear and on shares."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from ppsvm_common.compute.ring import from_ring
from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary
from ppsvm_common.options import Kernel
from ppsvm_common.sums.bounds import FEATURE_BITS
from ppsvm_common.sums.mapped_rows import MappedRows, Tile, basis_values
from ppsvm_common.sums.queries import Features
from ppsvm_common.sums.shared_map import shared_features
from ppsvm_coordinator.private.feature_map import FeatureMap
from ppsvm_coordinator.private.population import Population
from tests.support.memory import run_program
from tests.support.secure_jobs import partition

ROWS = 200


def map_of_normal_rows(columns, rows, gamma, **labels):
    numbers = tuple(NumberColumn(name=f"x{at}", present=rows, mean=0, deviation=1) for at in range(columns))
    summary = Summary(encoding=Encoding(rows=rows, scale="standard", clip=3, columns=numbers), **labels)
    population = Population(np.ones(1), np.zeros((1, columns)), np.eye(columns))
    return FeatureMap.make(summary, population, Kernel(name="rbf", gamma=gamma), 1025).query


@pytest.mark.parametrize(
    ("columns", "rows", "gamma"), [(2, 10**6, 0.5), (2, 2 * 10**7, 0.6), (4, 10**6, 0.25), (4, 1000, 1e-9)]
)
def test_a_map_does_not_magnify_the_rounding_of_kernel_values(columns, rows, gamma):
    """It magnifies most where many rows have few columns, and where the kernel barely varies."""
    query = map_of_normal_rows(columns, rows, gamma, classes=("a", "b"), class_counts=(rows // 2, rows // 2))
    cells, labels = np.random.default_rng(0).normal(size=(ROWS, columns)).clip(-3, 3), np.zeros(ROWS)
    holdings, layouts = partition(cells, labels, "vertical", 2)

    async def program(engine):
        own = layouts if engine.is_coordinator else holdings[engine.role.index]
        features = await shared_features(engine, own, range(ROWS), query)
        if not engine.is_coordinator:
            await engine.role.flush()
        return features.secret.share

    clear = MappedRows.of(query, 2, Tile(cells, labels, np.arange(ROWS), np.ones(ROWS, bool))).features
    exact = rbf_kernel(cells, query.landmarks, gamma) @ query.projection[:-1] + query.projection[-1]
    in_the_clear = clear.digits / 2**FEATURE_BITS * clear.units[:, None]
    for found in in_the_clear, from_ring(sum(run_program(program, 2)), FEATURE_BITS):
        assert np.median(np.linalg.norm(found - exact, axis=1)) < 0.02


@pytest.mark.parametrize("unit", [1e3, 1e12])
def test_kernel_values_stay_sound_where_the_squares_of_the_cells_are_large(unit):
    landmarks = unit * np.random.default_rng(0).normal(size=(50, 3))
    query = Features(kernel=Kernel(name="rbf", gamma=1), landmarks=landmarks, projection=np.zeros((51, 1)))
    values = basis_values(query, landmarks + np.eye(3)[0])
    assert values.max() <= 1 and (unit > 1e3 or values == pytest.approx(np.eye(50) / np.e, abs=1e-6))


def test_a_small_tables_map_spans_the_mean_of_its_rows():
    """A detector's weights are near that mean, part of which lies along directions in which the rows hardly vary."""
    columns, rows, gamma = 30, 150, 1 / 30
    query = map_of_normal_rows(columns, rows, gamma)
    cells, directions = np.random.default_rng(0).normal(size=(2000, columns)), query.projection[:-1, :-1].astype(float)
    mean = rbf_kernel(cells, query.landmarks, gamma).mean(axis=0)
    gram = rbf_kernel(query.landmarks, gamma=gamma)
    kept = mean @ directions @ np.linalg.solve(directions.T @ gram @ directions, mean @ directions)
    # This is 0.993, with a deviation of 0.002. The directions that hold half a row's variance span 0.958.
    assert kept / (mean @ np.linalg.solve(gram, mean)) > 0.975
