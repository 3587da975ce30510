"""Each attack finds what is there, and only that."""

import itertools

import numpy as np
import pytest
from scipy.stats import ortho_group

from ppsvm.api.local_fit import fit_table
from ppsvm.api.options import Settings
from ppsvm.audit import attacks, membership, scoring
from ppsvm.audit.equations import Equations
from ppsvm.audit.matching import in_true_order
from ppsvm.audit.traffic import attack_view
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from tests.support.studies import encode_with_pandas, patients

TABLE = encode_with_pandas(patients(300))
FACTORIAL = np.array(list(itertools.product([-1.0, 1.0], [-1.0, 0.0, 1.0], [-1.0, 1.0], range(5))))


def disguised(table, seed=0):
    """As a coordinator has it: in another order, and rotated."""
    random = np.random.default_rng(seed)
    return random.permutation(table) @ ortho_group.rvs(table.shape[1], random_state=random)


@pytest.mark.parametrize("table", [TABLE, FACTORIAL, np.repeat(TABLE[:40, 5:], 3, axis=0)])
def test_rows_are_matched_even_where_many_look_alike(table):
    matched, centred = in_true_order(3 * disguised(table), table) / 3, table - table.mean(axis=0)
    matched -= matched.mean(axis=0)
    np.testing.assert_allclose(matched @ matched.T, centred @ centred.T, atol=1e-8)


@pytest.mark.parametrize("width", [1, 2, 10])
def test_noise_is_not_matched_to_a_table(width):
    noise = np.random.default_rng(0).uniform(-1, 1, (300, width))
    assert in_true_order(noise, TABLE[:, :width]) is None


def test_known_rows_give_their_fraction_of_the_columns():
    table = np.random.default_rng(0).normal(size=(2000, 20))
    assert scoring.known_rows_recovered(table, table, 10).recovered == pytest.approx(0.5, abs=0.03)
    assert scoring.known_rows_recovered(table, table, 30) == pytest.approx((1, 0, False), abs=0.002)


def test_decoy_lists_give_way_even_for_fewer_cells_than_matrices():
    random = np.random.default_rng(0)
    secret, lists = random.normal(size=(60, 3)), random.normal(size=(64, 4, 60, 3)) * 1e4
    lists[-1, 2] = secret - lists[:-1, 1].sum(axis=0)
    np.testing.assert_allclose(attacks.from_decoy_lists(lists), secret, atol=1e-8)


def decoy_lists():
    lists = np.random.default_rng(0).normal(size=(64, 4, 100, TABLE.shape[1])) * 1e4
    lists[-1, 0] = TABLE[:100][::-1] - lists[:-1, 0].sum(axis=0)
    return lists


@pytest.mark.parametrize(
    ("leak", "attack"),
    [
        (disguised(TABLE), "binary-columns"),
        (disguised(TABLE) @ disguised(TABLE).T, "known-30"),
        (np.rint(disguised(TABLE[:100]) * 2**16), "cross-block"),
        (decoy_lists(), "decoy-lists"),
    ],
)
def test_a_leak_planted_among_noise_is_found(leak, attack):
    noise = list(np.random.default_rng(0).uniform(-(2.0**63), 2.0**63, (3, 100_000)))
    blocks = np.split(TABLE, 3)
    assert attack_view(noise, TABLE, blocks, 3)[attack].recovered < 0.05
    assert attack_view([*noise, leak.ravel()], TABLE, blocks, 3)[attack].recovered > 0.99


def test_a_model_with_more_weights_than_rows_names_its_members():
    random = np.random.default_rng(0)
    cells, classes = random.normal(size=(100, 150)), random.integers(2, size=100)

    def advantage(trained_on):
        columns = {f"x{at}": column for at, column in enumerate(cells[trained_on].T)}
        table = table_from(columns | {"label": classes[trained_on]})
        options = SvmOptions(solver="surrogate", kernel="linear", C=0.001)
        model = fit_table(table, ColumnRoles(label="label"), Settings(options, ColumnOptions(scale="none"))).model
        equations = Equations.of_weights(model, None, cells)
        return scoring.members_recovered(membership.from_equations(equations, cells, classes, 50), 50)

    assert advantage(slice(50)).recovered == pytest.approx(1)
    assert advantage(slice(0, 100, 2)).recovered < 0.3


def test_equal_evidence_names_nobody():
    assert scoring.members_recovered([np.ones(100)], 80).recovered == pytest.approx(0)
