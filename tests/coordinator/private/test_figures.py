import dataclasses
import os

import numpy as np
import pytest

from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Encoding, TextColumn
from ppsvm_common.errors import BadInput
from ppsvm_coordinator.private.figures import Figures, summary_of


def column(name, kind="number"):
    return Column(name=name, header=name, kind=kind, holders=(0, 1))


AGE, WARD, DOSE = column("age"), column("ward", "text"), column("dose")


def test_saved_figures_come_back_whole_and_only_their_owner_can_read_them(figures, terms, tmp_path):
    assert Figures.stored(tmp_path, terms, [AGE]) == []
    figures.save()
    (found,) = Figures.stored(tmp_path, terms, [AGE, WARD, DOSE])
    assert found.bought == figures.bought and figures.path.stat().st_mode & 0o077 == 0
    np.testing.assert_equal(vars(found.population), vars(figures.population))


def test_the_newest_come_first(figures, terms, tmp_path):
    paths = [figures.path.with_stem(name) for name in "bca"]
    for age, path in enumerate(paths):
        dataclasses.replace(figures, path=path).save()
        os.utime(path, (1000 - age,) * 2)
    assert [each.path for each in Figures.stored(tmp_path, terms, [AGE])] == paths


@pytest.mark.parametrize(
    ("change", "columns", "found"),
    [
        ({"name": "renamed"}, [DOSE], 1),
        ({}, [AGE, column("weight")], 0),
        ({}, [column("age", "text")], 0),
        ({"label": "outcome"}, [AGE], 0),
        ({"label_groups": {"ill": ("1",)}}, [AGE], 0),
        ({"partition": "vertical"}, [AGE], 0),
    ],
)
def test_they_are_found_only_for_the_same_terms_and_known_columns(figures, terms, tmp_path, change, columns, found):
    figures.save()
    assert len(Figures.stored(tmp_path, terms.model_copy(update=change), columns)) == found


def test_a_file_that_is_damaged_anywhere_is_a_miss_or_unchanged(figures, terms, tmp_path):
    figures.save()
    raw = figures.path.read_bytes()
    for at in range(len(raw)):
        figures.path.write_bytes(raw[:at] + bytes([raw[at] ^ 1 << at % 8]) + raw[at + 1 :])
        for found in Figures.stored(tmp_path, terms, [AGE]):
            assert found.bought == figures.bought
            np.testing.assert_equal(vars(found.population), vars(figures.population))


@pytest.mark.parametrize(
    "change",
    [
        {"bought": np.frombuffer(b'{"version": 2}', np.uint8)},
        {"centres": np.zeros((2, 3))},
        {"covariance": np.full((4, 4), np.nan)},
    ],
    ids=["a later version", "a wrong shape", "not finite"],
)
def test_a_whole_file_with_the_wrong_content_is_a_miss(figures, terms, tmp_path, change):
    figures.save()
    np.savez(figures.path, **dict(np.load(figures.path)) | change)
    assert Figures.stored(tmp_path, terms, [AGE]) == []


@pytest.mark.parametrize(
    ("rows", "rho", "serves"),
    [
        (10_000, 0.01, True),
        (14_000, 1, True),
        (7000, 0.3, True),
        (16_000, 0.3, False),
        (6000, 0.3, False),
        (10_000, 2, False),
    ],
)
def test_they_serve_a_table_of_about_their_size_and_a_job_of_about_their_cost(figures, rows, rho, serves):
    assert figures.serves(rows, rho) == serves


def test_a_job_gets_its_own_columns_rows_and_scale(figures):
    summary, population = figures.for_job([DOSE, WARD], 12_000, "none")
    dose, ward = summary.encoding.columns
    assert (dose.present, dose.mean, ward.counts) == (12_000, 1, {"east": 4800, "west": 7200})
    assert (summary.rows, summary.class_counts, summary.encoding.scale) == (12_000, (3600, 8400), "none")
    assert summary.bound_bits == 3  # A dose is clipped at 1 + 3 x 2.
    assert population.centres.tolist() == [[3, 1, 2], [7, 5, 6]] and population.covariance.diagonal().tolist() == [
        4,
        2,
        3,
    ]


def test_an_encoding_without_features_is_refused():
    encoding = Encoding(rows=50, scale="standard", columns=(TextColumn(name="ward", counts={}),), clip=3)
    with pytest.raises(BadInput, match="nothing to train on"):
        summary_of(encoding, {"ill": 20, "well": 30})
