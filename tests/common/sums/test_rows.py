"""The sums in the clear and on shares, against each other and against their definitions in floats."""

import functools

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from ppsvm_common.compute.ring import from_ring
from ppsvm_common.options import Kernel
from ppsvm_common.sums.bounds import EDGES
from ppsvm_common.sums.column_sums import NumberCells, column_sum
from ppsvm_common.sums.queries import (
    MAGNITUDES,
    Bins,
    Clusters,
    Confusion,
    Errors,
    Features,
    Folds,
    Gradient,
    Lengths,
    Magnitudes,
    Moments,
    Spread,
)
from tests.support.row_sums import in_the_clear, on_shares

ROWS, COLUMNS, WIDTH, RADIUS = 90, 4, 5, 1.3
STEPS = 233


def mapped(kernel, cells, random, reach=None):
    """A query for features, and the features themselves."""
    landmarks = np.zeros((0, COLUMNS)) if kernel.name == "linear" else random.normal(size=(7, COLUMNS))
    settings = {"metric": kernel.name, "filter_params": True, **kernel.model_dump(exclude={"name"})}
    longest_bits, basis = 12 * (kernel.name == "poly"), cells
    if len(landmarks):
        own = np.diag(pairwise_kernels(landmarks, **settings))
        basis = pairwise_kernels(cells, landmarks, **settings) / own**0.5 / 2**longest_bits
    projection = np.rint(random.normal(size=(basis.shape[1] + 1, WIDTH)) * 1200) / 4096
    projection[:-1] *= 2**longest_bits
    query = Features(kernel=kernel, landmarks=landmarks, projection=projection, longest_bits=longest_bits, reach=reach)
    return query, basis @ projection[:-1] + projection[-1]


def by_definition(query, features, labels, classes):
    """Add one row at a time. Also returns how near each row is to a choice that rounding could turn."""
    total, nearness = np.zeros(query.shape), []
    for position, (row, label) in enumerate(zip(features, labels, strict=True)):
        length = np.linalg.norm(row)
        place, near = int((length > EDGES).sum()), [abs(length - EDGES).min()]
        weight = min(1, RADIUS / EDGES[place]) if place < len(EDGES) else 0
        if isinstance(query, Lengths):
            total[place] += 1
        elif isinstance(query, Spread):
            total += weight**2 * np.outer(row, row) @ query.directions
        for model in range(query.folds.models if hasattr(query, "folds") else 0):
            scores = row @ query.weights[:, model]
            # One output is the second class's lead over the first.
            each = np.append(0, scores) if len(scores) == 1 else scores
            near.append(np.diff(np.sort(each)).min() / 10)
            holdout = query.folds.holdout and position % 4 == 3
            left_out = position % query.folds.models == model if query.folds.models > 1 else holdout
            scored = weight and label >= 0 and (left_out or query.folds == Folds())
            if isinstance(query, Clusters):
                total[:, each.argmax()] += weight * row
            elif isinstance(query, Gradient) and label >= 0 and not left_out:
                rival = max(set(range(classes)) - {label}, key=each.__getitem__)
                pull = (np.eye(classes)[label] - np.eye(classes)[rival])[-len(scores) :]
                slope = np.clip(1.5 - (each[label] - each[rival]), 0, 1)
                total[:, model] += weight * query.class_weights[label] * slope * np.outer(row, pull)
            elif isinstance(query, Confusion) and scored:
                each = each - np.eye(classes)[label] * query.handicaps[label]
                near.append(np.diff(np.sort(each)).min() / 10)
                total[label, each.argmax()] += 1
            elif isinstance(query, Bins) and scored:
                scores = scores - 0.3 * (np.eye(classes)[label] if len(scores) > 1 else 2 * label - 1)
                near.append(abs(scores - query.edges).min() / 3)
                for output, score in enumerate(scores):
                    positive = label == output + classes - len(scores)
                    total[(query.edges[:, output] <= score).sum(), output, int(positive)] += 1
        nearness.append(min(near))
    return total, np.array(nearness)


def queries_for(classes, random):
    outputs, directions = classes if classes > 2 else 1, np.linalg.qr(random.normal(size=(WIDTH, 3)))[0]
    queries = [Lengths(rho=1), Spread(rho=1, radius=RADIUS, directions=directions)]
    queries.append(Clusters(rho=1, radius=RADIUS, weights=random.normal(size=(WIDTH, 1, 5))))
    for folds in Folds(), Folds(models=3), Folds(holdout=0.25):
        scored = {"rho": 1, "weights": random.normal(size=(WIDTH, folds.models, outputs)), "folds": folds}
        queries += [Gradient(radius=RADIUS, class_weights=(1, 0.5, 0.8)[:classes], **scored)]
        queries.append(Confusion(handicaps=(0.4, 0, 0.9)[:classes], **scored))
        queries.append(Bins(edges=np.sort(random.normal(size=(4, outputs)), axis=0), handicaps=(0.3,), **scored))
    return queries


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("kernel", "split", "parties", "reach"),
    [
        (Kernel(name="linear"), "arbitrary", 3, None),
        (Kernel(name="rbf", gamma=0.1), "vertical", 3, None),
        (Kernel(name="rbf", gamma=0.1), "arbitrary", 4, 50),
        (Kernel(name="poly", gamma=0.25, coef0=1), "arbitrary", 2, None),
    ],
)
def test_both_ways_give_the_sums_that_are_defined(classes, kernel, split, parties, reach):
    random = np.random.default_rng(classes)
    cells, labels = random.normal(size=(ROWS, COLUMNS)), random.integers(-1, classes, ROWS)
    cells[0] *= 150 if kernel.name == "linear" else 5  # Beyond the last edge, unless the kernel is RBF.
    queries = queries_for(classes, random)
    while True:  # Until rounding can turn no row's choice of bin, cluster or class.
        query, features = mapped(kernel, cells, np.random.default_rng(0), reach)
        expected, nearness = zip(*(by_definition(each, features, labels, classes) for each in queries), strict=True)
        if not (near := np.min(nearness, axis=0) < 0.002).any():
            break
        cells[near] = random.normal(size=(near.sum(), COLUMNS))

    clear = in_the_clear(cells, labels, classes, query, queries)
    shared = on_shares(cells, labels, classes, query, queries, split, parties, steps=STEPS)
    for each, defined, one, other in zip(queries, expected, clear, shared, strict=True):
        error = 0 if isinstance(each, Lengths | Confusion | Bins) else 0.005 * abs(defined).max()
        assert defined.any() and max(abs(one - defined).max(), abs(other - defined).max()) <= error, each.kind
        assert abs(one - other).max() <= error


