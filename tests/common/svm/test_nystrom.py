import numpy as np
import pytest

from ppsvm_common.svm.nystrom import whitening_matrix


@pytest.mark.parametrize(
    ("floors", "kept"),
    [({}, 3), ({"absolute_floor": 1e-2}, 2), ({"relative_floor": 1e-1}, 1)],
)
def test_whitening_keeps_the_directions_above_the_floors(floors, kept):
    rotation = np.linalg.qr(np.random.default_rng().normal(size=(4, 4)))[0]
    gram = rotation * [100, 1, 1e-3, -5] @ rotation.T
    whitening = whitening_matrix(gram, **floors)
    np.testing.assert_allclose(whitening.T @ gram @ whitening, np.eye(kept), atol=1e-8)
