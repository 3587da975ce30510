"""How the commands show validation results and a grid."""

from typing import Any

from ppsvm.api.model import TrainedModel
from ppsvm_common.cli.output import describe_figures
from ppsvm_common.svm.metrics import Grid
from ppsvm_common.text import aligned

_MOST_CLASSES_SHOWN = 10


def describe_selection(trained: TrainedModel) -> tuple[dict[str, Any], list[str]]:
    """Return the fields for `--json`, and the lines to print."""
    header = trained.header
    validation, grid, classes = header.validation, header.grid, header.summary.classes
    if validation is None:
        return {}, []
    result: dict[str, Any] = {"validation": validation.model_dump(exclude={"bins"}, exclude_defaults=True)}
    lines = []
    if trained.fold_scores:
        result["validation"]["fold_scores"] = trained.fold_scores[grid.best if grid else 0]
    if grid:
        candidates = [candidate.model_dump() for candidate in grid.candidates]
        for candidate, scores in zip(candidates, trained.fold_scores, strict=False):
            candidate["fold_scores"] = scores
        result |= {"metric": grid.metric, "candidates": candidates, "best": candidates[grid.best]}
        lines += _grid_lines(grid)
    how = f"{validation.folds}-fold validation" if validation.folds > 1 else f"On {validation.rows:,} held-out rows"
    lines.append(f"{how}{describe_figures(validation.figures())}.")
    if header.privacy:
        lines.append("These counts are noisy, and the scores err low: validation's models have more noise.")
    if 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        counts = [
            [name, *(f"{count:,}" for count in row)] for name, row in zip(classes, validation.confusion, strict=True)
        ]
        lines += aligned([["true \\ predicted", *classes], *counts])
    return result, lines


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
