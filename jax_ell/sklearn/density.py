"""Location, covariance and density."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.estimators.fit import fit
from jax_ell.estimators.reweight import reweight
from jax_ell.numerics.rank import dependent_columns
from jax_ell.sklearn.shared import Distinct, named, pass_on_warning


def _estimate(estimator: Any, rows: Distinct, columns: Any, family: Any, **model: Any) -> Any:
    x = named(estimator, rows.values, columns)
    result = fit(x, family, loss=estimator.loss, weights=rows.weights, **model)
    result = reweight(x, result) if estimator.reweight else result
    pass_on_warning(result)
    return result


class EllCovariance(EmpiricalCovariance):
    """A robust mean and covariance, with the methods of `EmpiricalCovariance`, such as `mahalanobis`.

    Attributes:
        location_, covariance_, precision_: the estimate. It is singular if some columns follow from others.
        raw_location_, raw_covariance_: the ℓ-estimate that it started from.
        support_: a mask of the training rows that were kept.
        dist_: their squared Mahalanobis distances.
        result_: the result on the distinct rows and the independent columns.
    """

    def __init__(
        self,
        *,
        loss: Any = "tv",
        reweight: bool = True,
        store_precision: bool = True,
        assume_centered: bool = False,
    ) -> None:
        self.loss, self.reweight = loss, reweight
        self.store_precision, self.assume_centered = store_precision, assume_centered

    def fit(self, X: Any, y: Any = None) -> Self:
        values = validate_data(self, X, dtype=np.float64, ensure_min_samples=3)
        rows, size = Distinct.of(values, None), values.shape[1]
        used = np.delete(np.arange(size), dependent_columns(rows.values, True)[0])
        if not len(used):
            raise ValueError("all the samples are equal, so they have no covariance")
        self.result_ = _estimate(
            self, rows, used, MultivariateNormal, fixed={"loc": 0.0} if self.assume_centered else None
        )
        self.support_ = ~rows.flagged(self.result_)

        centre, lift = np.zeros(size), np.eye(size)
        if len(used) < size:
            kept = values[self.support_]
            centre = kept.mean(0)
            lift = np.linalg.lstsq((kept - centre)[:, used], kept - centre)[0]
        (self.raw_location_, self.raw_covariance_), (self.location_, covariance) = (
            (centre + (dist.loc - centre[used]) @ lift, lift.T @ dist.cov @ lift)
            for dist in (getattr(self.result_, "raw", self.result_).dist, self.result_.dist)
        )
        self._set_covariance(covariance)
        self.dist_ = self.mahalanobis(X)
        return self


class EllDensity(DensityMixin, BaseEstimator):
    """A robust parametric density: a multivariate normal, or for one feature any family that `ell.fit` takes.

    `options` holds a family's further keywords, as in {"components": 2}.

    Attributes:
        dist_: the estimate.
        outliers_: a mask of the training rows that were set aside.
        result_: the result on the distinct rows.
    """

    def __init__(
        self,
        family: Any = MultivariateNormal,
        *,
        loss: Any = "tv",
        fixed: Any = None,
        options: Any = None,
        reweight: bool = True,
    ) -> None:
        self.family, self.loss, self.fixed, self.options, self.reweight = (
            family,
            loss,
            fixed,
            options,
            reweight,
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        values = validate_data(self, X, dtype=np.float64, ensure_min_samples=3)
        rows, columns = Distinct.of(values, None), np.arange(values.shape[1])
        self.result_ = _estimate(self, rows, columns, self.family, fixed=self.fixed, **(self.options or {}))
        self.dist_, self.outliers_ = self.result_.dist, rows.flagged(self.result_)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row."""
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, dtype=np.float64)
        return np.array(self.dist_.log_prob(values if self.dist_.event_shape else values[:, 0]))

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-density, as in `KernelDensity`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        check_is_fitted(self)
        key = check_random_state(random_state).randint(2**31 - 1)
        return np.array(self.dist_.sample(key, n_samples)).reshape(n_samples, -1)
