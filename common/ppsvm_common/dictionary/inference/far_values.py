"""Find the numbers that may be codes for a missing cell, such as -9999, and not measurements."""

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices

_RUNS = [int(digit * length) for digit in "789" for length in range(2, 11)]
_NEAR_NINES = [10**length - less for length in range(2, 11) for less in (2, 3, 4)]
_POSITIVE = [9, *_RUNS, *_NEAR_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 32767, 32768, 65535]
_CODES = frozenset([*_POSITIVE, *(-code for code in _POSITIVE), *range(-9, 0)])
_SORTED_CODES = np.array(sorted(_CODES))
_SAMPLE = 4000


def usual_codes(values: Floats) -> Flags:
    return np.asarray(_SORTED_CODES.take(np.searchsorted(_SORTED_CODES, values), mode="clip") == values)


def far_values(values: Floats) -> tuple[list[float], list[float]]:
    """Return the values that are too far from the rest to train on unasked, and those that are only suspect."""
    ends = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if ends == (0, 1):
        return [], []
    recurring = np.count_nonzero((values == ends[0]) | (values == ends[1])) > max(3, len(values) / 2000)
    if not (recurring or _CODES.intersection(ends)):
        return [], _spikes(values, ends[1])
    if len(values) > 2 * _SAMPLE:  # Sorting a long column is slow, and a sample clears most.
        sample = np.concatenate([values[:: len(values) // _SAMPLE], np.repeat(ends, _SAMPLE // 50)])
        if not any(_judge(sample)):
            return [], _spikes(values, ends[1])
    far, suspect = _judge(values)
    return far, [*suspect, *(code for code in _spikes(values, ends[1]) if code not in (*far, *suspect))]


def _spikes(values: Floats, highest: float) -> list[float]:
    """Find a code such as 999 that lies among the real values, and that more rows have than have any near it."""
    some, found = values[:: len(values) // _SAMPLE + 1], []
    for code in (code for code in (999.0, 9999.0, 99999.0) if code < highest):
        rows = np.count_nonzero(some == code)
        if rows >= max(5, len(some) / 100) and np.count_nonzero(abs(some - code) < code / 20) < 1.5 * rows:
            found.append(code)
    return found


def _judge(values: Floats) -> tuple[list[float], list[float]]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if survey := _survey_codes(distinct, counts):
        return survey, []
    coded = usual_codes(distinct)
    if (~coded).sum() < 2:
        return [], []
    # The codes at the low end must not hide those at the high end, nor the other way round.
    first, last = np.flatnonzero(~coded)[[0, -1]].tolist()
    rows = int(counts.sum())
    high = _high_end(distinct[first:], counts[first:], last - first + 1, rows)
    low = _high_end(-distinct[last::-1], counts[last::-1], last - first + 1, rows)
    far, suspect = ([-each for each in reversed(below)] + above for below, above in zip(low, high, strict=True))
    lowest, negative = distinct[0], distinct < 0
    if not low[0] and first and negative.sum() == first and counts[:first].sum() >= max(2, rows / 200):
        # Only codes are below zero.
        if distinct[first - 1] <= -7:
            far = distinct[:first].tolist() + far
        elif first == 1 and len(distinct) > 4 and distinct[-1] > 1:
            suspect = [lowest, *suspect]
    if lowest == 0 and counts[0] >= 3 and len(distinct) > 20 and distinct[1] > 1.2 * values[values > 0].std():
        suspect = [0.0, *suspect]
    if 0 in far and counts[distinct == 0][0] > rows / 2:  # A sparse column.
        far.remove(0)
    if -1 in far and distinct[-1] <= 1:  # A column that was scaled to lie between -1 and 1.
        return [], []
    return [float(each) + 0.0 for each in far], [float(each) for each in dict.fromkeys(suspect) if each not in far]


def _survey_codes(distinct: Floats, counts: Indices) -> list[float]:
    """Find 7, 8 and 9 after a gap above a short scale, or -1 below one that starts at 1."""
    scale = (distinct >= 0) & (distinct < 7)
    codes, points, enough = distinct[~scale].tolist(), distinct[scale], max(3, counts.sum() / 100)
    if len(points) < 2 or (np.diff(points) != 1).any() or points[0] not in (0, 1) or not {-1, 7, 8, 9} >= set(codes):
        return []
    if not codes or codes == [7] or (codes[0] == -1 and points[0] == 0) or (counts[~scale] < enough).all():
        return []
    return [] if 7 in codes and points[-1] == 6 else codes


def _high_end(distinct: Floats, counts: Indices, plain: int, rows: int) -> tuple[list[float], list[float]]:
    """All of `distinct` after the first `plain` are usual codes. A gap is measured in spans of what lies below it."""
    recurring = max(3, rows / 200)
    for cut in range(plain, len(distinct)):
        gap = (distinct[cut] - distinct[cut - 1]) / (distinct[cut - 1] - distinct[0])
        beyond, long = counts[cut:].sum(), abs(distinct[cut]) > 100
        # A column with a long tail, such as of incomes, may well end in a code for all that is higher.
        tailed = (
            cut > 10
            and counts[:cut][distinct[:cut] < distinct[0] + (distinct[cut - 1] - distinct[0]) / 10].sum() > 0.8 * rows
        )
        if long and gap > 0.1 and beyond >= max(5, rows * (0.02 if tailed else 0.01)) and counts[cut - 1] < beyond / 4:
            return distinct[cut:].tolist(), []
        if (gap > (10 if tailed else 2) and beyond >= (2 if long else recurring)) or (gap > 10 and long):
            return distinct[cut:].tolist(), []
        if gap > (0.1 if long else 0.7) and beyond >= 3 and abs(distinct[cut]) >= 9 and (long or beyond >= recurring):
            return [], distinct[cut:].tolist()
    if len(distinct) > 5 and counts[-1] >= recurring and distinct[-1] - distinct[-2] > 10 * np.ptp(distinct[:-1]):
        return [distinct[-1]], []
    return [], []
