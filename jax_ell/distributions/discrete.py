"""Families on the integers 0, 1, 2, …"""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import (
    count,
    non_negative,
    parameter,
    positive,
    positive_fraction,
    probability,
    simplex,
)
from jax_ell.distributions.saddle import log_binomial, log_poisson
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.ordering import count_below


def _bulk(dist: Distribution, margin: Array) -> Array:
    """Two points with about 1e-12 of the mass beyond each. `margin` allows for the skew."""
    centre, reach = dist.formula("mean")(), 7 * dist.formula("std")() + margin
    return jnp.stack([centre - reach, centre + reach])


class _OnCounts(Distribution):
    discrete: ClassVar[bool] = True

    def support(self) -> tuple[Array, Array]:
        return 0.0, np.inf


class Poisson(_OnCounts):
    """The Poisson distribution with mean `rate`."""

    rate: Array = parameter(non_negative)

    def log_prob(self, x: Array) -> Array:
        return log_poisson(x, self.rate)

    def cdf(self, x: Array) -> Array:
        return special.gammaincc(x + 1, self.rate)

    def mean(self) -> Array:
        return self.rate

    def std(self) -> Array:
        return jnp.sqrt(self.rate)

    def knots(self) -> Array:
        return _bulk(self, 9)


class Binomial(_OnCounts):
    """The number of successes in `trials` trials that each succeed with probability `prob`."""

    trials: Array = parameter(count)
    prob: Array = parameter(probability)

    def support(self) -> tuple[Array, Array]:
        return 0.0, self.trials

    def log_prob(self, x: Array) -> Array:
        return log_binomial(x, self.trials - x, self.prob)

    def cdf(self, x: Array) -> Array:
        return special.betainc(self.trials - x, x + 1, 1 - self.prob)

    def mean(self) -> Array:
        return self.trials * self.prob

    def std(self) -> Array:
        return jnp.sqrt(self.trials * self.prob * (1 - self.prob))

    def knots(self) -> Array:
        return _bulk(self, 9)


class NegativeBinomial(_OnCounts):
    """The number of failures before `size` successes, each with probability `prob`, as in R and SciPy."""

    size: Array = parameter(positive)
    prob: Array = parameter(positive_fraction)

    def log_prob(self, x: Array) -> Array:
        return jnp.log(self.size / (self.size + x)) + log_binomial(self.size, x, self.prob)

    def cdf(self, x: Array) -> Array:
        return special.betainc(self.size, x + 1, self.prob)

    def mean(self) -> Array:
        return self.size * (1 - self.prob) / self.prob

    def std(self) -> Array:
        return jnp.sqrt(self.size * (1 - self.prob)) / self.prob

    def knots(self) -> Array:
        return _bulk(self, 20 / self.prob)


class Categorical(_OnCounts):
    """The value k with probability `probs[k]`."""

    probs: Array = parameter(simplex, rank=1)

    def support(self) -> tuple[Array, Array]:
        return 0.0, self.probs.shape[-1] - 1.0

    def log_prob(self, x: Array) -> Array:
        return jnp.where(jnp.isnan(x), x, jnp.log(self.probs)[x.astype(int)])

    def cdf(self, x: Array) -> Array:
        return jnp.where(jnp.isnan(x), x, jnp.cumsum(self.probs)[x.astype(int)])

    def quantile(self, level: Array) -> Array:
        return count_below(jnp.cumsum(self.probs)[:-1], level).astype(float)

    def knots(self) -> Array:
        return jnp.array(self.support())
