"""Noisy counts become figures that a model can store, however large the noise is."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import Folds
from ppsvm_coordinator.private.judging.scores import Scorer, scored_rows, whole_confusion

WEIGHTS = np.array([1.0, 0.0]).reshape(2, 1, 1)  # The features are a score and a constant.


def descent_with(rows, answer, made_up=None):
    async def total(query):
        return np.asarray(answer(query), float)

    sums = SimpleNamespace(rows=rows, noise=Noise(2, horizontal=True), total=total)
    return SimpleNamespace(sums=sums, features=SimpleNamespace(made_up=made_up, constant=1.0))


def counted(rows, noisy, folds=None):
    return whole_confusion(np.array(noisy, float), scored_rows(rows, folds or Folds()))


@pytest.mark.parametrize(
    "folds", [Folds(), Folds(models=3), Folds(holdout=0.1), Folds(holdout=1 / 3), Folds(holdout=0.7)]
)
@pytest.mark.parametrize("rows", [10, 101, 3000])
def test_the_scored_rows_are_those_that_the_parties_score(folds, rows):
    assert scored_rows(rows, folds) == len(folds.scored(np.arange(rows))[0])


def test_true_counts_are_unchanged():
    assert counted(100, [[40, 0], [7, 53]]).tolist() == [[40, 0], [7, 53]]


def test_a_negative_count_is_taken_from_the_others():
    assert counted(100, [[54, -9], [4, 51]]).tolist() == [[51, 0], [1, 48]]


@pytest.mark.parametrize("noise", [1, 100, 1e6])
def test_counts_are_whole_and_never_more_than_the_scored_rows(noise):
    for noisy in np.random.default_rng(0).normal(12, noise, (100, 2, 2)):
        counts = counted(100, noisy, Folds(holdout=0.5))
        assert counts.dtype.kind == "i" and counts.min() >= 0 and 1 <= counts.sum() <= 50


def binned(rows, noise, rho=1.0):
    random = np.random.default_rng(0)
    sides = np.arange(rows) % 2
    scores = random.normal(size=rows) + 1.5 * sides

    features = np.column_stack([scores, np.ones(rows)])

    def answer(query):
        counts = np.zeros(query.shape)
        np.add.at(counts, (np.searchsorted(query.edges[:, 0], features @ query.weights.ravel()), 0, sides), 1)
        return counts + random.normal(0, noise, counts.shape)

    (noisy,) = asyncio.run(Scorer.of(descent_with(rows, answer, features), WEIGHTS, Folds()).histograms(rho))
    (bins,) = noisy.smoothed(noisy.platt())
    return bins, roc_auc_score(sides, scores)


@pytest.mark.parametrize(("noise", "error"), [(0, 0.005), (10, 0.02)])
def test_the_bins_give_the_auc(noise, error):
    bins, auc = binned(10_000, noise, rho=1 / max(noise, 1e-6) ** 2)
    assert bins.auc() == pytest.approx(auc, abs=error) and sum(bins.positives) == pytest.approx(5000, abs=15 * noise)


def test_there_are_fewer_bins_where_there_is_more_noise():
    assert len(binned(1000, 0, rho=1e-4)[0].scores) < len(binned(1000, 0, rho=1.0)[0].scores)


def test_bins_of_pure_noise_still_make_a_curve():
    bins, _ = binned(10, 1e4)
    assert 0 <= bins.auc() <= 1 and list(bins.scores) == sorted(bins.scores)
