"""scikit-learn estimators for one local table, on the solvers that the coordinator uses."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput, PpsvmError
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_coordinator.solvers import check_weighted, solve
from ppsvm_coordinator.solvers.remedies import Remedy

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "SurrogateSVC"]

_DEFAULTS = SvmOptions()
_REMEDIES: dict[str, str] = {
    Remedy.EASE_PROBLEM: "Scale the columns with StandardScaler, lower C, or raise tol.",
    Remedy.LOWER_C: "Scale the columns with StandardScaler, or lower C.",
    Remedy.SHRINK_KERNEL: "Scale the columns with StandardScaler, or lower gamma or degree.",
    Remedy.LOWER_NU: 'Lower nu, or use class_weight="balanced".',
    Remedy.RAISE_NU: "Raise nu, or try another kernel.",
    Remedy.NEWTON_OR_LINEAR: 'Use surrogate_route="newton", or kernel="linear".',
    Remedy.NEWTON_OR_TOL: 'Use surrogate_route="newton", or raise tol above that gap.',
}
_CACHED_CELLS = 1 << 16  # A temporary array of this size stays in the processor's cache.


@dataclass(kw_only=True, repr=False, eq=False)
class _Svm(BaseEstimator):  # type: ignore[misc]
    """Parameters are named as in `SvmOptions`. `dataclass` writes the explicit `__init__` that scikit-learn reads."""

    _fixed: ClassVar[dict[str, str]]  # The options that make a subclass what it is.

    kernel: str = _DEFAULTS.kernel
    degree: int = _DEFAULTS.degree
    gamma: float | str = _DEFAULTS.gamma
    coef0: float = _DEFAULTS.coef0
    tol: float = _DEFAULTS.tol

    def _train(
        self, rows: Floats, targets: Indices | Floats | None, weights: Floats, factors: Floats | float = 1.0
    ) -> Self:
        given = {name: value for name, value in self.get_params().items() if name in SvmOptions.model_fields}
        options = SvmOptions.parse({**given, **self._fixed, "class_weight": None}, type(self).__name__)
        scaled = options.gamma == "scale" and options.kernel != "linear"
        kernel = options.resolve_kernel(rows.shape[1], _variance(rows, weights) if scaled else 1.0)
        try:
            solution = solve(rows, targets, options, kernel, weights=weights * factors)
        except PpsvmError as error:
            raise replace(error, remedy=_REMEDIES.get(error.remedy, "")) from None
        steps = np.array([output.steps for output in solution.outputs])
        self.predictor_ = solution.predictor
        self.support_ = solution.support
        self.support_vectors_ = rows[solution.support]
        self.n_support_ = np.array([len(solution.support)]) if solution.class_sizes is None else solution.class_sizes
        self.dual_coef_ = solution.dual_coefficients.T
        self.intercept_ = solution.predictor.intercepts
        self.n_iter_ = steps if options.classifies else int(steps[0])
        self.shape_fit_, self.fit_status_ = rows.shape, 0
        return self

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.predictor_.scores(validate_data(self, X, dtype=np.float64, reset=False))

    @property
    def coef_(self) -> Floats:
        check_is_fitted(self)
        if self.predictor_.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self.predictor_.coefficients.T


def _sample_weights(given: ArrayLike | None, count: int) -> Floats:
    if given is None or np.isscalar(given):
        given = np.full(count, 1.0 if given is None else given)
    weights: Floats = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise BadInput(f"sample_weight has shape {weights.shape}, but there are {count} rows.")
    if weights.min() < 0 or not weights.any():
        raise BadInput("sample_weight must have no negative weight, and at least one weight that is not zero.")
    return weights


def _variance(rows: Floats, weights: Floats) -> float:
    """Return the variance over all cells, in which a weight of k counts as k copies of its row."""
    mean = np.average(np.einsum("ij->i", rows), weights=weights) / rows.shape[1]
    centred = (part - mean for part in np.array_split(rows, 1 + rows.size // _CACHED_CELLS))
    squares = np.concatenate([np.einsum("ij,ij->i", part, part) for part in centred])
    return float(np.average(squares, weights=weights) / rows.shape[1])


@dataclass(kw_only=True, repr=False, eq=False)
class _Classifier(ClassifierMixin, _Svm):  # type: ignore[misc]
    class_weight: dict[Any, float] | str | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        weights = _sample_weights(sample_weight, len(rows))
        self.classes_, indices = np.unique(labels, return_inverse=True)
        check_weighted(self.classes_.tolist(), indices, weights)
        self.class_weight_ = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels, sample_weight=weights
        )
        check_weighted(self.classes_.tolist(), indices, self.class_weight_[indices])
        return self._train(rows, indices, weights, self.class_weight_[indices])

    def decision_function(self, X: ArrayLike) -> Floats:
        """With two classes, a score that is positive for `classes_[1]`; with more, a column per class."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores = self._scores(X)
        return self.classes_[OutputLayout(len(self.classes_), self.predictor_.voting).winners(scores)]


