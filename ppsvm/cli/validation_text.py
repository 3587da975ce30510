"""How the commands show validation results and a grid."""

from typing import Any

import numpy as np

from ppsvm.api.model import TrainedModel
from ppsvm_common.cli.output import describe_figures
from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.metrics import Estimate, Grid, Validation
from ppsvm_common.svm.score_counts import chance_of
from ppsvm_common.svm.verdicts import FIGURES, with_interval, worse_sites
from ppsvm_common.text import aligned, quoted

_MOST_CLASSES_SHOWN = 10
_BY_SITE = ("auc", "sensitivity", "specificity", "accuracy", "baseline", "rmse", "baseline_rmse", "outside")


def describe_selection(trained: TrainedModel) -> tuple[dict[str, Any], list[str]]:
    """Return the fields for `--json`, and the lines to print."""
    header = trained.header
    validation, grid, classes = header.validation, header.grid, header.summary.classes
    if validation is None:
        return {}, []
    result: dict[str, Any] = {"validation": validation_json(validation)}
    lines = []
    if trained.fold_scores:
        result["validation"]["fold_scores"] = trained.fold_scores[grid.best if grid else 0]
    if grid:
        candidates = [candidate.model_dump() for candidate in grid.candidates]
        for candidate, scores in zip(candidates, trained.fold_scores, strict=False):
            candidate["fold_scores"] = scores
        result |= {"metric": grid.metric, "candidates": candidates, "best": candidates[grid.best]}
        lines += _grid_lines(grid)
        lines += ["These scores are rough: each had little of the budget."] if header.privacy else []
    if header.selection and header.selection.has_target:
        result["threshold"] = header.threshold
        lines.append(_threshold_line(header))
    lines.append(f"{_how(header)}{describe_figures(validation.figures())}.")
    lines += estimate_lines(validation, header)
    if header.privacy:
        lines.append("These counts are noisy, and the figures err low: validation's models have more noise.")
    if 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        counts = [
            [name, *(f"{count:,}" for count in row)] for name, row in zip(classes, validation.confusion, strict=True)
        ]
        lines += aligned([["true \\ predicted", *classes], *counts])
    return result, lines


def validation_json(validation: Validation) -> dict[str, Any]:
    worse = {"worse_sites": list(worse_sites(validation))} if validation.sites else {}
    return validation.model_dump(exclude={"bins"}, exclude_defaults=True) | worse


def estimate_lines(validation: Validation, header: Header) -> list[str]:
    """Each figure with its interval, and then the main ones by site."""
    estimates, sites = validation.estimates, validation.sites
    shown = [[FIGURES[name][0], *_value_and_interval(name, estimates[name])] for name in FIGURES if name in estimates]
    lines = aligned([["", "", "95% interval"], *shown])
    if len(header.summary.classes) == 2 and not header.platt:
        lines.append("A Brier score and a calibration slope need a model with --probability.")
    if sites:
        names = [name for name in _BY_SITE if any(name in own.estimates for own in sites.values())]
        rows = [
            [site, f"{own.rows:,}", *(_brief(name, own.estimates.get(name)) for name in names)]
            for site, own in sites.items()
        ]
        lines += ["", *aligned([["by site", "rows", *(FIGURES[name][0] for name in names)], *rows])]
        lines += [*worse_sites(validation).values(), ""]
    return lines


def _value_and_interval(name: str, estimate: Estimate) -> tuple[str, str]:
    value, _, interval = with_interval(name, estimate).partition(" ")
    return value, interval.strip("()")


def _brief(name: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    if name in ("baseline", "baseline_rmse"):
        return f"{estimate.value:{FIGURES[name][1].replace('.1', '.0')}}"
    form = {"auc": ".2f", "rmse": ".3g"}.get(name, ".0%")
    return f"{estimate.value:{form}} ({estimate.low:{form}}-{estimate.high:{form}})".replace("%-", "-")


def _how(header: Header) -> str:
    validation, selection = header.validation, header.selection
    assert validation and selection
    if selection.leave_site_out:
        return f"Leaving out each of {validation.folds} sites"
    how = f"{validation.folds}-fold validation" if validation.folds > 1 else f"On {validation.rows:,} held-out rows"
    return f"{how}, grouped by {quoted(selection.fold_by)}" if selection.fold_by else how


def _threshold_line(header: Header) -> str:
    assert header.selection
    name = "sensitivity" if header.selection.sensitivity else "specificity"
    risk = f", at a probability of {chance_of(np.array(header.platt.offsets[0])):.1%}" if header.platt else ""
    target = f"a {name} of {getattr(header.selection, name):.4g}"
    event = quoted(header.summary.classes[1])
    return f"The threshold is set for {target}{risk}. It is in the model: a score above 0 means {event}."


def _grid_lines(grid: Grid) -> list[str]:
    best, by_cost = grid.candidates[grid.best], dict[float, list[str]]()
    for candidate in grid.candidates:
        shown = "skipped" if candidate.score is None else f"{candidate.score:#.4g}"
        by_cost.setdefault(candidate.C, []).append(f"*{shown}" if candidate is best else shown)
    gammas = [f"{candidate.gamma:.4g}" for candidate in grid.candidates if candidate.gamma and best.C == candidate.C]
    heading = ["C \\ gamma", *gammas] if gammas else ["C", grid.metric]
    return [
        f"Best {grid.metric}: --C {best.C:g}" + (f" --gamma {best.gamma:.6g}" if best.gamma else ""),
        *aligned([heading, *([f"{cost:g}", *scores] for cost, scores in by_cost.items())]),
    ]
