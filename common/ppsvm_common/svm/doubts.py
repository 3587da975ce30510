"""Notices on a model without noise that its own figures may not give away."""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.text import listed, quoted

_NEARLY_ALL = 0.9  # Of the rows, or of a column's variance.
_FEW_ROWS = 100  # Among fewer, an ordinary cell may hold much of the variance.
_LARGE_COST = 1000
_FLATTENS = "Such a cell flattens the rest of its column. If it is a mistake, correct it, or list it as missing."


def unjudged_on_shares(summary: Summary, options: SvmOptions) -> list[str]:
    """For an exact-model job without validation, in which nobody has seen a prediction."""
    notices, (rows, common) = [], max(zip(summary.class_counts, summary.classes, strict=True))
    if rows >= _NEARLY_ALL * summary.rows and not options.class_weight:
        notices.append(
            f"{rows / summary.rows:.1%} of the rows are {quoted(common)}, so the model may never predict another "
            "class. --folds would tell, and --class-weight balanced finds more of a rare one."
        )
    if options.kernel != "linear" and options.C >= _LARGE_COST:
        notices.append(
            f"At --C {options.C:g} the exact kernel would fit finer detail than this feature map holds, so the model "
            'may differ much from that of "ppsvm fit". --folds would tell how good it is.'
        )
    return notices


def far_pooled_cell(summary: Summary) -> list[str]:
    """A study knows only the bound on its cells. No cell can lie beyond the root of the rows, in deviations."""
    reach = 2**summary.bound_bits
    if summary.encoding.scale != "standard" or summary.rows < _FEW_ROWS or reach**2 < _NEARLY_ALL * summary.rows:
        return []
    return [f"Some party has a cell that lies over {reach // 2:,} deviations from its column's mean. {_FLATTENS}"]


def far_cells(encoding: Encoding, encoded: Floats) -> list[str]:
    """Name a local table's columns in which one cell has nearly all the variance, though the others vary too."""
    if encoding.scale != "standard" or encoding.rows < _FEW_ROWS:
        return []
    reach, names = np.maximum(encoded.max(axis=0), -encoded.min(axis=0)), []
    starts = np.cumsum([0, *(column.width for column in encoding.columns)])
    for column, at in zip(encoding.columns, starts.tolist(), strict=False):
        is_far = column.kind == "number" and reach[at] > math.sqrt(_NEARLY_ALL * max(column.present, _FEW_ROWS))
        if is_far and len(np.unique(encoded[:, at])) > 3:
            names.append(quoted(column.name))
    return [f"One cell lies very far from the others in {listed(names, 10)}. {_FLATTENS}"] if names else []
