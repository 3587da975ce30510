import numpy as np
import pytest

from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import whiten
from tests.support.feature_maps import exact_kernel, rings
from tests.support.secure_jobs import made_up_rows


@pytest.mark.parametrize("gamma", [0.05, 0.2, 0.5])
def test_made_up_rows_tell_what_the_map_retains_of_real_ones(gamma):
    cells, kernel = rings(2000, 8)[0], Kernel(name="rbf", gamma=gamma)
    made_up = made_up_rows(cells, 300)
    whitening, retained = whiten(kernel, made_up, 100)
    features = exact_kernel(kernel, cells, made_up.landmarks) @ whitening
    assert (features**2).sum(axis=1).mean() == pytest.approx(retained, abs=0.03)


@pytest.mark.parametrize(("gamma", "narrow"), [(0.4, True), (5.0, False)])
def test_only_a_sharp_kernel_takes_a_wide_map(gamma, narrow):
    whitening, _ = whiten(Kernel(name="rbf", gamma=gamma), made_up_rows(rings(2000)[0], 512), 512)
    assert (np.count_nonzero(whitening.any(axis=0)) <= 256) == narrow
