"""The rows' classes and folds as secrets, and each row's score by the model that was not trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Fixed
from ppsvm_common.secure_svm.admm import SharedSolution
from ppsvm_common.secure_svm.inputs import SecureJob
from ppsvm_common.secure_svm.labels import SharedLabels, share_labels
from ppsvm_common.secure_svm.validation.sites import SiteRuns
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.folds import check_held_out
from ppsvm_common.svm.selection import Selection

# A score is kept times RELAXATION, with these fraction bits. No `margin_range` that fits is as large as this range.
SCORE_BITS, SCORE_RANGE = 20, 28
# Folds are solved side by side, in the same round trips, while the solver's vectors stay this small.
_BATCH_CELLS = 1 << 20


def folds_side_by_side(rows: int, outputs: int) -> int:
    return max(1, _BATCH_CELLS // (rows * outputs))


@dataclass(frozen=True)
class SharedFolds:
    labels: SharedLabels  # Of all rows.
    folds: Fixed  # (rows, folds): 1 where the fold holds the row out.
    classes: Fixed  # (rows, classes): 1 where a row that some fold holds out has the class.
    counts: Indices  # The held-out rows of each class.
    sites: SiteRuns
    site_rows: list[int]  # The held-out rows of each site. Empty unless there are several.

    @classmethod
    async def share(cls, job: SecureJob, folds: Indices | None, selection: Selection) -> Self:
        """Open the number of held-out rows of each class, and at each site. With folds, all those are known."""
        own, summary, splits, sites = job.own, job.summary, selection.splits, await SiteRuns.announce(job)
        shape, marks = (summary.rows, splits + len(summary.classes)), None
        if isinstance(own, LocalData) and folds is not None:
            marks, held = np.zeros(shape, np.uint64), folds >= 0
            marks[own.label_rows[held], folds[held]] = 1
            marks[own.label_rows[held], splits + own.targets[held].astype(np.int64)] = 1
        both = await Fixed(job.engine, job.engine.input(marks, shape)).mask()
        counts = (await both[:, splits:].sum(axis=0)[0].open(Disclosure.HELD_OUT_ROWS)).astype(np.int64)
        for name, count, whole in zip(summary.classes, counts, summary.class_counts, strict=True):
            if count == 0 or (splits == 1 and count == whole):
                cause = f'class "{name}" has too few rows to be both trained on and held out.'
                raise BadInput(cause, "Use --folds.", public=True)
        check_held_out(selection, int(counts.sum()), job.min_rows)
        site_rows = []
        if len(sites) > 1:
            by_site = sites.totals(both[:, splits:], slice(0, summary.rows)).sum(axis=1)[:, 0]
            site_rows = (await by_site.open(Disclosure.HELD_OUT_ROWS)).astype(np.int64).tolist()
        return cls(await share_labels(job), both[:, :splits], both[:, splits:], counts, sites, site_rows)

    @property
    def outputs(self) -> int:
        return self.labels.classes.shape[1]

    @property
    def batches(self) -> list[slice]:
        """The runs of folds that are solved together."""
        size = folds_side_by_side(self.folds.shape[0], self.outputs)
        return [slice(start, start + size) for start in range(0, self.folds.shape[1], size)]

    async def left_out(self, batch: slice) -> Fixed:
        """For each of these folds and each output, give a row its sign if the fold holds it out, and otherwise 0."""
        left_out = await (self.labels.signs[:, None] * self.folds[:, batch, None]).mask()
        return left_out.apply(lambda array: array.reshape(len(array), -1))

    async def scores(self, features: Fixed, solutions: Sequence[SharedSolution]) -> Fixed:
        """Return a score for each row and output. A row that no fold holds out scores zero."""
        total = 0 * self.labels.classes.unmasked
        for batch, solution in zip(self.batches, solutions, strict=True):
            by_fold = await (await (features @ solution.weights)).mask()
            by_fold = by_fold.apply(lambda array: array.reshape(len(array), -1, self.outputs))
            total += await (by_fold * self.folds[:, batch, None]).sum(axis=1)[:, 0].truncate(to=SCORE_BITS)
        return total
