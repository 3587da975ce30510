"""Why some rows are in no count."""

import numpy as np
import pytest

from ppsvm_coordinator.private.verdict import Verdict


@pytest.mark.parametrize(("too_long", "cause"), [(0, "classes are new"), (1000, "too long for the sums")])
def test_rows_that_are_too_long_are_not_taken_for_a_new_class(figures, too_long, cause):
    verdict = Verdict(figures.bought.summary, np.diag([2700, 6300]), 1.0, too_long)
    (notice,) = verdict.omissions({})
    assert "About 1,000 rows" in notice and cause in notice
    assert verdict.has_new_classes == (not too_long)
