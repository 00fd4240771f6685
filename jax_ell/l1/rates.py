"""The large-deviation rates of the two L1 statistics, and the mean of T over all splits."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from jax_ell.numerics.boundary import Array, as_floats, compiled, is_concrete
from jax_ell.numerics.roots import least_true


def g_T(epsilon: Any) -> Array:
    """The rate in P(T > ε) = exp(−n·(g_T(ε) + o(1))), for two samples of size n from one law.

    It is (1 + ε/2)·ln(1 + ε/2) + (1 − ε/2)·ln(1 − ε/2), for 0 ≤ ε ≤ 2.

    >>> ell.g_T([0.5, 1.0]).round(6)
    array([0.063168, 0.261624])
    """
    return _two_sample_rate(_as_distance(epsilon))


def g_L(epsilon: Any) -> Array:
    """The rate in P(L > ε) = exp(−n·(g_L(ε) + o(1))), for a sample of size n against its own law.

    It is the least Kullback–Leibler divergence from Bernoulli(p) to Bernoulli(p + ε/2), for 0 ≤ ε ≤ 2.

    >>> ell.g_L([0.5, 1.0]).round(6)
    array([0.126797, 0.532298])
    """
    return _fit_rate(_as_distance(epsilon))


def mean_split_distance(counts: np.ndarray) -> float:
    """The mean of T over all splits into halves of a sample with these cell counts."""
    total = int(counts.sum())
    first, second = total // 2, total - total // 2

    def log_choose(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    def mean_deviation(count: int) -> float:
        # Log-gammas of a huge total cancel, and there the normal limit is exact to nine digits.
        if total > 2**36:
            return math.sqrt(count * (1 - count / total) / (2 * math.pi))
        k = count * first // total + 1
        if k > min(count, first):
            return 0.0
        log_mass = log_choose(count, k) + log_choose(total - count, first - k) - log_choose(total, first)
        return 2 * k * (total - count - first + k) / total * math.exp(log_mass)

    sizes, repeats = np.unique(counts, return_counts=True)
    deviations = sum(mean_deviation(int(size)) * n for size, n in zip(sizes, repeats, strict=True))
    return float(deviations * total / (first * second)) if first else 0.0


def _as_distance(epsilon: Any) -> Array:
    epsilon = as_floats(epsilon, "epsilon")
    if is_concrete(epsilon) and not np.all((epsilon >= 0) & (epsilon <= 2)):
        raise ValueError(f"epsilon is an L1 distance, and must be between 0 and 2, got {epsilon}")
    return epsilon


@compiled
def _two_sample_rate(epsilon: Array) -> Array:
    half = epsilon / 2
    return jnp.where(
        epsilon >= 0, special.xlog1py(1 + half, half) + special.xlog1py(1 - half, -half), jnp.nan
    )


@compiled
def _fit_rate(epsilon: Array) -> Array:
    gap = epsilon / 2
    frozen = lax.stop_gradient(gap)

    def rising(p: Array) -> Array:
        q = p + frozen
        return frozen / (q * (1 - q)) >= jnp.log1p(frozen / p) + jnp.log1p(frozen / (1 - q))

    # The divergence is convex in p, and at its minimum only the explicit dependence on ε has a derivative.
    p = least_true(rising, jnp.zeros_like(frozen), jnp.maximum(1 - frozen, 0.0) / 2)
    p = jnp.where(gap == 0, 0.5, p)
    rate = -special.xlog1py(p, gap / jnp.maximum(p, 1e-30)) - (1 - p) * jnp.log1p(-gap / (1 - p))
    return jnp.where(epsilon >= 0, rate, jnp.nan)
