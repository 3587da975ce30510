"""Sigmoids from noisy histograms, held to the sigmoid that made the counts."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from ppsvm_coordinator.private.judging.sigmoids import NoisyBins

SCORES = np.linspace(-2.5, 2.5, 12)[:, None]


def histograms(rows, slope, offset, noise, random, scores=SCORES):
    sizes = rows * norm.pdf(SCORES) / norm.pdf(SCORES).sum()
    chances = expit(slope * scores + offset)
    sides = (sizes * side + random.normal(0, noise, chances.shape) for side in (1 - chances, chances))
    return NoisyBins(scores, *sides, noise)


@pytest.mark.parametrize(("slope", "offset"), [(1, 0), (4, 0), (0.5, -3.5), (2, 1)])
def test_ample_counts_overrule_the_priors(slope, offset):
    platt = histograms(1e6, slope, offset, 5, np.random.default_rng(0)).platt()
    assert (*platt.slopes, *platt.offsets) == pytest.approx((slope, offset), abs=0.02)


def test_a_rare_class_whose_scores_never_reach_zero_keeps_its_rate():
    scores = -1 + SCORES / 1000
    platt = histograms(1e5, 800, 796, 5, np.random.default_rng(0), scores).platt()
    assert platt.offsets[0] - platt.slopes[0] == pytest.approx(-4, abs=0.05)


def test_each_of_many_outputs_has_its_own_line():
    slopes, offsets = np.array([1.5, 2, 3]), np.array([-2, -1, -3])
    platt = histograms(1e6, slopes, offsets, 5, np.random.default_rng(0), SCORES.repeat(3, axis=1)).platt()
    assert np.allclose([platt.slopes, platt.offsets], [slopes, offsets], atol=0.03)


def test_noise_in_far_bins_neither_flattens_the_sigmoid_nor_moves_the_boundary():
    random = np.random.default_rng(0)
    fits = [histograms(300, 5, 0, 4, random).platt() for _ in range(30)]
    assert np.median([fit.slopes for fit in fits]) > 3.5
    assert max(abs(fit.offsets[0] / fit.slopes[0]) for fit in fits) < 0.2


def test_counts_without_noise_are_not_smoothed():
    negatives, positives = np.array([[[40.0], [5], [30], [1]], [[2], [30], [5], [50]]])
    noisy = NoisyBins(SCORES[::3], negatives, positives, 0)
    (bins,) = noisy.smoothed(noisy.platt())
    assert (bins.negatives, bins.positives) == ((40, 5, 30, 1), (2, 30, 5, 50))
