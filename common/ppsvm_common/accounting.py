"""Between a cost rho in zero-concentrated differential privacy (Bun and Steinke 2016) and its epsilon.

A Gaussian release costs rho = (sensitivity / deviation)^2 / 2, and the costs of releases add up.
"""

import numpy as np

DEFAULT_EPSILON, DEFAULT_DELTA = 30.0, 1e-6
# This fraction of delta is the chance of ever naming a level that only one row has. The rest converts rho to epsilon.
NAMING_FRACTION = 0.1
# Renyi orders. Each gives a true bound, so a coarse list could only make epsilon too high.
_ORDERS = 1 + np.geomspace(1e-4, 1e6, 4000)


def epsilon_of(rho: float, delta: float = DEFAULT_DELTA) -> float:
    return max(0.0, float((_ORDERS * rho + _slack(delta)).min())) if rho > 0 else 0.0


def rho_of(epsilon: float, delta: float = DEFAULT_DELTA) -> float:
    """The largest cost whose epsilon is at most this."""
    return max(0.0, float(((epsilon - _slack(delta)) / _ORDERS).max())) if epsilon > 0 else 0.0


def naming_chance(delta: float, charge: int) -> float:
    """The part of delta for the names that a party's nth charge pays for. All charges together stay in the fraction."""
    return NAMING_FRACTION * delta / (charge * (charge + 1))


def _slack(delta: float) -> np.ndarray:
    """Epsilon less the Renyi divergence, at each order (Canonne, Kamath and Steinke 2020, Proposition 12)."""
    return np.asarray(np.log1p(-1 / _ORDERS) - np.log((1 - NAMING_FRACTION) * delta * _ORDERS) / (_ORDERS - 1))
