"""Neighbouring tables move each sum by no more than its sensitivity, whatever the row and whatever the query.

Each case also shows that some pair comes near the bound, and that the bound breaks once a protection is taken out.
"""

import itertools
import math
from collections import defaultdict
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
from pydantic import ValidationError

from ppsvm.frames import table_from
from ppsvm_common.compute.ring import from_ring
from ppsvm_common.data.columns import Column
from ppsvm_common.mpc import join
from ppsvm_common.mpc.argmax import Tournament
from ppsvm_common.options import Kernel
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.sums import column_sums, mapped_rows, shared_rows
from ppsvm_common.sums.bounds import EDGES, MAX_AIM, MAX_NORM, MAX_WIDTH, WEIGHT_BITS
from ppsvm_common.sums.column_sums import NumberCells, column_sum
from ppsvm_common.sums.queries import (
    LABEL,
    AnyQuery,
    Bins,
    Clusters,
    CohortSize,
    Confusion,
    Errors,
    Features,
    Folds,
    Gradient,
    Lengths,
    Magnitudes,
    Moments,
    Names,
    Spread,
    Sum,
    Tallies,
)
from ppsvm_party.alignment import Alignment, Placed
from ppsvm_party.cells import own_levels, own_numbers, own_tallies
from tests.support.row_sums import in_the_clear, linear_map, on_shares
from tests.support.studies import patients

ROWS, WIDTH, CHANGED = 9, 4, 3
# The noise is for a sensitivity that is higher by 1e-6, which covers the error of floats.
WITHIN, NEAR = 1 + 1e-9, 0.97
ROW_SUMS, COLUMN_SUMS = [Lengths, Spread, Clusters, Gradient, Confusion, Bins], [CohortSize, Magnitudes, Moments]


def maps():
    """The first leaves the cells as they are. The others make features overflow on shares, for some rows or most."""
    random = np.random.default_rng(0)
    landmarks, projection = random.normal(size=(5, WIDTH)), random.normal(size=(6, WIDTH))
    landmarks[0] = 0
    rbf, poly = Kernel(name="rbf", gamma=0.3), Kernel(name="poly", gamma=0.5, coef0=1)
    return {
        "cells": linear_map(np.eye(WIDTH + 1, WIDTH)),
        "linear": linear_map(projection[1:] * [[1], [1], [1e9], [1e300], [0.1]]),
        "rbf": Features(kernel=rbf, landmarks=landmarks, projection=projection * [[1e5], [3], [3], [3], [3], [0.1]]),
        # Most rows lie beyond this reach.
        "table": Features(kernel=rbf, landmarks=landmarks, projection=projection, reach=2),
        "poly": Features(kernel=poly, landmarks=landmarks, projection=projection, longest_bits=2),
    }


def hostile_rows(classes):
    """Cells and a class, where -1 is one that has no name. `row_queries` aims its weights along the first column."""
    random = np.random.default_rng(1)
    aimed = [([2, 0, 0, 0], 0), ([-2, 0, 0, 0], 0), ([0, 2, 0, 0], 1), ([-32, 0, 0, 0], 1), ([32, 0, 0, 0], 1)]
    # Rounding takes the first just past an edge. The others lie on the slope's two bends, and beyond the last edge.
    borderline = [([1.0002] * 4, 1), ([0.5, 0, 0, 0], 1), ([-1.5, 0, 0, 0], 0), ([32.001, 0, 0, 0], 0)]
    extreme = [([1e30, -1e30, 1e30, 1e30], 0), ([np.inf, np.nan, -np.inf, 1], 1), ([1e-300] * 4, classes - 1)]
    unnamed, plain = [([0, -2, 0, 0], -1)], [(random.normal(size=WIDTH) * size, classes - 1) for size in (0.3, 5, 2000)]
    return aimed + borderline + extreme + unnamed + plain


