"""Rank the candidates of a grid search by their scores, and report the result."""

from collections import Counter
from dataclasses import dataclass, field

from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import NotConverged, PpsvmError
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import NEEDS_KERNEL, Candidate, Grid, Validation
from ppsvm_common.svm.selection import Selection

FoldScores = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class SearchResult:
    """The options to train with. The other fields are empty unless the job validates or tunes."""

    options: SvmOptions
    selection: Selection | None = None
    validation: Validation | None = None
    grid: Grid | None = None
    platt: Platt | None = None
    fold_scores: FoldScores = ()
    notices: list[str] = field(default_factory=list)
    # As `Header.threshold`. `validation` and `platt` are for scores from which it has been taken.
    threshold: float | None = None


class Ranking:
    """The candidates so far. Among equal scores the smoothest model wins: the least C, and then the least gamma."""

    def __init__(self, selection: Selection, options: SvmOptions, summary: Summary, *, noisy: bool = False) -> None:
        if options.classifies:
            selection.check_classes(len(summary.classes))
        encoding = summary.encoding
        self._selection, self._features_and_variance = selection, (encoding.features, encoding.variance())
        self.metric = selection.metric_for(options, summary.class_counts)
        self.paths = selection.paths(options, *self._features_and_variance)
        self._tried: dict[Candidate, tuple[float, ...]] = {}
        self._best: tuple[Candidate, SvmOptions] | None = None
        self._noisy = noisy
        self._failures: list[PpsvmError] = []

    def add(self, options: SvmOptions, score: float, fold_scores: tuple[float, ...] = ()) -> bool:
        """Record a candidate's score, and return whether it is the best so far."""
        candidate = self._candidate(options, score)
        self._tried[candidate] = fold_scores
        if self._best and self._rank(self._best[0]) < self._rank(candidate):
            return False
        self._best = candidate, options
        return True

    def skip(self, candidates: list[SvmOptions], error: PpsvmError) -> None:
        """Skip a candidate that failed, and those after it: at a larger C they would fail too, and more slowly."""
        why = "not converged" if isinstance(error, NotConverged) else NEEDS_KERNEL
        self._tried |= {self._candidate(options, None, why): () for options in candidates}
        self._failures.append(error)

    def check(self) -> None:
        """If every candidate was skipped, raise the first one's error."""
        if self._best is None:
            raise self._failures[0]

    def search_result(
        self, validation: Validation, platt: Platt | None, threshold: float | None = None
    ) -> SearchResult:
        assert self._best is not None  # `check` comes first.
        (best, options), selection = self._best, self._selection
        candidates = tuple(sorted(self._tried, key=_place))
        grid = Grid(metric=self.metric, candidates=candidates, best=candidates.index(best))
        notices = _notices(grid, self._noisy)
        if platt and threshold is None and sum(map(any, zip(*validation.confusion, strict=True))) == 1:
            notices.append("The scores tell so little that one class was the most probable for every held-out row.")
        fold_scores = tuple(self._tried[candidate] for candidate in candidates) if self._tried[best] else ()
        shown = grid if selection.tunes else None
        return SearchResult(options, selection, validation, shown, platt, fold_scores, notices, threshold)

    def _rank(self, candidate: Candidate) -> tuple[float, float, float]:
        # Rounded, so that the order in which equal scores were added up does not decide.
        score = float(f"{candidate.score:.12g}")
        return score if self.metric == "rmse" else -score, *_place(candidate)

    def _candidate(self, options: SvmOptions, score: float | None, skipped: str | None = None) -> Candidate:
        gamma = None if options.kernel == "linear" else options.resolve_kernel(*self._features_and_variance).gamma
        return Candidate(C=options.C, gamma=gamma, score=score, skipped=skipped)


def _place(candidate: Candidate) -> tuple[float, float]:
    return candidate.C, candidate.gamma or 0.0


def _notices(grid: Grid, noisy: bool) -> list[str]:
    notices, best = [], grid.candidates[grid.best]
    if skipped := Counter(candidate.skipped for candidate in grid.candidates if candidate.skipped):
        reasons = ", ".join(f"{count} {why}" for why, count in skipped.items())
        notices.append(f"Of {len(grid.candidates)} candidates, these were skipped: {reasons}.")
    for name in "C", "gamma":
        tried, value = {getattr(candidate, name) for candidate in grid.candidates}, getattr(best, name)
        if len(tried) > 2 and value in (min(tried), max(tried)) and not (noisy and name == "C"):  # Noise caps it.
            notices.append(f"The best {name} is at the edge of the grid; one beyond {value:.4g} may do better.")
    return notices
