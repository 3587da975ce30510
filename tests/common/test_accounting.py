"""Epsilon, against Google's dp-accounting."""

import math

import dp_accounting
import numpy as np
import pytest

from ppsvm_common import accounting
from ppsvm_common.accounting import NAMING_FRACTION, epsilon_of, naming_chance, rho_of


def theirs(rho, delta):
    """For 30 releases of unequal costs that add up to rho."""
    accountant = dp_accounting.rdp.RdpAccountant(1 + np.geomspace(0.011, 1e4, 1500))
    for part, count in (0.7, 10), (0.3, 20):
        accountant.compose(dp_accounting.GaussianDpEvent(math.sqrt(count / (2 * rho * part))), count)
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize("delta", [1e-2, 1e-6, 1e-15])
@pytest.mark.parametrize("rho", [0.01, 0.28, 4, 9, 1000])
def test_epsilon_is_that_of_dp_accounting_at_nine_tenths_of_delta(rho, delta):
    assert epsilon_of(rho, delta) == pytest.approx(theirs(rho, 0.9 * delta), rel=1e-4)
    # No accountant can go below the exact figure for a Gaussian.
    assert epsilon_of(rho, delta) > dp_accounting.get_epsilon_gaussian(1 / math.sqrt(2 * rho), 0.9 * delta)


def test_it_would_not_be_if_the_names_had_no_part_of_delta(monkeypatch):
    monkeypatch.setattr(accounting, "NAMING_FRACTION", 0)
    assert epsilon_of(4) != pytest.approx(theirs(4, 0.9e-6), rel=1e-4)


@pytest.mark.parametrize("delta", [1e-2, 1e-6, 1e-15])
@pytest.mark.parametrize("epsilon", [1e-3, 0.5, 3, 30, 1e6, 1e12])
def test_rho_of_inverts_it(epsilon, delta):
    rho = rho_of(epsilon, delta)
    assert epsilon_of(rho, delta) == pytest.approx(epsilon, rel=1e-9) and epsilon_of(rho * 1.001, delta) > epsilon


def test_nothing_costs_nothing():
    assert epsilon_of(0) == rho_of(0) == 0


def test_all_charges_together_stay_within_the_names_part_of_delta():
    assert 0.999 < math.fsum(naming_chance(1e-6, charge) for charge in range(1, 10_000)) / (NAMING_FRACTION * 1e-6) < 1