def row_queries(classes):
    random, outputs = np.random.default_rng(2), classes if classes > 2 else 1

    def weights(models, count):
        """Weights that tie every score, that follow the first column, and that are as long as is allowed."""
        shape = (WIDTH, models, count)
        aimed, drawn = np.zeros(shape), random.normal(size=shape)
        aimed[0] = 1 / np.arange(1, count + 1)
        return [np.zeros(shape), aimed, drawn / np.linalg.norm(drawn, axis=0) * MAX_NORM * 0.9999]

    slanted = random.normal(size=(WIDTH, 6))
    directions = [np.eye(WIDTH), np.full((WIDTH, 3), 0.5), slanted / np.linalg.norm(slanted, axis=0)]
    queries = [Lengths(rho=1)]
    queries += [Spread(rho=1, radius=r, directions=each) for r, each in zip((1, 4, 0.02), directions, strict=True)]
    queries += [Clusters(rho=1, radius=1, weights=each) for each in weights(1, 3)]
    edges = np.repeat([[-MAX_NORM], [0], [0], [0.1], [MAX_NORM]], outputs, axis=1)
    for folds, radius in (Folds(), 1), (Folds(models=3), 4), (Folds(holdout=0.25), 0.001):
        for each, last in zip(weights(folds.models, outputs), (1, 1, 0.3), strict=True):
            scored = {"rho": 1, "weights": each, "folds": folds}
            queries += [Gradient(radius=radius, class_weights=(*[1] * (classes - 1), last), **scored)]
            if each.any() or radius == 1:
                queries += [Confusion(handicaps=(0, (last < 1) * MAX_NORM), **scored), Bins(edges=edges, **scored)]
    return queries


def hostile_values():
    """Cells and a value to fit. The first few err by all, by nothing, and by just the bends of the slope."""
    aimed = [([2, 0, 0, 0], 50), ([2, 0, 0, 0], -50), ([0, 2, 0, 0], 0), ([0, 0, 0, 0], 1), ([0, 0, 0, 0], -1.0003)]
    extreme = [([32, 0, 0, 0], -1e300), ([-32, 0, 0, 0], np.inf), ([1, 1, 1, 1], np.nan), ([32.001, 0, 0, 0], 3)]
    return [*aimed, *extreme, ([1e30, -1e30, np.nan, np.inf], 1e30), ([1.0002] * 4, 5e-324)]


def fitting_queries():
    """Those of a regression, and with no aim and no tube those of a detector."""
    random, queries = np.random.default_rng(2), []
    edges = np.array([[-MAX_NORM], [0], [0], [0.1], [MAX_NORM]])
    for folds in Folds(), Folds(models=3), Folds(holdout=0.25):
        drawn = random.normal(size=(WIDTH, folds.models, 1))
        longest = drawn / np.linalg.norm(drawn, axis=0) * MAX_NORM * 0.9999
        for weights, aim, tube in (0 * drawn, 1, 0), (longest, MAX_AIM, MAX_NORM), (drawn, 1e-9, 0.3), (drawn, 0, None):
            scored = {"rho": 1, "weights": weights, "aim": aim, "folds": folds}
            queries += [Gradient(radius=1, class_weights=(1, 1), tube=tube, **scored), Errors(**scored)]
            queries += [Bins(edges=edges, **scored), Confusion(handicaps=(MAX_NORM * (aim > 1),), **scored)]
    return queries


def furthest(queries, sums, blanked=None):
    """For each class of query, the most that neighbours move its sum, as a fraction of its sensitivity."""
    pairs = [(each, blanked) for each in sums] if blanked else list(itertools.combinations(sums, 2))
    most = defaultdict(float)
    for at, query in enumerate(queries):
        moved = max(np.linalg.norm(one[at] - other[at]) for one, other in pairs)
        most[type(query)] = max(most[type(query)], moved / query.sensitivity(replaced=not blanked))
    return most


