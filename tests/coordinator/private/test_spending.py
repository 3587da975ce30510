import itertools
import re

import numpy as np
import pytest

from ppsvm_common.accounting import epsilon_of, rho_of
from ppsvm_common.errors import BadInput
from ppsvm_common.study.policy import Policy
from ppsvm_common.sums.bounds import MAX_WIDTH
from ppsvm_coordinator.private.spending import Spending

SIZES = np.unique(np.geomspace(1, 1e8, 60).astype(int)).tolist()
BOTH = [True, False]


@pytest.mark.parametrize("linear", BOTH)
@pytest.mark.parametrize(("horizontal", "most", "most_when_large"), [(True, 18, 4), (False, 24, 8)])
def test_a_default_jobs_epsilon_is_bounded(horizontal, linear, most, most_when_large):
    spending = Spending(horizontal, linear)
    costs = [spending.job(rows, classes, encodes=True) for rows, classes in itertools.product(SIZES, (2, 3, 100))]
    assert min(costs) > 0 and epsilon_of(max(costs)) <= most
    assert epsilon_of(spending.job(30_000, 2, encodes=True)) <= most_when_large


@pytest.mark.parametrize(("rows", "linear", "models"), [(920, True, 10), (920, False, 3), (30_000, False, 50)])
def test_the_default_budget_lasts(rows, linear, models):
    costs = [Spending(True, linear).job(rows, 2, encodes=not earlier) for earlier in range(models)]
    assert sum(costs) <= Policy().budget_rho


@pytest.mark.parametrize(("horizontal", "linear"), list(itertools.product(BOTH, BOTH)))
def test_fewer_rows_and_more_classes_never_cost_less(horizontal, linear):
    spending = Spending(horizontal, linear)
    two, many = (np.array([spending.job(rows, classes, encodes=True) for rows in SIZES]) for classes in (2, 3))
    assert (np.diff(two) <= 1e-12).all() and (many >= two).all()


def test_a_cost_that_is_asked_for_is_the_whole_jobs():
    spending = Spending(horizontal=True, linear=True, asked=0.5)
    assert [spending.job(1000, 2, encodes=encodes) for encodes in BOTH] == [0.5, 0.5]
    assert 0 < spending.encoding(1000) < 0.5


@pytest.mark.parametrize("horizontal", BOTH)
def test_the_sizes_that_a_refusal_names_are_accepted(horizontal):
    spending = Spending(horizontal, linear=False)
    with pytest.raises(BadInput, match="60 rows are too few for 500 columns") as refusal:
        spending.check_size(60, 500, spending.encoding(60), 1e-6)
    rows, columns = map(int, re.findall(r"take (\d+) rows, at most (\d+) columns", refusal.value.text)[0])
    spending.check_size(rows, 500, spending.encoding(rows), 1e-6)
    spending.check_size(60, columns, spending.encoding(60), 1e-6)
    epsilon = float(re.findall(r"--dp-epsilon (\S+)", refusal.value.text)[0])
    spending.check_size(60, 500, Spending(horizontal, False, rho_of(epsilon, 1e-6)).encoding(60), 1e-6)
    with pytest.raises(BadInput, match="too few"):
        spending.check_size(60, columns + 2, spending.encoding(60), 1e-6)


def test_too_many_columns_are_refused_whatever_the_rows():
    with pytest.raises(BadInput, match="--drop"):
        Spending(horizontal=True, linear=True).check_size(10**8, MAX_WIDTH, 1.0, 1e-6)