@dataclass(kw_only=True, repr=False, eq=False)
class _PairwiseClassifier(_Classifier):
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    working_set: str = _DEFAULTS.working_set

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise BadInput(f'decision_function_shape must be "ovr" or "ovo", not {self.decision_function_shape!r}.')
        if self.break_ties and self.decision_function_shape == "ovo":
            raise BadInput('break_ties needs decision_function_shape="ovr".')
        return super().fit(X, y, sample_weight)

    def decision_function(self, X: ArrayLike) -> Floats:
        """With two classes, a score that is positive for `classes_[1]`.

        With more, "ovo" gives a column per pair, and "ovr" each class's votes plus a fraction that orders ties.
        """
        scores = super().decision_function(X)
        if scores.ndim == 1 or self.decision_function_shape == "ovo":
            return scores
        layout = OutputLayout(len(self.classes_))
        sums = layout.by_class(scores.T, -scores.T)
        return np.transpose(layout.votes(scores) + sums / (3 * (np.abs(sums) + 1)))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        if self.break_ties and len(self.classes_) > 2:
            return np.asarray(self.classes_[self.decision_function(X).argmax(axis=1)])
        return super().predict(X)


@dataclass(kw_only=True, repr=False, eq=False)
class _Regressor(RegressorMixin, _Svm):  # type: ignore[misc]
    C: float = _DEFAULTS.C
    working_set: str = _DEFAULTS.working_set

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return self._train(rows, values.astype(np.float64), _sample_weights(sample_weight, len(rows)))

    def predict(self, X: ArrayLike) -> Floats:
        return self._scores(X)[:, 0]


@dataclass(kw_only=True, repr=False, eq=False)
class SVC(_PairwiseClassifier):
    """C-support vector classification, as `sklearn.svm.SVC`."""

    _fixed: ClassVar = {"type": "c-svc"}
    C: float = _DEFAULTS.C


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(_PairwiseClassifier):
    """nu-support vector classification, as `sklearn.svm.NuSVC`."""

    _fixed: ClassVar = {"type": "nu-svc"}
    nu: float = _DEFAULTS.nu


@dataclass(kw_only=True, repr=False, eq=False)
class SurrogateSVC(_Classifier):
    """The squared hinge with a penalised bias, one class against the rest. If linear, as `sklearn.svm.LinearSVC`.

    Unlike there, a class's weight also holds where its rows are among the rest.
    """

    _fixed: ClassVar = {"solver": "surrogate"}
    C: float = _DEFAULTS.C
    surrogate_route: str = _DEFAULTS.surrogate_route


@dataclass(kw_only=True, repr=False, eq=False)
class SVR(_Regressor):
    """epsilon-support vector regression, as `sklearn.svm.SVR`."""

    _fixed: ClassVar = {"type": "epsilon-svr"}
    epsilon: float = _DEFAULTS.epsilon


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(_Regressor):
    """nu-support vector regression, as `sklearn.svm.NuSVR`."""

    _fixed: ClassVar = {"type": "nu-svr"}
    nu: float = _DEFAULTS.nu


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, _Svm):  # type: ignore[misc]
    """Novelty detection, as `sklearn.svm.OneClassSVM`."""

    _fixed: ClassVar = {"type": "one-class"}
    nu: float = _DEFAULTS.nu
    working_set: str = _DEFAULTS.working_set

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        self._train(rows, None, _sample_weights(sample_weight, len(rows)))
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Positive for an inlier."""
        return self._scores(X)[:, 0]

    def score_samples(self, X: ArrayLike) -> Floats:
        return self.decision_function(X) + self.offset_

    def predict(self, X: ArrayLike) -> Indices:
        """1 for an inlier and -1 for an outlier."""
        return np.where(self.decision_function(X) > 0, 1, -1)