def row_neighbours(way, classes, mapping, only=Sum, groups=None, **sharing):
    """With no classes the label is a value. With `groups`, the changed row's group changes too."""
    random, features = np.random.default_rng(3), maps()[mapping]
    cells, labels = random.normal(size=(ROWS, WIDTH)), random.integers(-1, classes or 5, ROWS)
    cells[0], cells[1], labels = 1e30, np.nan, labels.astype(float)
    asked, rows = (row_queries(classes), hostile_rows(classes)) if classes else (fitting_queries(), hostile_values())
    queries, sums = [query for query in asked if isinstance(query, only)], []
    for at, (cells[CHANGED], labels[CHANGED]) in enumerate(rows):
        if groups is not None:
            groups[CHANGED] = at // 2
        total = on_shares if way == "shares" else in_the_clear
        sums.append(total(cells, labels, classes, features, queries, groups=groups, **sharing))
    blanked = in_the_clear(cells, labels, classes, features, queries, CHANGED, groups) if way == "blanked" else None
    return furthest(queries, sums, blanked)


@pytest.mark.parametrize("way", ["blanked", "replaced", "shares"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_row_moves_each_row_sum_by_nearly_its_sensitivity_and_no_more(way, classes):
    most = row_neighbours(way, classes, "cells")
    assert list(most) == ROW_SUMS and all(NEAR < fraction <= WITHIN for fraction in most.values()), most


@pytest.mark.parametrize("way", ["blanked", "replaced", "shares"])
def test_a_row_with_a_value_to_fit_moves_each_sum_by_nearly_its_sensitivity_and_no_more(way):
    most = row_neighbours(way, 0, "cells")
    assert len(most) == 4 and all(NEAR < fraction <= WITHIN for fraction in most.values()), most


@pytest.mark.parametrize("way", ["blanked", "replaced", "shares"])
@pytest.mark.parametrize("classes", [0, 3])
def test_folds_that_follow_groups_keep_every_sensitivity(way, classes):
    most = row_neighbours(way, classes, "cells", (Gradient, Confusion, Bins, Errors), np.arange(ROWS) // 2)
    assert all(0.7 < fraction <= WITHIN for fraction in most.values()), most


def test_the_errors_need_their_clipping(monkeypatch):
    monkeypatch.setattr(mapped_rows, "_beyond", lambda errors, _tube: errors)
    assert min(row_neighbours("blanked", 0, "cells", (Gradient, Errors)).values()) > 2
    monkeypatch.setattr(shared_rows, "_clipped", lambda errors: errors.mask())
    assert row_neighbours("shares", 0, "cells", Errors)[Errors] > 2


@pytest.mark.parametrize("mapping", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_no_feature_map_beats_a_sensitivity_in_the_clear(mapping, classes):
    assert 0.5 < max(row_neighbours("blanked", classes, mapping).values()) <= WITHIN


@pytest.mark.parametrize(
    ("mapping", "classes", "split", "parties"),
    [
        ("linear", 2, "arbitrary", 3),
        ("rbf", 3, "vertical", 3),
        ("poly", 2, "arbitrary", 2),
        ("rbf", 0, "arbitrary", 2),
        ("table", 2, "arbitrary", 3),
    ],
)
def test_no_feature_map_beats_a_sensitivity_on_shares(mapping, classes, split, parties):
    most = row_neighbours("shares", classes, mapping, split=split, parties=parties, keys=1)
    assert 0.5 < max(most.values()) <= WITHIN


def test_the_widest_row_of_overflowing_features_counts_as_too_long():
    """If its squared length wrapped on shares, it could pass for a short row and get a weight."""
    random = np.random.default_rng(4)
    cells, projection = random.normal(size=(40, 2)), random.normal(size=(3, MAX_WIDTH)) * 1e9
    features = Features(kernel=Kernel(name="rbf"), landmarks=cells[:2], projection=projection)
    (lengths,) = on_shares(cells, np.zeros(40), 2, features, [Lengths(rho=1)])
    assert lengths[-1] == 40


def _unweighted(_radius, _power, factors=1.0):
    return np.full((len(EDGES) + 1, np.size(factors)), 2.0**WEIGHT_BITS)


async def _every_player_wins(tournament, prize):
    return join([prize] * (1 + sum(upset.shape[-1] for upset in tournament.upsets)), -1)


async def _every_higher_bin(values, edges, range_bits):
    return await (values[..., None] - np.concatenate([edges, edges[..., -1:]], -1)).is_negative(range_bits)


@pytest.mark.parametrize(
    ("way", "module", "protection", "without", "broken"),
    [
        ("blanked", mapped_rows, "row_weights", _unweighted, (Spread, Clusters, Gradient)),
        ("blanked", mapped_rows, "_ramp", lambda margins: 1.5 - margins, (Gradient,)),
        ("blanked", mapped_rows, "_winners", lambda scores: scores == scores.max(-1)[..., None], (Clusters, Confusion)),
        ("shares", shared_rows, "row_weights", _unweighted, (Spread, Clusters, Gradient)),
        ("shares", Tournament, "award", _every_player_wins, (Clusters, Confusion)),
        ("shares", shared_rows, "_one_hot", _every_higher_bin, (Lengths, Bins)),
    ],
)
def test_each_protection_of_the_row_sums_is_needed(monkeypatch, way, module, protection, without, broken):
    monkeypatch.setattr(module, protection, without)
    most = row_neighbours(way, 3, "cells", broken)
    assert all(most[kind] > 1.1 for kind in broken), most


def column_queries():
    """Some repeat a column, or name one that nobody holds."""
    queries = [Magnitudes(rho=1, columns=columns) for columns in [(0, 1, 2), (1, 1, 1, 0), (2, 99)]]
    for columns, centre, window, radius in [
        ((0, 1, 2), 0, 1, 0.05),
        ((0, 1, 2), 0, 1e3, 0.01),
        ((0, 0, 0, 1, 99), 1e308, 5e-324, 0.6),
        ((0, 1, 2), -3, 1e308, 4),
        ((2,), 0, 1, 1e-200),
    ]:
        same = {"centres": [centre] * len(columns), "windows": [window] * len(columns)}
        queries.append(Moments(rho=1, columns=columns, radius=radius, **same))
    return queries


def column_neighbours(replaced):
    """The changed row lies in two tables, as it may in an arbitrary partition."""
    cells, queries = np.random.default_rng(5).normal(size=(3, ROWS)), column_queries()

    def totals(rows):
        tables = [NumberCells(rows, {0: cells[0].take, 1: cells[1].take}), NumberCells(rows, {2: cells[2].take})]
        return [from_ring(column_sum(query, tables), query.bits) for query in queries]

    sums = []
    for cells[:, CHANGED] in [0, 5e-324, 1, -1, 20, -20, 1e30, -1e308, np.inf, np.nan, [np.nan, 1e30, -0.5]]:
        sums.append(totals(np.arange(ROWS)))
    return furthest(queries, sums, None if replaced else totals(np.delete(np.arange(ROWS), CHANGED)))


@pytest.mark.parametrize("replaced", [False, True])
def test_a_row_moves_each_column_sum_by_nearly_its_sensitivity_and_no_more(replaced):
    most = column_neighbours(replaced)
    assert list(most) == COLUMN_SUMS[1:] and all(NEAR < fraction <= WITHIN for fraction in most.values()), most


def test_a_row_moves_the_size_of_a_cohort_by_its_sensitivity():
    query, other = CohortSize(rho=1), NumberCells(np.arange(7), {})
    sizes = [from_ring(column_sum(query, [NumberCells(np.arange(rows), {}), other]), query.bits) for rows in (4, 5)]
    assert sizes == [11, 11 + query.sensitivity(replaced=False)]


def test_the_moments_need_their_shortening(monkeypatch):
    monkeypatch.setattr(column_sums, "_shortening", lambda squares, _radius: np.ones_like(squares))
    assert column_neighbours(replaced=False)[Moments] > 2


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("groups", [{}, {"well": ("good", "1")}])
def test_a_row_moves_the_counts_of_levels_by_their_sensitivity_and_no_more(replaced, groups):
    frame, names = patients(ROWS)[["ward", "smoker", "a", "label"]].astype(str), ["ward", "smoker", "a"]
    columns = {at: Column(name=name, header=name, kind="text", holders=(0,)) for at, name in enumerate(names)}
    study = SimpleNamespace(label="label", label_groups=groups)
    queries = [Names(rho=1, columns=asked) for asked in [(0, 1, 2, LABEL), (LABEL,), (0, 0, 99, -7)]]

    def counts(rows):
        table, every = table_from(frame), np.arange(len(rows))
        first = Placed(table, {0: columns[0]}, rows, rows, every)
        second = Placed(table, {1: columns[1], 2: columns[2]}, rows, rows, every[:0])
        return [own_levels(study, Alignment(ROWS, [first, second]), query) for query in queries]

    found = []
    for frame.loc[CHANGED] in [
        ["north", "yes", "1", "good"],
        ["only here", "Yes", "1.0", "good."],
        ["", "NA", "1e30", "1.0"],
        ["x" * 240, "no", "-0", "a class of one"],
    ]:
        found.append(counts(np.arange(ROWS)))
    found.append(counts(np.delete(np.arange(ROWS), CHANGED)))
    levels = {level for each in found for counted in each for level in counted}
    *sums, blanked = [[np.array([counted[level] for level in levels]) for counted in each] for each in found]
    assert furthest(queries, sums, None if replaced else blanked)[Names] == pytest.approx(1)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_row_moves_its_tallies_and_its_labels_moments_by_their_sensitivity_and_no_more(replaced):
    """Both tables have the label's column, as in an arbitrary study, but only the first holds this row's label."""
    frame = patients(ROWS)[["ward", "a", "label"]].astype(str).assign(label="1")
    kinds = {"ward": "text", "a": "number"}
    columns = {at: Column(name=name, header=name, kind=kinds[name], holders=(0,)) for at, name in enumerate(kinds)}
    study, wards = SimpleNamespace(label="label", label_groups={}), ("north", "south", "north", "")
    queries = [Tallies(rho=1, levels=levels) for levels in [{0: wards, LABEL: ("1", "1.0", "-9")}, {1: (), 99: wards}]]
    queries += [Magnitudes(rho=1, columns=(LABEL,)), Magnitudes(rho=1, columns=(LABEL, LABEL, 1))]
    queries += [Moments(rho=1, columns=(LABEL,), centres=(0,), windows=(900,), radius=0.001)]

    def totals(rows):
        table, every = table_from(frame), np.arange(len(rows))
        parts = [
            Placed(table, {0: columns[0]}, rows, rows, every),
            Placed(table, {1: columns[1]}, rows, rows, every[:0]),
        ]
        alignment = Alignment(ROWS, parts)
        return [
            from_ring(
                own_tallies(study, alignment, query)
                if isinstance(query, Tallies)
                else column_sum(query, own_numbers(alignment, "label")),
                query.bits,
            )
            for query in queries
        ]

    sums = []
    for frame.loc[CHANGED] in [["north", "1", "1"], ["south", "", "-9"], ["", "1e30", "9"], ["only here", "0", "1e30"]]:
        sums.append(totals(np.arange(ROWS)))
    most = furthest(queries, sums, None if replaced else totals(np.delete(np.arange(ROWS), CHANGED)))
    assert len(most) == 3 and all(NEAR < fraction <= WITHIN for fraction in most.values()), most


def test_every_query_that_releases_anything_is_tested_here():
    def offspring(parent):
        return {kind for child in parent.__subclasses__() for kind in (child, *offspring(child))}

    releases = {kind for kind in offspring(Sum) | set(get_args(AnyQuery)) if "kind" in kind.model_fields}
    # The rest open nothing, but for `Levels`, which opens the counts behind `Names`.
    silent = {"Charge", "Encode", "Features", "Finish", "Levels"}
    assert {kind for kind in releases if kind.__name__ not in silent} == {
        *ROW_SUMS,
        *COLUMN_SUMS,
        Errors,
        Names,
        Tallies,
    }


def test_the_table_of_disclosures_states_each_querys_sensitivity():
    stated = set()
    for query in [
        *row_queries(2),
        *row_queries(3),
        *fitting_queries(),
        *column_queries(),
        Tallies(rho=1, levels={0: ("north",), 1: ()}),
        CohortSize(rho=1),
        Names(rho=1, columns=(0, 1, 2)),
    ]:
        terms = {
            "sqrt": math.sqrt,
            "columns": len(getattr(query, "columns", getattr(query, "levels", ()))),
            "radius": getattr(query, "radius", 0),
        }
        if isinstance(query, Spread):
            products = query.whole_directions.T @ query.whole_directions / 4096**2
            terms |= {"directions": len(products), "stretch": np.linalg.norm(products, np.inf) ** 0.5}
        elif isinstance(query, Gradient | Bins):
            keeping = (~query.folds.left_out(np.arange(ROWS))).sum(axis=1).max()
            terms |= {"outputs": query.outputs, "pulls": keeping * (2 if query.outputs > 2 else 1)}
        for entry in (Disclosure.NAMES, Disclosure.NOISY_LEVELS) if isinstance(query, Names) else [query.tag]:
            stated.add(entry)
            for replaced, formula in enumerate(entry.sensitivity):
                value = eval(formula.replace(" x ", " * "), terms)  # noqa: S307
                assert value == pytest.approx(query.sensitivity(replaced), rel=1e-12)
    assert stated == {entry for entry in Disclosure if entry.sensitivity}
    assert stated == {entry for entry in Disclosure if "noisy" in entry.when}


ONES = np.ones((WIDTH, 1, 1))


@pytest.mark.parametrize(
    ("kind", "fields", "fault"),
    [
        (Features, dict(maps()["rbf"], longest_bits=-30), "only a polynomial"),
        (Features, dict(maps()["cells"], projection=np.ones((5, MAX_WIDTH + 1))), "wrong shape"),
        (Features, dict(maps()["cells"], projection=np.full((5, 1), np.nan)), "not finite"),
        (Spread, {"radius": 1, "directions": np.ones((WIDTH, 1))}, "length at most 1"),
        (Spread, {"radius": 5, "directions": np.eye(WIDTH)}, "less than or equal to 4"),
        (Confusion, {"weights": ONES * MAX_NORM}, "too large"),
        (Confusion, {"weights": ONES, "folds": Folds(models=2)}, "wrong shape"),
        (Gradient, {"weights": ONES, "radius": 1, "class_weights": (1, 2)}, "less than or equal to 1"),
        (Gradient, {"weights": ONES, "radius": 1, "class_weights": (1, -2)}, "greater than or equal to 0"),
        (Gradient, {"weights": ONES, "radius": 1, "class_weights": (1, 1), "tube": -1}, "greater than or equal to 0"),
        (Errors, {"weights": ONES, "aim": MAX_AIM + 1}, "less than or equal to 16"),
        (Bins, {"weights": ONES, "edges": np.array([[1.0], [0.0]])}, "do not rise"),
        (Moments, {"columns": (0,), "centres": (0,), "windows": (0,), "radius": 1}, "greater than 0"),
        (Moments, {"columns": (0,), "centres": (math.inf,), "windows": (1,), "radius": 1}, "finite"),
    ],
)
def test_a_query_for_which_the_bounds_would_not_hold_cannot_be_read(kind, fields, fault):
    with pytest.raises(ValidationError, match=fault):
        kind(**fields, **({} if kind is Features else {"rho": 1}))
