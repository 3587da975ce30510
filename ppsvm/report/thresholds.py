"""What other thresholds would give, with the model's own among them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.metrics import Estimate
from ppsvm_common.svm.score_counts import chance_of

_SHOWN = "sensitivity", "specificity", "precision"
# Of sensitivity. The other rows come from bins, so one that is nearer the model's own could seem out of order.
_ALIKE = 0.02


@dataclass(frozen=True)
class ThresholdRow:
    score: float
    risk: float | None
    flagged: float
    estimates: Mapping[str, Estimate]
    own: bool = False


def threshold_rows(header: Header) -> list[ThresholdRow]:
    if not (header.validation and header.validation.cutoffs):
        return []
    own = _own_row(header, header.validation.estimates)
    rows = [
        ThresholdRow(each.score, each.risk, each.flagged.value, {name: getattr(each, name) for name in _SHOWN})
        for each in header.validation.cutoffs
        if not (own and abs(each.sensitivity.value - own.estimates["sensitivity"].value) < _ALIKE)
    ]
    return sorted([*rows, own] if own else rows, key=lambda row: row.score)


def _own_row(header: Header, estimates: Mapping[str, Estimate]) -> ThresholdRow | None:
    if not {"prevalence", "sensitivity", "specificity"} <= estimates.keys():
        return None
    prevalence, found, passed = (estimates[name].value for name in ("prevalence", "sensitivity", "specificity"))
    score, risk = 0.0, None
    if platt := header.platt:
        score = -platt.offsets[0] / platt.slopes[0] if header.predicts_most_probable else 0.0
        risk = float(chance_of(np.array(platt.slopes[0] * score + platt.offsets[0])))
    return ThresholdRow(score, risk, prevalence * found + (1 - prevalence) * (1 - passed), estimates, own=True)
