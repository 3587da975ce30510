"""From counts of scored rows to figures with 95% intervals.

An interval holds the middle of the figures of many tables of counts that might have been: each has the rows drawn again
(the Bayesian bootstrap; Rubin 1981), and any noise added once more. It takes the rows as independent.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import RANGES, Cutoff, Estimate, RiskGroup, Validation
from ppsvm_common.svm.score_counts import ScoreCounts, chance_of, ratio

Estimates = dict[str, Estimate]

_DRAWS, _FEWEST_DRAWS, _MOST_CELLS = 600, 40, 1 << 20
_BINNING_DOUBT = 0.9  # Over the number of bins: the deviation that binning gives the logarithm of a slope.
_SENSITIVITIES = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25)
_RISK_GROUPS, _ROWS_PER_NOISE = 10, 10
_Z = 1.96


def estimated(
    validation: Validation,
    confusion: Floats,
    outputs: Sequence[ScoreCounts] = (),
    platt: Platt | None = None,
    *,
    noise: Floats | float = 0.0,
    exact: Sequence[ScoreCounts] = (),
    rows: Floats | None = None,
) -> Validation:
    """Give a classifier's validation its estimates and, for two classes, its tables.

    `noise` is the deviation of the confusion counts. `exact` has the rows' own scores where they are known: then the
    figures come from those, and only the intervals' widths and the tables from the bins in `outputs`.
    """
    estimates = from_confusion(confusion, noise, rows)
    estimates |= from_scores(outputs, platt, exact)
    tables = tables_of(outputs[0], platt) if len(confusion) == 2 and "auc" in estimates else {}
    points: dict[str, float] = {
        name: estimates[name].value for name in ("accuracy", "balanced_accuracy", "auc") if name in estimates
    }
    return validation.model_copy(update={"estimates": estimates, **points, **tables})


def tables_of(counts: ScoreCounts, platt: Platt | None) -> dict[str, object]:
    """The fields of a `Validation` that only two classes have."""
    drawn, line = _redrawn(counts, _DRAWS), _line([counts], platt)
    return {"cutoffs": _cutoffs(counts, drawn, line), "calibration": _risk_groups(counts, drawn, line)}


def from_scores(outputs: Sequence[ScoreCounts], platt: Platt | None, exact: Sequence[ScoreCounts] = ()) -> Estimates:
    found, line, binary = [], _line(outputs, platt), len(outputs) == 1
    if any(each.positives.sum() < _ROWS_PER_NOISE * each.noise * math.sqrt(len(each.scores)) for each in outputs):
        # One class's own rows are lost in the noise. The outputs' bins are laid out alike, so they are taken together.
        positives, negatives = np.sum([[each.positives, each.negatives] for each in outputs], axis=0)
        noise = outputs[0].noise * math.sqrt(len(outputs))
        outputs = [replace(outputs[0], positives=positives, negatives=negatives, noise=noise)] if noise else outputs
    for counts, rows in zip(outputs, exact or outputs, strict=True):
        drawn = _redrawn(counts, max(_FEWEST_DRAWS, _DRAWS // len(outputs)))
        values, binned, draws = (_from_scores(each, line, binary) for each in (rows, counts, drawn))
        if line and not exact:  # The rows in the outer bins bear much on the slope, and their scores are not known.
            doubt = _BINNING_DOUBT * np.random.default_rng(1).normal(size=len(drawn.positives))
            draws["calibration_slope"] *= np.exp(doubt / len(counts.scores))
        found.append(_estimates(values, {name: draws[name] + values[name] - binned[name] for name in values}))
    return _means(found)


def from_confusion(confusion: Floats, noise: Floats | float = 0.0, rows: Floats | None = None) -> Estimates:
    """`rows` is what is known of the total, or of each class's. Among many classes, the counts' own is mostly noise."""
    count = max(_FEWEST_DRAWS, min(_DRAWS, _MOST_CELLS // confusion.size))
    present = confusion.sum(axis=1) > 0 if len(confusion) > 2 else np.ones(2, bool)
    errors = noise * np.random.default_rng(1).normal(size=(count, *confusion.shape))
    if rows is not None and len(confusion) > 2:
        confusion, errors, present = (
            _totalling(confusion, rows),
            _totalling(errors, 0 * rows),
            present | (rows.size > 1),
        )
    drawn = _might_have_been(confusion, 0, 1 / len(confusion), count) + errors
    return _estimates(_from_confusion(confusion, present), _from_confusion(drawn, present))


def fraction_of(counts: Floats, noise: float = 0.0) -> Estimate:
    """The first of two counts, over their total."""
    drawn = _might_have_been(counts, noise, 0.5, _DRAWS)
    return _interval(float(counts[0] / max(counts.sum(), 1)), ratio(drawn[:, 0], drawn.sum(axis=1)), 0, 1)


def from_errors(targets: Floats, fitted: Floats) -> Estimates:
    """For a regression whose rows are at hand."""
    squares = {"rmse": (fitted - targets) ** 2, "baseline_rmse": (targets - targets.mean()) ** 2}
    return {name: root_of(each.mean(), each.std() / math.sqrt(len(each))) for name, each in squares.items()}


def root_of(mean: float, error: float) -> Estimate:
    """The root of a mean square with this standard error. It is skewed, so its logarithm is taken as normal."""
    root, reach = math.sqrt(max(mean, 0)), math.exp(min(_Z * error / mean / 2, 10)) if mean > 0 else 1.0
    return Estimate(value=root, low=root / reach, high=max(root * reach, math.sqrt(max(mean + _Z * error, 0))))


def _totalling(counts: Floats, rows: Floats) -> Floats:
    """Change the counts of errors, all alike, so that the whole or each class has so many rows."""
    wrong, axes = 1 - np.eye(counts.shape[-1]), (-1,) if rows.size > 1 else (-2, -1)
    lacking = rows.reshape(-1, 1) - counts.sum(axis=axes, keepdims=True)
    return np.asarray(counts + lacking * wrong / wrong.sum(axis=axes, keepdims=True))


def _line(outputs: Sequence[ScoreCounts], platt: Platt | None) -> tuple[float, float] | None:
    """The sigmoid, if there are two classes."""
    return (platt.slopes[0], platt.offsets[0]) if platt and len(outputs) == 1 else None


def _from_confusion(counts: Floats, present: np.ndarray) -> dict[str, Floats]:
    hits, rows, total = counts.diagonal(axis1=-2, axis2=-1), counts.sum(axis=-1), counts.sum(axis=(-2, -1))
    recalls = np.clip(ratio(hits, rows), 0, 1)
    figures = {
        "accuracy": ratio(hits.sum(axis=-1), total),
        "baseline": ratio(rows.max(axis=-1), total),
        "gain": ratio(hits.sum(axis=-1) - rows.max(axis=-1), total),
        "balanced_accuracy": ratio(recalls[..., present].sum(axis=-1), present.sum()),
    }
    if len(present) == 2:
        figures["prevalence"] = ratio(rows[..., 1], total)
        figures["specificity"], figures["sensitivity"] = np.moveaxis(recalls, -1, 0)
        figures["precision"] = ratio(hits[..., 1], counts[..., 1].sum(axis=-1))
    return figures


def _from_scores(counts: ScoreCounts, line: tuple[float, float] | None, binary: bool) -> dict[str, Floats]:
    parts = counts.parts
    figures = {"auc": parts.auc()} | ({"pr_auc": counts.average_precision()} if binary else {})
    if line:
        risks = chance_of(line[0] * parts.scores + line[1])
        figures |= {"brier": parts.mean((1 - risks) ** 2, risks**2), "mean_risk": parts.mean(risks, risks)}
        figures["calibration_slope"] = np.where(np.isnan(figures["auc"]), np.nan, counts.slope() / line[0])
    return figures


def _cutoffs(counts: ScoreCounts, drawn: ScoreCounts, line: tuple[float, float] | None) -> tuple[Cutoff, ...]:
    def figures(of: ScoreCounts, at: int) -> dict[str, Floats]:
        hits, alarms = of.parts.flagged
        return {
            "sensitivity": ratio(hits[..., at], hits[..., 0]),
            "specificity": 1 - ratio(alarms[..., at], alarms[..., 0]),
            "precision": ratio(hits[..., at], hits[..., at] + alarms[..., at]),
            "flagged": ratio(hits[..., at] + alarms[..., at], hits[..., 0] + alarms[..., 0]),
        }

    hits, cutoffs = counts.parts.flagged[0], []
    # Noise can make the rows above a cut rise as the cut does, so the first cut that falls short ends the search.
    for at in sorted({max(0, int(np.argmax(np.append(hits, -1) < wanted * hits[0])) - 1) for wanted in _SENSITIVITIES}):
        score, found = float(counts.parts.cuts[at]), _estimates(figures(counts, at), figures(drawn, at))
        risk = line and float(chance_of(np.array(line[0] * score + line[1])))
        cutoffs += [Cutoff(score=score, risk=risk, **found)] if len(found) == 4 else []
    return tuple(cutoffs)


def _risk_groups(counts: ScoreCounts, drawn: ScoreCounts, line: tuple[float, float] | None) -> tuple[RiskGroup, ...]:
    """Join neighbouring bins until each group has its part of the rows, or of the events, and beats the noise."""
    if line is None:
        return ()
    rows, parts, starts = counts.positives + counts.negatives, counts.parts, [0]
    weighed = (parts.positives + parts.negatives) * chance_of(line[0] * parts.scores + line[1])
    expected, least = weighed.reshape(len(rows), -1).sum(axis=1), max(1, _ROWS_PER_NOISE * counts.noise)
    for at in range(1, len(rows)):
        own = slice(starts[-1], at)
        part = (rows[own].sum() / rows.sum() + expected[own].sum() / max(expected.sum(), 1e-9)) / 2
        if part >= 0.9 / _RISK_GROUPS and min(rows[own].sum(), rows[at:].sum()) >= least:
            starts.append(at)
    sizes, risks, events, drawn_events, drawn_rest = (
        np.add.reduceat(each, starts, axis=-1)
        for each in (rows, expected, counts.positives, drawn.positives, drawn.negatives)
    )
    rates = ratio(drawn_events, drawn_events + drawn_rest)
    return tuple(
        RiskGroup(
            predicted=float(np.clip(risks[at] / size, 0, 1)),
            observed=_interval(events[at] / size, rates[:, at], 0, 1),
            rows=round(size),
        )
        for at, size in enumerate(sizes.tolist())
        if size >= 1
    )


def _redrawn(counts: ScoreCounts, count: int) -> ScoreCounts:
    both = np.stack([counts.positives, counts.negatives])
    drawn = _might_have_been(both, counts.noise, 1 / both.size, count)
    return replace(counts, positives=drawn[:, 0], negatives=drawn[:, 1])


def _might_have_been(counts: Floats, noise: Floats | float, prior: float, count: int) -> Floats:
    """`prior` is added to each count, so that one of zero is not taken as certain."""
    # This only works out an interval from public counts. It is fixed, so that equal counts give equal intervals.
    random, shape, rows = np.random.default_rng(0), (count, *counts.shape), np.maximum(counts, 0)
    return np.asarray(counts - rows + random.standard_gamma(rows + prior, shape) + noise * random.normal(size=shape))


def _estimates(values: dict[str, Floats], draws: dict[str, Floats]) -> Estimates:
    """A figure that the counts do not define is left out."""
    defined = (name for name, value in values.items() if not np.isnan(value))
    return {name: _interval(float(values[name]), draws[name], *RANGES.get(name, (0, 1))) for name in defined}


def _interval(value: float, draws: Floats, least: float, most: float) -> Estimate:
    """A draw that does not define the figure counts against both ends."""
    low, high = (np.quantile(np.nan_to_num(draws, nan=end), at) for end, at in ((least, 0.025), (most, 0.975)))
    value, low, high = np.clip([value, low, high], least, most).tolist()
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def _means(found: Sequence[Estimates]) -> Estimates:
    """The outputs share their rows, so the mean of their intervals is wide enough however they move together."""
    names = dict.fromkeys(name for each in found for name in each)
    by_name = {name: [each[name].model_dump() for each in found if name in each] for name in names}
    return {
        name: Estimate(**{end: float(np.mean([each[end] for each in all_of])) for end in Estimate.model_fields})
        for name, all_of in by_name.items()
    }
