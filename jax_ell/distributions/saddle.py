"""Poisson and binomial log-probabilities in Loader's saddle-point form, for real arguments.

The usual formulas subtract terms of size x·log x, which leaves no digits for large counts in float32.
"""

import jax.numpy as jnp
from jax.scipy import special

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import weighted


def log_poisson(x: Array, rate: Array) -> Array:
    excess = x - rate
    close = jnp.abs(excess) < rate / 2
    log_ratio = jnp.where(close, jnp.log1p(jnp.where(close, excess / rate, 0.0)), jnp.log(x) - jnp.log(rate))
    return excess - weighted(x, log_ratio) - _stirling_rest(x)


def log_binomial(successes: Array, failures: Array, prob: Array) -> Array:
    trials = successes + failures
    return (
        log_poisson(successes, trials * prob)
        + log_poisson(failures, trials * (1 - prob))
        + _stirling_rest(trials)
    )


def _stirling_rest(x: Array) -> Array:
    """log x! − (x·log x − x)."""
    small, large = jnp.minimum(x, 15), jnp.maximum(x, 15)
    square = 1 / large**2
    series = (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - square / 1188) * square) * square) * square) / large
    exact = special.gammaln(small + 1) - weighted(small, jnp.log(small)) + small
    return jnp.where(x < 15, exact, jnp.log(2 * jnp.pi * large) / 2 + series)
