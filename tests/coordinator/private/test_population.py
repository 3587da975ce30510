import numpy as np

from ppsvm_coordinator.private.population import _at_least


def test_clusters_keep_some_spread_where_noise_has_taken_it_all():
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    within = _at_least(turn @ np.diag([-0.1, 0.5]) @ turn.T, 0.04 * np.eye(2))
    np.testing.assert_allclose(turn.T @ within @ turn, np.diag([0.04, 0.5]), atol=1e-12)
