"""Each published protocol gives the pooled Gram matrix, and so LIBSVM's classifier on the pooled table."""

import numpy as np
import pytest
from sklearn import svm

from ppsvm.api.local_fit import pose
from ppsvm.audit.baselines.grams import PROTOCOLS, block_grid, factor_of
from ppsvm.audit.baselines.members import PartyBlock, Views, deal
from ppsvm.audit.baselines.product import method_5_1
from ppsvm.audit.baselines.random_kernel import random_kernel
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.split import Split
from ppsvm_common.data.blocks import Region
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.solvers.problem import Problem
from tests.support.studies import PARTITIONS, assert_scores_agree, encode_with_pandas, patients

FRAME = patients(150)
POOLED = encode_with_pandas(FRAME)
PROBLEM, *_ = pose(table_from(FRAME), ColumnRoles(label="label"), SvmOptions(), ColumnOptions())


def blocks_of(partition):
    return deal(PROBLEM.rows, PROBLEM.summary.encoding, Split(partition=partition))


def held(table, rows, features, party):
    return PartyBlock.of(table, Region(np.array(rows), np.array(features)), party)


@pytest.mark.parametrize("partition", PARTITIONS)
def test_each_chapter_gives_the_pooled_gram_matrix_and_classifier(partition):
    gram = PROTOCOLS[partition](blocks_of(partition), Views())
    np.testing.assert_allclose(gram, POOLED @ POOLED.T, atol=1e-7)
    factor = factor_of(gram)
    for kernel in "linear", "rbf":
        solved = Problem(PROBLEM.summary, factor, PROBLEM.targets, PROBLEM.weights).solve(SvmOptions(kernel=kernel))
        expected = svm.SVC(kernel=kernel).fit(POOLED, FRAME.label).decision_function(POOLED)
        assert_scores_agree(solved.predictor.scores(factor)[:, 0], expected)


def test_the_grid_refines_blocks_whose_edges_do_not_line_up():
    table = np.random.default_rng(0).normal(size=(6, 3))
    pinwheel = [
        held(table, [0, 1], [0, 1], 0),
        held(table, [0, 1, 2, 3], [2], 1),
        held(table, [4, 5], [1, 2], 2),
        held(table, [2, 3, 4, 5], [0], 0),
        held(table, [2, 3], [1], 1),
    ]
    np.testing.assert_allclose(block_grid(pinwheel, Views()), table @ table.T, atol=1e-7)


def test_method_5_1_ends_with_two_masked_summands_and_sends_no_plain_cell():
    table, views = np.random.default_rng(0).normal(size=(50, 4)), Views()
    first, second = held(table, range(20), range(4), 0), held(table, range(20, 50), range(4), 1)
    summands = method_5_1(first, second, views)
    np.testing.assert_allclose(sum(summands), table[:20] @ table[20:].T, atol=1e-7)
    assert all(summand.std() > 1e3 for summand in summands)
    (lists,) = views.seen_by(1, "lists")
    assert lists.array.shape == (64, 4, 20, 4)
    assert lists.array.std(axis=(2, 3)).min() > 1e3
    assert not hasattr(lists.about[0], "values")
    assert len(views.seen_by(0, "transferred")) == 64
    assert not views.seen_by(0, "lists") + views.seen_by(1, "transferred") + views.published


@pytest.mark.parametrize(("partition", "width"), [("vertical", 15), ("horizontal", 9), ("arbitrary", 1)])
def test_the_baseline_is_the_pooled_table_times_a_matrix_too_narrow_to_invert(partition, width):
    views = Views()
    kernel = random_kernel(blocks_of(partition), views)
    matrix = np.zeros((width, POOLED.shape[1]))
    for message in (message for party in range(3) for message in views.seen_by(party, "random matrix")):
        matrix[:, message.about[0].features] = message.array
    np.testing.assert_allclose(kernel, POOLED @ matrix.T, atol=1e-8)
