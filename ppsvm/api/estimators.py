"""scikit-learn estimators for one local table, on the solvers that the coordinator uses."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.solvers import solve

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "SurrogateSVC"]

ClassWeight = dict[Any, float] | str | None

_CACHED_CELLS = 1 << 16  # A temporary array of this size stays in the processor's cache.


class _Svm(BaseEstimator):  # type: ignore[misc]
    """Parameters are named as in `SvmOptions`; each subclass fixes the rest."""

    _fixed: tuple[tuple[str, str], ...] = ()

    def _remember(self, arguments: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _train(
        self, rows: Floats, targets: Indices | Floats | None, weights: Floats, factors: Floats | float = 1.0
    ) -> Self:
        given = {name: value for name, value in self.get_params().items() if name in SvmOptions.model_fields}
        options = SvmOptions.parse({**given, **dict(self._fixed), "class_weight": None}, type(self).__name__)
        scaled = options.gamma == "scale" and options.kernel != "linear"
        kernel = options.resolve_kernel(rows.shape[1], _variance(rows, weights) if scaled else 1.0)
        solution = solve(rows, targets, options, kernel, weights=weights * factors)
        steps = np.array([part.steps for part in solution.parts])
        self.machine_ = solution.predictor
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
        return self.machine_.scores(validate_data(self, X, dtype=np.float64, reset=False))

    @property
    def coef_(self) -> Floats:
        check_is_fitted(self)
        if self.machine_.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self.machine_.coefficients.T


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
    """The variance over all cells, in which a weight of k counts as k copies of its row."""
    mean = np.average(np.einsum("ij->i", rows), weights=weights) / rows.shape[1]
    centred = (part - mean for part in np.array_split(rows, 1 + rows.size // _CACHED_CELLS))
    squares = np.concatenate([np.einsum("ij,ij->i", part, part) for part in centred])
    return float(np.average(squares, weights=weights) / rows.shape[1])


class _Classifier(ClassifierMixin, _Svm):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        weights = _sample_weights(sample_weight, len(rows))
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(empty := self.classes_[np.bincount(indices, weights) == 0]):
            raise BadInput(f'every row of class "{empty[0]}" has a weight of zero.', "Drop those rows, or weight them.")
        self.class_weight_ = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels, sample_weight=weights
        )
        return self._train(rows, indices, weights, self.class_weight_[indices])

    def decision_function(self, X: ArrayLike) -> Floats:
        """With two classes, a score that is positive for `classes_[1]`; with more, a column per class."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores = self._scores(X)
        return self.classes_[self.machine_.winners(scores, len(self.classes_))]


class _PairwiseClassifier(_Classifier):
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
        votes, sums = np.zeros((2, len(self.classes_), len(scores)))
        for (first, second), score in zip(combinations(range(len(self.classes_)), 2), scores.T, strict=True):
            votes[first] += score > 0
            votes[second] += score <= 0
            sums[first] += score
            sums[second] -= score
        return np.transpose(votes + sums / (3 * (np.abs(sums) + 1)))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        if self.break_ties and len(self.classes_) > 2:
            return np.asarray(self.classes_[self.decision_function(X).argmax(axis=1)])
        return super().predict(X)


class _Regressor(RegressorMixin, _Svm):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return self._train(rows, values.astype(np.float64), _sample_weights(sample_weight, len(rows)))

    def predict(self, X: ArrayLike) -> Floats:
        return self._scores(X)[:, 0]


class SVC(_PairwiseClassifier):
    """C-support vector classification, as `sklearn.svm.SVC`."""

    _fixed = (("type", "c-svc"),)

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        working_set: str = "two-level",
    ) -> None:
        self._remember(locals())


class NuSVC(_PairwiseClassifier):
    """nu-support vector classification, as `sklearn.svm.NuSVC`."""

    _fixed = (("type", "nu-svc"),)

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        working_set: str = "two-level",
    ) -> None:
        self._remember(locals())


class SurrogateSVC(_Classifier):
    """The squared hinge with a penalised bias, one class against the rest. If linear, as `sklearn.svm.LinearSVC`.

    Unlike there, a class's weight also holds where its rows are among the rest.
    """

    _fixed = (("solver", "surrogate"),)

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        surrogate_route: str = "newton",
    ) -> None:
        self._remember(locals())


class SVR(_Regressor):
    """epsilon-support vector regression, as `sklearn.svm.SVR`."""

    _fixed = (("type", "epsilon-svr"),)

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        working_set: str = "two-level",
    ) -> None:
        self._remember(locals())


class NuSVR(_Regressor):
    """nu-support vector regression, as `sklearn.svm.NuSVR`."""

    _fixed = (("type", "nu-svr"),)

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        working_set: str = "two-level",
    ) -> None:
        self._remember(locals())


class OneClassSVM(OutlierMixin, _Svm):  # type: ignore[misc]
    """Novelty detection, as `sklearn.svm.OneClassSVM`."""

    _fixed = (("type", "one-class"),)

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        working_set: str = "two-level",
    ) -> None:
        self._remember(locals())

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
