import pytest

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.description import Description, TableInfo
from ppsvm_common.study.policy import Policy
from ppsvm_coordinator.private.quote import Quote


def party(rows, has_label=True, spent_rho=0.0, **policy):
    table = TableInfo(columns=(), rows=rows, has_label=has_label, has_id=True)
    return Description(digests={}, policy=Policy(**policy), spent_rho=spent_rho, tables=(table,))


def quote(partition, *parties, epsilon=None, stored=()):
    return Quote.of(partition, parties, SvmOptions(), epsilon, list(stored))


def test_a_first_job_is_quoted_from_two_classes_to_many():
    first = quote("horizontal", party(4000), party(6000))
    assert (first.least, first.most) == tuple(first.spending.job(10_000, classes, encodes=True) for classes in (2, 3))
    assert first.least < first.most


def test_stored_figures_make_the_cost_lower_and_certain(figures):
    later = quote("horizontal", party(4000), party(6000), stored=[figures])
    assert later.least == later.most == later.spending.model(10_000, 2)
    grown = quote("horizontal", party(40_000), party(6000), stored=[figures])
    assert grown.least == grown.spending.job(46_000, 2, encodes=True)


def test_a_vertical_quote_rests_on_the_smallest_table_and_allows_for_a_smaller_overlap():
    vertical = quote("vertical", party(900_000), party(200_000, has_label=False))
    assert vertical.least == vertical.spending.job(200_000, 2, encodes=True)
    assert vertical.most == vertical.spending.job(100_000, 3, encodes=True)


@pytest.mark.parametrize(("partition", "most"), [("horizontal", 18), ("vertical", 24), ("arbitrary", 24)])
@pytest.mark.parametrize("rows", [0, 1, 460, 15_000, 10**7])
def test_the_stated_epsilon_is_bounded(partition, most, rows):
    stated = quote(partition, party(rows), party(rows))
    assert 0 < stated.least <= stated.most and epsilon_of(stated.most) <= most


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_an_epsilon_that_is_asked_for_is_quoted_at_the_strictest_delta(partition):
    asked = quote(partition, party(500), party(500, dp_delta=1e-9), epsilon=5)
    assert asked.delta == 1e-9 and asked.least == asked.most and epsilon_of(asked.most, 1e-9) == pytest.approx(5)


def test_the_most_shrinks_to_the_smallest_balance_but_never_below_the_least():
    def with_left(rho):
        return quote("horizontal", party(5000), party(5000, spent_rho=Policy().budget_rho - rho))

    assert with_left(1.5).most == pytest.approx(1.5)
    assert with_left(0.1).most == with_left(0.1).least > 0.1


def test_a_tiny_epsilon_is_not_taken_for_none():
    assert 0 < quote("horizontal", party(500), party(500), epsilon=1e-300).most < 1e-9
