"""Where a tail holds more observations than a fit explains."""

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.real_line import normal_cdf
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, tiny, weighted


def cut_scores() -> np.ndarray:
    """The normal scores at which a tail may be cut."""
    return np.linspace(2.2, 6.85, 32)


def chi_squared(score: Array, dimension: Array) -> Array:
    """The quantile at a normal score, after Wilson and Hilferty."""
    variance = 2 / (9 * dimension)
    return dimension * (1 - variance + score * jnp.sqrt(variance)) ** 3


def distance_cuts(dimension: Array, freedom: Array) -> tuple[Array, Array]:
    """Thresholds for `dimension` times an F(dimension, freedom) variable, and its chance of passing each."""
    a, b = dimension / 2, jnp.clip(freedom, 1, 4000) / 2
    squares = chi_squared(cut_scores() - 0.2, dimension)
    odds = jnp.expm1(jnp.minimum(squares / (2 * b + a - 0.5), 25))
    # The saddle-point approximation, which holds however far out the tail is.
    rise = (odds * b - a) / (a + b)
    root = jnp.sqrt(2 * jnp.maximum((a + b) * jnp.log1p(rise) - a * jnp.log(odds * b / a), 0.5))
    wald = jnp.maximum(rise / (1 + odds) * jnp.sqrt((a + b) ** 3 / (a * b)), 0.1)
    return 2 * b * odds, normal_cdf(-root - jnp.log(wald / root) / root)


def beyond(values: Array, weights: Array, thresholds: Array) -> Array:
    """The weight above each threshold, which adds a last axis to those of the batch."""
    values, weights, thresholds = (jnp.asarray(each, jnp.float32) for each in (values, weights, thresholds))
    return (
        jnp.where(values[..., None, :] > thresholds[:, None], weights[..., None, :], 0).sum(-1).astype(float)
    )


def best_cut(observed: Array, expected: Array, thresholds: Array) -> tuple[Array, Array]:
    """The cut that misjudges fewest rows, infinite if chance explains them, and its Poisson deviance."""
    gains = observed - 2 * expected - 3 * jnp.sqrt(expected)
    best = len(thresholds) - 1 - jnp.argmax(gains[..., ::-1], -1)
    deviances = weighted(observed, jnp.log(divide(observed, expected + tiny()))) - observed + expected
    worthwhile = gains.max(-1) > 0
    evidence = jnp.where(gains > 0, deviances, 0.0).max(-1)
    return jnp.where(worthwhile, jnp.asarray(thresholds)[best], jnp.inf), evidence
