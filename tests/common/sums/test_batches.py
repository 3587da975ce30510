"""Batches and tiles cut the rows up, and change no total."""

import numpy as np
import pytest

from ppsvm_common.options import Kernel
from ppsvm_common.sums import local_rows
from ppsvm_common.sums.batches import step_batches
from ppsvm_common.sums.queries import Asked, Batch, Clusters, Features, Gradient, Lengths, Spread
from ppsvm_common.sums.wire import pack, single
from tests.support.row_sums import in_the_clear, linear_map, on_shares

RANDOM = np.random.default_rng(0)
# Whole multiples of a feature's unit, so that no rounding differs between the two ways.
CELLS, LABELS = RANDOM.integers(-3000, 3000, (203, 3)) / 4096, RANDOM.integers(2, size=203)
FEATURES = linear_map(np.eye(4))


def queries(batch):
    """Zero weights put every row inside the margin, so that no slope is rounded."""
    common = {"rho": 1, "radius": 1, "batch": batch}
    gradient = Gradient(weights=np.zeros((4, 1, 1)), class_weights=(1, 1), **common)
    return [Lengths(rho=1, batch=batch), gradient, Spread(directions=np.eye(4), **common)]


@pytest.mark.parametrize("way", [in_the_clear, on_shares])
def test_a_batch_is_a_run_of_the_positions_and_a_map_can_have_one_too(way):
    for outer, inner, rows in [
        (Batch(), Batch(index=1, count=3), slice(67, 135)),
        (Batch(), Batch(index=5, count=3), slice(135, 203)),
        (Batch(index=1, count=2), Batch(), slice(101, 203)),
        (Batch(index=1, count=2), Batch(count=2), slice(101, 152)),
    ]:
        found = way(CELLS, LABELS, 2, FEATURES.model_copy(update={"batch": outer}), queries(inner))
        expected = in_the_clear(CELLS[rows], LABELS[rows], 2, FEATURES, queries(Batch()))
        assert all(map(np.array_equal, found, expected))


def test_a_blanked_row_moves_no_other_into_another_batch():
    for index, changed in enumerate([1, 0, 0]):
        asked = queries(Batch(index=index, count=3))[:1]
        whole, blanked = (in_the_clear(CELLS, LABELS, 2, FEATURES, asked, row)[0] for row in (None, 3))
        assert abs(whole - blanked).sum() == changed


def test_nor_does_it_move_another_within_a_tile():
    """These weights nearly cancel, so a feature is mostly float32's rounding, which turns on a row's place."""
    landmarks = np.repeat(RANDOM.normal(size=(100, 3)), 2, axis=0) + 1e-6 * RANDOM.normal(size=(200, 3))
    projection = np.zeros((201, 40))
    projection[:-1:2] = 1e5 * RANDOM.normal(size=(100, 40))
    projection[1::2] = -projection[:-1:2]
    features = Features(kernel=Kernel(name="rbf", gamma=0.3), landmarks=landmarks, projection=projection)
    cells, asked = RANDOM.normal(size=(3000, 3)), [Clusters(rho=1, radius=1, weights=np.zeros((40, 1, 2)))]
    whole, blanked = (in_the_clear(cells, np.zeros(3000), 2, features, asked, row)[0] for row in (None, 1))
    assert 0.1 < np.linalg.norm(whole - blanked) <= asked[0].sensitivity(replaced=False)


@pytest.mark.parametrize(("kept_bytes", "mapped"), [(10**6, 26), (0, 3 * 26), (1100, 26 + 2 * 23)])
def test_tiles_that_are_not_kept_are_mapped_again(monkeypatch, kept_bytes, mapped):
    expected, calls, of = in_the_clear(CELLS, LABELS, 2, FEATURES, queries(Batch())), [], local_rows.MappedRows.of
    monkeypatch.setattr(local_rows, "TILE_ROWS", 16)
    monkeypatch.setattr(local_rows, "SCORED_CELLS", 20)
    monkeypatch.setattr(local_rows, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(local_rows.MappedRows, "of", lambda *arguments: calls.append(1) or of(*arguments))
    assert all(map(np.array_equal, in_the_clear(CELLS, LABELS, 2, FEATURES, queries(Batch())), expected))
    assert len(calls) == mapped


def test_steps_take_batches_only_where_rows_are_many_and_noise_is_slight():
    assert step_batches(10**7, 33, 1e-3, 30) == 10 and step_batches(10**7, 33, 1e-3, 9) == 3
    assert step_batches(39_000, 33, 1e-3, 30) == step_batches(10**7, 1000, 0.01, 30) == 1
    assert step_batches(10**7, 33, 1e-3, 30, evenness=0.001) == 1


@pytest.mark.parametrize(("rounded", "units"), [(single, 1), (np.asarray, 2)])
def test_a_matrix_travels_whole_and_in_float32_where_that_holds_it(rounded, units):
    projection = rounded(RANDOM.normal(size=(5, 3))).T
    text, numbers = pack(Asked(query=linear_map(projection)))
    assert len(numbers) == 15 * units
    assert np.array_equal(Asked.parse(text, "a query", context=numbers).query.projection, projection)
