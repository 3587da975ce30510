"""Into how many batches a large table's rows are cut. A sum over one has the same noise and cost as one over all."""

import math

_ROWS_PER_NOISE = 5
_LEAST_STEP_ROWS = 20_000
_PREPARING_ROWS = 50_000  # These show the features' lengths and curvature well enough.
# On shares each row of a sample costs kilobytes, and in the clear next to nothing.
_LEAST_SAMPLE = {False: 8192, True: 50_000}
_SLIGHT = 0.25  # The noise then errs about half as much as the table does, as a sample of people.


def step_batches(rows: int, weights: int, noise: float, steps: int, evenness: float = 1.0) -> int:
    """As many as keep the noise slight, and let the averaged steps see each row twice.

    `noise` is that of a step's mean gradient, times the root of the rows and over that of the steps. `evenness` is the
    rarest class's rows over the mean class's.
    """
    quiet = _SLIGHT * math.sqrt(evenness / weights) / noise
    return max(1, int(min(quiet, steps // 3, rows // _LEAST_STEP_ROWS)))


def preparing_batches(rows: int) -> int:
    return max(1, rows // _PREPARING_ROWS)


def most_clusters(horizontal: bool) -> int:
    """On shares, each cluster costs a comparison for every row."""
    return 128 if horizontal else 48


def cluster_rows(noise: float, width: int) -> float:
    """What a cluster needs: its centre's error is about a sum's noise times the root of the width, over its rows."""
    return max(20, _ROWS_PER_NOISE * noise * math.sqrt(width))


def sample_batches(rows: int, width: int, per_cluster: float, horizontal: bool) -> int:
    """The population is measured on one batch, which must pay for all the clusters, or for one for each column."""
    needed = 1.25 * max(most_clusters(horizontal), width) * per_cluster
    return max(1, int(rows / max(needed, _LEAST_SAMPLE[horizontal])))
