"""The efficient estimate that starts from an ℓ-estimate, and the outliers it sets aside."""

from typing import Any

import numpy as np

from jax_ell.estimators.fits.function import ModelFit, reweight_function
from jax_ell.estimators.fits.line import Fit
from jax_ell.estimators.fits.line_reweighted import reweight_on_line
from jax_ell.estimators.fits.multivariate import MultivariateFit, reweight_multivariate
from jax_ell.estimators.regress import reweight_regression
from jax_ell.estimators.regression import Regression
from jax_ell.numerics.boundary import broadcasting


@broadcasting
def reweight(
    x: Any, y: Any = None, result: Any = None, *, weights: Any = None, nan_policy: str | None = None
) -> Any:
    """Discount where the data have significantly more mass than a fit explains, and estimate again.

    Call it as `reweight(x, result)` after `fit`, and as `reweight(X, y, result)` after `regress`. Unless they
    are given, `weights` and `nan_policy` are those of the fit.

    >>> x = [9.8, 10.1, 10.0, 10.3, 55.0]
    >>> clean = ell.reweight(x, ell.fit(x, ell.Normal))
    >>> print(clean.dist, clean.outliers)
    Normal(loc=10.05, scale=0.180278) [False False False False  True]
    """
    y, result = (None, y) if result is None else (y, result)
    if not isinstance(result, Fit | ModelFit | Regression):
        raise ValueError(f"result must come from ell.fit or ell.regress, got {type(result).__name__}")
    if np.ndim(result.status):
        raise ValueError("result is a batch: call reweight inside the same vmap as fit")
    if isinstance(result, Regression) and y is None and isinstance(x, tuple) and len(x) == 2:
        x, y = x
    if isinstance(result, Regression) == (y is None):
        raise ValueError("call reweight(x, result) after fit, and reweight(X, y, result) after regress")
    raw = getattr(result, "raw", result)
    options = result._weights_for(x, weights), nan_policy or result._nan_policy
    if isinstance(raw, Regression):
        return reweight_regression(x, y, raw, *options)
    if isinstance(raw, ModelFit):
        return reweight_function(x, raw, *options)
    if isinstance(raw, MultivariateFit):
        return reweight_multivariate(x, raw, *options)
    return reweight_on_line(x, raw, *options)
