"""Which rows are held out together."""

import numpy as np
import pytest

from ppsvm_common.errors import BadInput
from ppsvm_common.svm.folds import NEVER_HELD_OUT, assign_folds, shown_sites
from ppsvm_common.svm.selection import Selection

LABELS = np.repeat([0, 1, 2], [203, 31, 7])


@pytest.mark.parametrize("folds", [2, 5, 10])
def test_each_fold_has_its_part_of_every_class(folds):
    dealt = assign_folds(LABELS, True, Selection(folds=folds))
    for rows in LABELS == 0, LABELS == 1, LABELS == 2, LABELS >= 0:
        assert np.ptp(np.bincount(dealt[rows], minlength=folds)) <= 1


@pytest.mark.parametrize("share", [0.1, 0.25, 0.7])
def test_a_held_out_share_has_its_part_of_every_class(share):
    dealt = assign_folds(LABELS, True, Selection(holdout=share))
    assert set(dealt) == {0, NEVER_HELD_OUT}
    assert abs(np.bincount(LABELS, dealt == 0) - share * np.bincount(LABELS)).max() < 1


def test_a_sorted_file_is_shuffled_by_the_seed():
    values = np.arange(100.0)
    first, again, other = (assign_folds(values, False, Selection(seed=seed)) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).mean() > 0.5
    assert abs(np.corrcoef(values, first)[0, 1]) < 0.3


def test_held_out_counts_do_not_follow_from_a_partys_class_counts():
    def held(secret):
        shares = np.linspace(0.2, 0.4, 12)
        return tuple(np.sum(assign_folds(LABELS, True, Selection(holdout=s), "", secret)[:203] == 0) for s in shares)

    assert len({held(bytes([number])) for number in range(20)}) > 15


def visits():
    """Each row's class, and its patient. One patient in ten has the rare class, at some visits."""
    random = np.random.default_rng(0)
    patients = random.integers(600, size=2000)
    return (patients % 10 == 0) & (random.random(2000) < 0.7), patients


@pytest.mark.parametrize("options", [{"folds": 5}, {"holdout": 0.2}])
def test_groups_stay_whole_and_a_fold_has_its_part_of_the_rows_and_of_a_rare_class(options):
    rare, patients = visits()
    dealt = assign_folds(rare, True, Selection(fold_by="patient", **options), groups=patients)
    assert len(set(zip(patients, dealt, strict=True))) == len(set(patients))
    for fold in range(dealt.max() + 1):
        assert np.mean(dealt == fold) == pytest.approx(0.2, abs=0.01)
        assert np.mean(dealt[rare] == fold) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("options", [{"folds": 5}, {"holdout": 0.2}])
def test_a_fold_follows_from_the_seed_and_tells_nothing_of_its_groups_number(options):
    rare, patients = visits()
    renumbered = np.random.default_rng(1).permutation(600)[patients]
    first, again, other = (
        assign_folds(rare, True, Selection(fold_by="patient", seed=seed, **options), groups=groups)
        for seed, groups in [(0, patients), (0, renumbered), (1, patients)]
    )
    assert (first == again).all() and (first != other).mean() > 0.2


def test_as_many_groups_as_folds_are_enough():
    groups = np.repeat(np.arange(5), [200, 3, 31, 2, 5])
    assert set(assign_folds(LABELS, True, Selection(fold_by="ward", folds=5), groups=groups)) == set(range(5))
    for options in {"folds": 6}, {"holdout": 0.1}:
        with pytest.raises(BadInput, match='"ward" has too few different values'):
            assign_folds(LABELS, True, Selection(fold_by="ward", **options), groups=groups)


@pytest.mark.parametrize(
    ("rows", "shown"), [([30, 10, 20], [0, 1, 2]), ([30, 4, 20], [0]), ([30, 4, 6, 20], [0, 3]), ([30, 0, 20], [0, 2])]
)
def test_no_small_site_is_shown_nor_follows_from_the_others(rows, shown):
    assert shown_sites(rows, 10) == shown
