"""The candidates' scores as they come in, and what a search finally has to say."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ppsvm_common.data.encoding import Encoding
from ppsvm_common.errors import NotConverged, PpsvmError
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import Candidate, Grid, Validation
from ppsvm_common.svm.selection import Selection

FoldScores = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class SearchResult:
    """The options to publish, and the evidence for them. Plain training has no evidence."""

    options: SvmOptions
    selection: Selection | None = None
    validation: Validation | None = None
    grid: Grid | None = None
    platt: Platt | None = None
    fold_scores: FoldScores = ()
    notices: list[str] = field(default_factory=list)

    def header_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("options", "selection", "validation", "grid", "platt")}


class Ranking:
    """Among equal scores the least C wins, and then the least gamma: the smoothest model."""

    def __init__(self, selection: Selection, options: SvmOptions, encoding: Encoding) -> None:
        self._selection, self._spread = selection, (encoding.features, encoding.variance())
        self.metric = selection.metric_for(options)
        self.paths = selection.paths(options, *self._spread)
        self._tried: dict[Candidate, tuple[float, ...]] = {}
        self._best: tuple[Candidate, SvmOptions] | None = None
        self._failures: list[PpsvmError] = []

    def add(self, options: SvmOptions, score: float, fold_scores: tuple[float, ...] = ()) -> bool:
        """Whether this candidate is the best so far."""
        candidate = self._candidate(options, score)
        self._tried[candidate] = fold_scores
        if self._best and self._rank(self._best[0]) < self._rank(candidate):
            return False
        self._best = candidate, options
        return True

    def skip(self, candidates: list[SvmOptions], error: PpsvmError) -> None:
        """The first failed. The others, at a larger C, would take longer to fail alike."""
        why = "not converged" if isinstance(error, NotConverged) else "out of reach on shares"
        self._tried |= {self._candidate(options, None, why): () for options in candidates}
        self._failures.append(error)

    def check(self) -> None:
        """Where every candidate was skipped, the first one's failure is the job's."""
        if self._best is None:
            raise self._failures[0]

    def search_result(self, validation: Validation, platt: Platt | None) -> SearchResult:
        assert self._best is not None  # `check` comes first.
        (best, options), selection = self._best, self._selection
        candidates = tuple(sorted(self._tried, key=_place))
        grid = Grid(metric=self.metric, candidates=candidates, best=candidates.index(best))
        notices = _notices(grid)
        if platt and sum(map(any, zip(*validation.confusion, strict=True))) == 1:
            notices.append("The scores tell so little that one class was the most probable for every held-out row.")
        fold_scores = tuple(self._tried[candidate] for candidate in candidates) if self._tried[best] else ()
        return SearchResult(
            options, selection, validation, grid if selection.tunes else None, platt, fold_scores, notices
        )

    def _rank(self, candidate: Candidate) -> tuple[float, float, float]:
        # Rounded, so that the order in which equal scores were added up does not decide.
        score = float(f"{candidate.score:.12g}")
        return score if self.metric == "rmse" else -score, *_place(candidate)

    def _candidate(self, options: SvmOptions, score: float | None, skipped: str | None = None) -> Candidate:
        gamma = None if options.kernel == "linear" else options.resolve_kernel(*self._spread).gamma
        return Candidate(C=options.C, gamma=gamma, score=score, skipped=skipped)


def _place(candidate: Candidate) -> tuple[float, float]:
    return candidate.C, candidate.gamma or 0.0


def _notices(grid: Grid) -> list[str]:
    notices, best = [], grid.candidates[grid.best]
    if skipped := Counter(candidate.skipped for candidate in grid.candidates if candidate.skipped):
        reasons = ", ".join(f"{count} {why}" for why, count in skipped.items())
        notices.append(f"Of {len(grid.candidates)} candidates, these were skipped: {reasons}.")
    for name in "C", "gamma":
        tried, value = {getattr(candidate, name) for candidate in grid.candidates}, getattr(best, name)
        if len(tried) > 2 and value in (min(tried), max(tried)):
            notices.append(f"The best {name} is at the edge of the grid; one beyond {value:.4g} may do better.")
    return notices
