"""Synthetic rows and row positions that every role draws from one public seed. No real row has a part in them."""

import hashlib
import math

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.encoding import Encoding, NumberColumn
from ppsvm_common.net.prg import Prg

# Public. AES gives every role the same draws, whichever release of numpy it runs.
_SEED = hashlib.sha256(b"ppsvm landmarks 1").digest()
_CHECKED_ROWS = 1024
_NEIGHBOURS = 3  # How many earlier columns a column may follow.
_SIZE_SPREAD = 0.3  # The deviation of the logarithm of a row's distance from the mean.


def synthetic_rows(encoding: Encoding, count: int, purpose: str) -> Floats:
    """Draw encoded rows with about the pooled means, deviations and level counts. Alike at every role.

    Correlations are not public. In half of the rows the columns are independent. In the rest, neighbouring columns
    with like figures move together, as in a series or an image.
    """
    prg = Prg(_SEED)

    def quantiles() -> Floats:
        """Evenly spaced in (0, 1) and shuffled, so that a level turns up in its true proportion."""
        return (np.argsort(prg.draw(purpose, (count,))) + 0.5) / count

    smoothness = np.sqrt(np.maximum(0, 2 * quantiles() - 1))
    size = np.exp(_SIZE_SPREAD * _logistic(quantiles()) - _SIZE_SPREAD**2)
    recent: list[tuple[NumberColumn, Floats]] = []
    features: list[Floats] = []
    for column in encoding.columns:
        if column.kind == "text":
            level = np.searchsorted(np.cumsum(list(column.counts.values())) / encoding.rows, quantiles())
            features += [(level == offset).astype(np.float64) for offset in range(column.width)]
            continue
        if not column.deviation:
            cells = np.full(count, column.mean)
        elif _holds_zeros_and_ones(column):
            cells = (quantiles() < column.mean).astype(np.float64)
        else:
            noise = _logistic(quantiles())
            if recent:
                neighbour, followed = max(recent, key=lambda earlier: _likeness(column, earlier[0]))
                correlation = smoothness * _likeness(column, neighbour)
                noise = np.sqrt(1 - correlation**2) * noise + correlation * followed
            recent = [(column, noise), *recent][:_NEIGHBOURS]
            cells = column.mean + column.deviation * size * noise
        shift, divisor = encoding.shift_and_divisor(column)
        features.append((cells - shift) / divisor)
    return np.stack(features, axis=1)


def checked_rows(rows: int) -> Indices:
    """Pick the pooled rows on which a map is tried: one at random from each of many equal runs."""
    count = min(rows, _CHECKED_ROWS)
    edges = np.arange(count + 1) * rows // count
    draws = Prg(_SEED).draw("checked rows", (count,)) >> np.uint64(1)
    return np.asarray(edges[:-1] + draws.astype(np.int64) % np.diff(edges))


def _logistic(quantiles: Floats) -> Floats:
    """Mean 0 and variance 1, with heavier tails than the normal, as most real columns have."""
    return np.log(quantiles / (1 - quantiles)) * (math.sqrt(3) / math.pi)


def _holds_zeros_and_ones(column: NumberColumn) -> bool:
    return math.isclose(column.deviation * column.deviation, column.mean * (1 - column.mean), rel_tol=1e-6)


def _likeness(one: NumberColumn, other: NumberColumn) -> float:
    """1 for equal figures, 0 for unlike ones. Plain arithmetic only, so that every machine breaks ties alike."""
    ratio, gap = other.deviation / one.deviation, (other.mean - one.mean) / one.deviation
    return max(0.0, (2 * ratio - gap * gap) / (1 + ratio * ratio))
