import numpy as np

from ppsvm_common.svm.outputs import OutputLayout


def test_pairs_are_in_libsvms_order_but_two_classes_are_positive_for_the_second():
    assert OutputLayout(4).pairs() == [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    for voting in "one-against-one", "one-against-rest":
        assert OutputLayout(2, voting).winners(np.array([[1.0], [0], [-1]])).tolist() == [1, 0, 0]


def test_each_class_has_a_slot_for_each_other_class():
    assert OutputLayout(3).pair_slots().tolist() == [[0, 1, 3], [2, 4, 5]]


def test_a_tied_vote_goes_to_the_first_class():
    assert OutputLayout(3).winners(np.array([[1.0, -1, 1], [-1, -1, -1], [-1, 1, 1]])).tolist() == [0, 2, 1]


def test_against_the_rest_the_highest_score_wins():
    assert OutputLayout(3, "one-against-rest").winners(np.array([[-3.0, -1, -2]])).tolist() == [1]
