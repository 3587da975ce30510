"""Which rows are held out together."""

import numpy as np
import pytest

from ppsvm_common.svm.folds import NEVER_HELD_OUT, assign_folds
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
        return tuple(np.sum(assign_folds(LABELS, True, Selection(holdout=s), 0, secret)[:203] == 0) for s in shares)

    assert len({held(bytes([number])) for number in range(20)}) > 15
