"""Predicted probabilities beside what was observed."""

import numpy as np

from ppsvm.report.estimates import without_interval
from ppsvm_common.arrays import Floats
from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.metrics import RiskGroup
from ppsvm_common.svm.score_counts import chance_of

_GROUPS, _LEAST_GROUP_ROWS = 10, 30


def risk_groups(header: Header) -> list[RiskGroup]:
    """The job's own groups. It makes none for many classes, so then the bins of all outputs are pooled."""
    if not (header.platt and header.validation):
        return []
    if header.validation.calibration or not header.validation.bins:
        return list(header.validation.calibration)
    outputs = list(zip(header.validation.bins, header.platt.slopes, header.platt.offsets, strict=False))
    odds = np.concatenate([np.multiply(bins.scores, slope) + offset for bins, slope, offset in outputs])
    positives = np.concatenate([bins.positives for bins, _, _ in outputs])
    rows = positives + np.concatenate([bins.negatives for bins, _, _ in outputs])
    predicted = chance_of(odds)
    groups = _groups(predicted, rows)
    sums = (np.bincount(groups, each).tolist() for each in (rows, predicted * rows, positives))
    return [
        RiskGroup(predicted=risks / size, observed=without_interval(events / size), rows=round(size))
        for size, risks, events in zip(*sums, strict=True)
        if size  # Noise can take them all.
    ]


def _groups(probabilities: Floats, rows: Floats) -> list[int]:
    """Group the bins by tenths of probability. A tenth with too few rows is merged with its neighbour."""
    tenths = np.minimum(probabilities * _GROUPS, _GROUPS - 1).astype(int)
    sizes = np.bincount(tenths, rows)
    group_of, group, held = [], 0, 0.0
    for tenth, size in enumerate(sizes):
        if min(held, sizes[tenth:].sum()) >= _LEAST_GROUP_ROWS:
            group, held = group + 1, 0.0
        group_of.append(group)
        held += size
    return [group_of[tenth] for tenth in tenths]
