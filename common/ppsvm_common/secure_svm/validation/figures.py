"""The best candidate's figures, pooled and by site, from the totals that are opened for them."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.mpc import Fixed
from ppsvm_common.secure_svm.validation.bins import Histogram
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.estimates import estimated, from_confusion, from_scores
from ppsvm_common.svm.folds import shown_sites
from ppsvm_common.svm.metrics import Estimate, ScoreBins, Validation
from ppsvm_common.svm.score_counts import ScoreCounts

_FEWEST_BINS = 4  # With fewer, a figure would be mostly a guess at how the rows lie within them.
_GRID = np.linspace(-7, 7, 57)


@dataclass(frozen=True)
class OpenedTotals:
    confusion: Floats
    auc: float | None = None  # From finer bins than those that are opened.
    bins: tuple[ScoreBins, ...] = ()

    @classmethod
    async def by_site(cls, histogram: Histogram, counts: Fixed, threshold: float, min_rows: int) -> dict[int, Self]:
        """Open the totals of the sites that have enough rows. As in the other modes, an AUC needs two classes."""
        rows = histogram.held_out.site_rows
        if not (shown := shown_sites(rows, min_rows)):
            return {}
        confusions = dict(zip(shown, await counts[shown].open(Disclosure.CONFUSION), strict=True))
        aucs, bins = dict[int, float](), dict[int, tuple[ScoreBins, ...]]()
        if histogram.held_out.outputs == 1:
            sides = {site: own.sum(axis=1) for site, own in confusions.items()}
            aucs = await histogram.open_site_aucs({site: own for site, own in sides.items() if own.all()})
            # The sites share their bins' edges, so a small one would leave all the others with few bins.
            bins = await histogram.open_site_bins(shown_sites(rows, 2 * _FEWEST_BINS * min_rows), threshold, min_rows)
        return {site: cls(own, aucs.get(site), bins.get(site, ())) for site, own in confusions.items()}

    def validation(self, folds: int, platt: Platt | None, *, curves: bool = True) -> Validation:
        plain = Validation.of(self.confusion.astype(np.int64), folds, self.auc, self.bins if curves else ())
        estimates = from_confusion(self.confusion)
        if self.bins and min(len(each.scores) for each in self.bins) >= _FEWEST_BINS:
            judged = estimated(plain, self.confusion, list(map(ScoreCounts.of_bins, self.bins)), platt)
            plain, estimates = judged if curves else plain, judged.estimates
        if self.auc is not None:
            # Wide bins hide how the rows within them vary, and would make the interval too narrow.
            found = from_scores(self._binormal(self.auc), None)["auc"]
            low, high = np.clip(np.array([found.low, found.high]) + self.auc - found.value, 0, 1).tolist()
            estimates["auc"] = Estimate(value=self.auc, low=low, high=high)
        return plain.model_copy(update={"auc": self.auc, "estimates": estimates})

    def _binormal(self, auc: float) -> list[ScoreCounts]:
        """Two bell curves with this AUC and each output's rows, which show how far the AUC may be off."""
        apart = math.sqrt(2) * NormalDist().inv_cdf(min(max(auc, 1e-6), 1 - 1e-6))
        above, below = (np.exp(-((_GRID - side * apart / 2) ** 2) / 2) for side in (1, -1))
        rows = self.confusion.sum(axis=1)
        return [
            ScoreCounts(_GRID, 0 * _GRID, own * above / above.sum(), (rows.sum() - own) * below / below.sum())
            for own in (rows[1:] if len(rows) == 2 else rows)
        ]
