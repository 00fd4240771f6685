"""Running a user's estimator on data with some points added."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.estimators.fits.function import ModelFit
from jax_ell.estimators.regression import Regression
from jax_ell.estimators.result import Result
from jax_ell.numerics.boundary import Array, evaluated, traced_apart
from jax_ell.numerics.rows import as_arrays, row_count
from jax_ell.numerics.sample import as_weights, check_values

# A function of (x, weights), where x is an array or a tuple of arrays.
Estimator = Callable[[Any, Array], Any]
IGNORES_WEIGHTS = "the estimator ignores its weights, which carry the contamination: pass on weights=weights"


def as_data(estimator: Any, x: Any, weights: Any) -> tuple[Any, Array]:
    if not callable(estimator):
        raise ValueError(f"estimator must be a function of (x, weights), got {estimator!r}")
    size = row_count(x := as_arrays(x, "x"))
    weights = np.ones(size) if weights is None else as_weights(weights, size, "x")
    for part in jax.tree.leaves(x):
        check_values(part, weights, "raise", "x")
    return x, weights


def with_points(estimator: Estimator, x: Any, weights: Array, points: Any, shares: Array) -> Any:
    """The estimate once these `shares` of the total weight have moved to the `points`."""
    joined = jax.tree.map(lambda own, added: jnp.concatenate([own, added]), x, points)
    return estimate_of(estimator, joined, jnp.append(weights * (1 - shares.sum()), shares * weights.sum()))


def estimate_of(estimator: Estimator, x: Any, weights: Array) -> Any:
    """The numbers that the estimator returns. A result stands for its estimate."""
    return evaluated(
        *traced_apart(lambda *data: _numbers(estimator(*data)), "the estimator", x, weights), x, weights
    )


def _numbers(found: Any) -> Any:
    if isinstance(found, Regression):
        found = {"intercept": found.intercept, "coef": found.coef}
    elif isinstance(found, Result):
        found = found.params if isinstance(found, ModelFit) else getattr(found, "dist", found)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), found)
