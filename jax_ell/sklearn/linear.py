"""Regression and classification."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jax_ell.estimators.regress import regress
from jax_ell.estimators.regression import LINKS
from jax_ell.estimators.reweight import reweight
from jax_ell.numerics.rank import dependent_columns
from jax_ell.sklearn.shared import Distinct, named, pass_on_warning


class _Linear(BaseEstimator):
    loss: Any
    fit_intercept: bool
    reweight: bool

    def _regress(
        self, X: np.ndarray, y: np.ndarray, sample_weight: Any, **model: Any
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        """The result, a coefficient for every column, and the mask of outliers."""
        rows = Distinct.of(np.column_stack([X, y]), sample_weight)
        X, y = rows.values[:, :-1], rows.values[:, -1]
        if len(y) < 2 + self.fit_intercept:
            raise ValueError(
                f"at least {2 + self.fit_intercept} distinct samples are needed, got {len(y)} sample(s)"
            )
        # One-hot encoders make redundant columns, which scikit-learn's own estimators accept.
        used = np.delete(np.arange(X.shape[1]), dependent_columns(X, self.fit_intercept)[0])
        used = used[: len(y) - 1 - self.fit_intercept]
        self.unused_features_ = np.delete(np.arange(X.shape[1]), used)
        design = named(self, X, used) if len(used) else np.ones(len(y))
        intercept = self.fit_intercept and len(used) > 0
        result = regress(design, y, loss=self.loss, intercept=intercept, weights=rows.weights, **model)
        result = reweight(design, y, result) if self.reweight else result
        pass_on_warning(result)
        coefficients = np.zeros(1 + X.shape[1])
        coefficients[1 + used] = result.coef[: len(used)]
        coefficients[0] = result.intercept if len(used) else result.coef[0] * self.fit_intercept
        return result, coefficients, rows.flagged(result)

    def _predictor(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64) @ self.coef_.T + self.intercept_


class EllRegressor(RegressorMixin, _Linear):
    """Robust linear and generalised linear regression. The arguments are those of `ell.regress`.

    Attributes:
        coef_, intercept_, scale_: the estimate.
        outliers_: a mask of the training rows that were set aside.
        unused_features_: the columns that follow from earlier ones on these rows. Their coefficients are 0.
        result_: the result on the distinct rows and the other columns, with its status and standard errors.
    """

    def __init__(
        self,
        family: Any = "normal",
        *,
        loss: Any = "tv",
        fixed: Any = None,
        fit_intercept: bool = True,
        reweight: bool = True,
    ) -> None:
        self.family, self.loss, self.fixed = family, loss, fixed
        self.fit_intercept, self.reweight = fit_intercept, reweight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.result_, coefficients, self.outliers_ = self._regress(
            X, y, sample_weight, family=self.family, fixed=self.fixed
        )
        self.intercept_, self.coef_, self.scale_ = coefficients[0], coefficients[1:], self.result_.scale
        return self

    def predict(self, X: Any) -> np.ndarray:
        eta = self._predictor(X)
        return LINKS[self.result_.family].mean(eta) if self.result_.errors is None else eta


class EllClassifier(ClassifierMixin, _Linear):
    """Robust logistic regression, of each class against the rest if there are more than two.

    Attributes:
        classes_, coef_, intercept_: as in `LogisticRegression`.
        outliers_: a mask of the training rows that any of the regressions set aside.
        unused_features_, results_: as in `EllRegressor`, with a result for each regression.
    """

    def __init__(self, *, loss: Any = "tv", fit_intercept: bool = True, reweight: bool = True) -> None:
        self.loss, self.fit_intercept, self.reweight = loss, fit_intercept, reweight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"at least 2 classes are needed, but y has only one class: {self.classes_[0]!r}")
        targets = range(len(self.classes_) == 2, len(self.classes_))
        fits = [self._regress(X, labels == target, sample_weight, family="logistic") for target in targets]
        self.results_, coefficients, flagged = map(list, zip(*fits, strict=True))
        self.intercept_, self.coef_ = np.array(coefficients)[:, 0], np.array(coefficients)[:, 1:]
        self.outliers_ = np.any(flagged, 0)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        eta = self._predictor(X)
        return eta[:, 0] if len(self.classes_) == 2 else eta

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return special.log_softmax(special.log_expit(self._log_odds(X)), 1)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self._log_odds(X).argmax(1)
        return self.classes_[best]

    def _log_odds(self, X: Any) -> np.ndarray:
        eta = self._predictor(X)
        return np.hstack([-eta, eta]) if len(self.classes_) == 2 else eta
