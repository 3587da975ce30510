"""Which widths of Nyström map to try, and what fraction of the kernel's trace each must retain.

The retained trace is the sum of the rows' squared features over the sum of k(x, x). It is 1 for an exact map.
"""

import math
from dataclasses import dataclass

import numpy as np

from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput, Unsupported
from ppsvm_common.limits import MAX_MAP_WIDTH
from ppsvm_common.options import Kernel

AMPLE_PERCENT = 80  # Of an RBF kernel. What is left then barely moves a classifier.
_WIDTHS = (256, 512, MAX_MAP_WIDTH)
# Every role keeps two ring elements for each feature of each row.
_MOST_CELLS = 1 << 27
_MOST_ROWS = _MOST_CELLS // 128
# The least fraction that is accepted, by sharpness. What a smooth kernel loses barely moves the classifier.
_SHARPNESS = (1.25, 2.0, 4.0, 8.0)
_LEAST_RETAINED = (0.35, 0.5, 0.75, 0.9)
# With more columns than this for each feature, a low fraction is little but the kernel's constant part.
_COLUMNS_PER_FEATURE = 10
# Many classes divide the allowance of weights, and a map that is left narrow by that cannot tell them all apart.
_CLASSES, _LEAST_IF_NARROW = (5, 10), (0.35, 0.75)
EXACT = "The exact kernel needs --disclose kernel, to which every party must consent."


@dataclass(frozen=True)
class Attempt:
    width: int
    percent: int  # Of the trace, which it must retain to be taken.


def attempts(summary: Summary, kernel: Kernel, max_weights: int) -> list[Attempt]:
    """List the widths, narrowest first. All but the last must retain so much that a wider map is not worth its cost."""
    _check_size(summary, kernel, max_weights)
    many_classes, columns = len(summary.classes) > 2, summary.encoding.features
    if kernel.name == "rbf":
        least = float(np.interp(_sharpness(summary, kernel), _SHARPNESS, _LEAST_RETAINED))
        ample = max(least, 0.9 if many_classes else AMPLE_PERCENT / 100)
    else:
        least, ample = 0.5, 0.99
    # The widest map takes eight times as long to invert as the next, which an easy job does not repay.
    is_easy = not many_classes and least <= 0.5 and columns <= _WIDTHS[0]
    most = min(max_weights - 1, _MOST_CELLS // summary.rows)
    *narrower, widest = sorted({min(width, most) for width in (_WIDTHS[:-1] if is_easy else _WIDTHS)})
    if widest * _COLUMNS_PER_FEATURE < columns:
        least = ample
    elif widest < _WIDTHS[0]:
        least = max(least, float(np.interp(len(summary.classes), _CLASSES, _LEAST_IF_NARROW)))
    return [*(Attempt(width, round(100 * ample)) for width in narrower), Attempt(widest, round(100 * least))]


def refusal(summary: Summary, kernel: Kernel, last: Attempt) -> Unsupported:
    sharpness = _sharpness(summary, kernel)
    if kernel.name == "poly":
        remedy = "Lower --degree, raise --coef0, or use --kernel rbf."
    elif sharpness > _SHARPNESS[0]:
        remedy = f"Lower --gamma from {kernel.gamma:.3g} towards {kernel.gamma / sharpness:.2g}."
    else:
        remedy = "Use fewer columns, more rows, or --kernel linear."
    if last.width < _WIDTHS[0] and len(summary.classes) > 2:
        remedy += " For more weights, group the classes, or ask each owner to consider a lower min_rows_per_weight."
    return Unsupported(
        f"the {kernel.name} kernel would give a poor model, so none was trained. With --disclose model the kernel is "
        f"approximated, and the most weights that this job can have, {last.width + 1:,}, are too few to do that well.",
        f"{remedy} {EXACT}",
        public=True,
    )


def _check_size(summary: Summary, kernel: Kernel, max_weights: int) -> None:
    if summary.rows > _MOST_ROWS:
        raise BadInput(
            f"with --disclose model, --kernel {kernel.name} takes at most {_MOST_ROWS:,} rows, not {summary.rows:,}.",
            f"Use --kernel linear. {EXACT}",
            public=True,
        )
    if max_weights < 2 or not summary.encoding.features:
        cause = f"{summary.rows:,} rows of {summary.encoding.features:,} encoded columns leave no feature to train on."
        remedy = "Use more rows, or ask each party's owner to consider a lower min_rows_per_weight in party.toml."
        raise BadInput(cause, remedy, public=True)


def _sharpness(summary: Summary, kernel: Kernel) -> float:
    """Gamma times a row's mean squared distance from the mean. At the default gamma it is at most 1."""
    return kernel.gamma * math.fsum(summary.encoding.feature_moments()[1])
