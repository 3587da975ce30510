"""The figures behind the page's tables of classes and of candidates."""

from dataclasses import dataclass

import numpy as np

from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.metrics import Candidate


@dataclass(frozen=True)
class ClassResult:
    """One true class's held-out rows."""

    name: str
    counts: tuple[int, ...]  # By predicted class.
    recall: float | None
    precision: float | None
    mistaken_for: tuple[str, int] | None  # Its commonest wrong prediction, and how often.


@dataclass(frozen=True)
class Cell:
    candidate: Candidate
    shade: float  # Up to 1 for the best score. It goes by rank, so that one outlier does not flatten the rest.
    best: bool


@dataclass(frozen=True)
class HeatMap:
    gammas: list[float | None]
    rows: dict[float, list[Cell]]  # By C.
    skipped: list[str]  # The distinct reasons.


def class_results(header: Header) -> list[ClassResult]:
    if not (header.validation and header.validation.confusion):
        return []
    classes, confusion = header.summary.classes, np.array(header.validation.confusion)
    rows, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    mistakes = confusion - np.diag(confusion.diagonal())
    return [
        ClassResult(
            name,
            header.validation.confusion[at],
            confusion[at, at] / rows[at] if rows[at] else None,
            confusion[at, at] / predicted[at] if predicted[at] else None,
            (classes[mistakes[at].argmax()], int(mistakes[at].max())) if mistakes[at].any() else None,
        )
        for at, name in enumerate(classes)
    ]


def heat_map(header: Header) -> HeatMap | None:
    if not (grid := header.grid):
        return None
    scores = sorted({each.score for each in grid.candidates if each.score is not None}, reverse=grid.metric == "rmse")
    shades: dict[float | None, float] = {score: (rank + 1) / len(scores) for rank, score in enumerate(scores)}
    rows: dict[float, list[Cell]] = {}
    for at, candidate in enumerate(grid.candidates):
        rows.setdefault(candidate.C, []).append(Cell(candidate, shades.get(candidate.score, 0), at == grid.best))
    gammas = list(dict.fromkeys(each.gamma for each in grid.candidates))
    return HeatMap(gammas, rows, list(dict.fromkeys(each.skipped for each in grid.candidates if each.skipped)))