@pytest.mark.parametrize("groups", [None, np.arange(ROWS) % 7 * 5])
@pytest.mark.parametrize("folds", [Folds(), Folds(models=3), Folds(holdout=0.25)])
def test_both_ways_give_a_regressions_sums_as_they_are_defined(folds, groups):
    random = np.random.default_rng(5)
    cells, values = random.normal(size=(ROWS, COLUMNS)), random.normal(size=ROWS)
    cells[0] *= 150  # Beyond the last edge.
    query, features = mapped(Kernel(name="linear"), cells, random)
    weights, edges = random.normal(size=(WIDTH, folds.models, 1)) / 2, np.array([[-1.3], [0], [0.7]])
    scored = {"rho": 1, "weights": weights, "aim": 0.75, "folds": folds}
    queries = [Gradient(radius=RADIUS, class_weights=(1, 1), tube=0.2, **scored), Errors(**scored)]
    queries.append(Bins(edges=edges, **scored))

    errors = features @ weights[..., 0] - 0.75 * values[:, None]
    places = np.searchsorted(EDGES, np.linalg.norm(features, axis=1))
    row_weights = np.append(np.minimum(1, RADIUS / EDGES), 0)[places, None]
    left_out = folds.left_out(np.arange(ROWS) if groups is None else groups)
    slopes = -np.sign(errors) * np.clip(abs(errors) - 0.2, 0, 1) * row_weights * ~left_out
    judged = errors[(left_out | (folds == Folds())) & (row_weights > 0)]
    squares, counts = np.minimum(judged**2, 1), np.bincount(np.searchsorted(edges[:, 0], judged), minlength=4)
    assert abs(judged - edges).min() > 0.002 and 0 < len(judged) < ROWS
    for way in in_the_clear, functools.partial(on_shares, steps=STEPS):
        gradient, summed, bins = way(cells, values, 0, query, queries, groups=groups)
        np.testing.assert_allclose(gradient[..., 0], features.T @ slopes, atol=0.05)
        np.testing.assert_allclose(summed, [squares.sum(), (1 - squares).sum()], atol=0.05)
        assert bins[:, 0].T.tolist() == [[0] * 4, counts.tolist()]


@pytest.mark.parametrize("classes", [2, 3])
def test_folds_that_follow_groups_are_the_same_on_shares_as_in_the_clear(classes):
    random = np.random.default_rng(6)
    cells, labels = random.normal(size=(ROWS, COLUMNS)), random.integers(-1, classes, ROWS)
    query, _ = mapped(Kernel(name="linear"), cells, random)
    queries, groups = queries_for(classes, random)[6:], random.integers(1000, size=ROWS // 3).repeat(3)
    clear = in_the_clear(cells, labels, classes, query, queries, groups=groups)
    shared = on_shares(cells, labels, classes, query, queries, "arbitrary", 3, groups=groups, steps=21)
    by_position = in_the_clear(cells, labels, classes, query, queries)
    for each, one, other, ungrouped in zip(queries, clear, shared, by_position, strict=True):
        # Rounding may turn one row's bin or rival.
        assert (
            np.linalg.norm(one - other) <= each.sensitivity(True)
            and abs(one - other).sum() < abs(one - ungrouped).sum() / 4
        )


def test_the_column_sums_are_those_that_are_defined():
    random = np.random.default_rng(0)
    cells = random.normal(size=(ROWS, 3)) * [1, 300, 1e-5]
    cells[:5, 0], cells[5:9, 0], cells[9, 1], cells[10, 1] = np.nan, 0, 1e30, 1e-30
    rows, centres, windows = np.arange(2, ROWS), (0.5, 0, 0), (1, 500, 1e-4)
    tables, cells = [NumberCells(rows, dict(enumerate(column.take for column in cells.T)))], cells[rows]

    counts = from_ring(column_sum(Magnitudes(rho=1, columns=(0, 1, 2)), tables), Magnitudes.bits)
    for column, counted in zip(abs(cells.T), counts, strict=True):
        histogram = np.histogram(column[column > 0], [0, *4.0 ** MAGNITUDES[1:], np.inf])[0]
        assert counted.tolist() == [*histogram, np.isnan(column).sum()]

    query = Moments(rho=1, columns=(0, 1, 2), centres=centres, windows=windows, radius=0.6)
    units = np.nan_to_num(np.clip((cells - centres) / windows, -1, 1))
    terms = [np.column_stack([row, row**2]) for row in units]
    expected = sum(term * min(1, 0.6 * 3**0.5 / np.linalg.norm(term)) for term in terms)
    np.testing.assert_allclose(from_ring(column_sum(query, tables), query.bits), expected, atol=ROWS / 2**16)
