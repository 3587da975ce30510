"""A classifier's figures, pooled and by site, from counts of its scores."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.estimates import estimated
from ppsvm_common.svm.metrics import Validation
from ppsvm_coordinator.private.judging.scores import Scorer, scored_rows, whole_confusion
from ppsvm_coordinator.private.judging.sigmoids import NoisyBins

_FEW_SITES = 4  # The total of more sites' counts is too noisy, so a pooled one is bought too.
_CONFUSION_PART = 1 / 3  # With more than two classes.
_Counts = TypeVar("_Counts")


async def judge_classifier(
    scorer: Scorer,
    rho: float | None,
    class_counts: Sequence[int],
    platt: Platt | None,
    deciding: Platt | None,
    *,
    own_rows: bool = True,
) -> Validation:
    """With no `rho` the counts are exact. Unless these are the model's `own_rows`, its `class_counts` are a guess.

    `platt` gives the probabilities that are judged. With `deciding`, its most probable class is predicted.
    """
    sums, splits = scorer.sums, scorer.folds.models
    if len(class_counts) > 2:
        (bins,) = await scorer.histograms(rho and rho * (1 - _CONFUSION_PART))
        predicting = scorer.most_probable(deciding) if deciding else scorer
        pooled, by_site = await pooled_and_by_site(
            scorer, rho and rho * _CONFUSION_PART, predicting.confusions, added_counts
        )
        known = np.multiply(class_counts, scorer.rows / sums.rows) if own_rows else np.array([scorer.rows])
        whole = _validation(scorer.rows, splits, *pooled, bins, known=known if rho else None)
        sizes = [None if rows is None or not rho else np.array([rows]) for rows in _site_rows(scorer)]
        sites = [_validation(None, splits, *own, known=size) for own, size in zip(by_site, sizes, strict=False)]
    else:
        cut = -deciding.offsets[0] / deciding.slopes[0] if deciding else 0.0

        async def histograms(rho: float | None, by_site: bool) -> list[NoisyBins]:
            rows = min(scorer.rows, scored_rows(min(sums.sites.values()), scorer.folds)) if by_site else scorer.rows
            rarest = max(1.0, rows * min(class_counts) / sum(class_counts))
            return await scorer.histograms(rho, by_site=by_site, cut=cut, rarest=rarest)

        def judged(rows: int | None, bins: NoisyBins) -> Validation:
            above = bins.scores[:, 0] > cut
            sides = np.column_stack([~above, above])
            counts = np.hstack([bins.negatives, bins.positives]).T @ sides
            return _validation(rows, splits, counts, bins.noise * np.sqrt(sides.sum(axis=0)), bins, platt)

        bins, site_bins = await pooled_and_by_site(scorer, rho, histograms, _added_bins)
        whole, sites = judged(scorer.rows, bins), [judged(None, own) for own in site_bins]
    return with_sites(scorer, whole, sites)


async def pooled_and_by_site(
    scorer: Scorer,
    rho: float | None,
    ask: Callable[[float | None, bool], Awaitable[list[_Counts]]],
    add: Callable[[list[_Counts]], _Counts],
) -> tuple[_Counts, list[_Counts]]:
    """`ask(rho, by_site)` returns each site's counts, or the pooled ones alone."""
    sites = len(scorer.sums.sites)
    if sites < 2:
        return (await ask(rho, False))[0], []
    if rho is None or sites <= _FEW_SITES:
        by_site = await ask(rho, True)
        return add(by_site), by_site
    return (await ask(rho / 2, False))[0], await ask(rho / 2, True)


def with_sites(scorer: Scorer, whole: Validation, sites: Sequence[Validation]) -> Validation:
    """A site keeps only its estimates."""
    kept = {
        name: own.model_copy(update={"rows": rows or own.rows, "bins": (), "cutoffs": (), "calibration": ()})
        for name, rows, own in zip(scorer.sums.sites, _site_rows(scorer), sites, strict=False)
    }
    return whole.model_copy(update={"sites": kept})


def _site_rows(scorer: Scorer) -> list[int | None]:
    """Each site's scored rows. Their number is public, unless there is a cohort."""
    sizes = scorer.sums.sites.values()
    return [scored_rows(rows, scorer.folds) if sum(sizes) == scorer.sums.rows else None for rows in sizes]


def added_counts(by_site: list[tuple[Floats, float]]) -> tuple[Floats, float]:
    return np.sum([counts for counts, _ in by_site], axis=0), by_site[0][1] * math.sqrt(len(by_site))


def _added_bins(by_site: list[NoisyBins]) -> NoisyBins:
    (negatives, positives), noise = added_counts(
        [(np.stack([own.negatives, own.positives]), own.noise) for own in by_site]
    )
    return replace(by_site[0], negatives=negatives, positives=positives, noise=noise)


def _validation(
    rows: int | None,
    splits: int,
    confusion: Floats,
    noise: Floats | float,
    bins: NoisyBins | None = None,
    platt: Platt | None = None,
    known: Floats | None = None,
) -> Validation:
    """Without `rows`, it is a site's: its rows are as counted, and it needs no curves. `known` is for `estimated`."""
    counted = rows or max(1, round(confusion.sum()))
    smooth = bins.smoothed(bins.platt()) if bins and rows else ()
    plain = Validation.of(whole_confusion(confusion, counted), splits, bins=smooth).model_copy(update={"rows": counted})
    return estimated(plain, confusion, bins.outputs() if bins else (), platt, noise=noise, rows=known)
