"""How a regression's response is distributed, given its linear predictor η."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.discrete import Binomial, Poisson
from jax_ell.distributions.half_line import Exponential
from jax_ell.distributions.real_line import normal_cdf
from jax_ell.numerics.boundary import Array, array_module
from jax_ell.numerics.floats import huge
from jax_ell.numerics.sample import graded_levels


class Link(eqx.Module):
    """A response with one parameter. Unless said otherwise, its mean is exp(η)."""

    name: ClassVar[str]
    discrete: ClassVar[bool] = True
    # What its values must be.
    rule: ClassVar[str]

    def possible(self, y: Array) -> Array:
        raise NotImplementedError

    def distribution(self, eta: Array) -> Distribution:
        raise NotImplementedError

    def deviance(self, y: Array, eta: Array) -> Array:
        """Twice the log-likelihood that η loses against the best for this y."""
        raise NotImplementedError

    def score(self, y: Array, eta: Array) -> Array:
        return y - self.mean(eta)

    def information(self, eta: Array) -> Array:
        raise NotImplementedError

    def log_likelihood(self, y: Array, eta: Array) -> Array:
        """Up to a function of y, and smooth in it."""
        return y * eta - self.mean(eta)

    def nodes(self, eta: Array) -> tuple[Array, Array]:
        """Values and masses that stand for the response at one η."""
        raise NotImplementedError

    def expected_sign(self, eta: Array) -> Array:
        """The mean sign of the score."""
        raise NotImplementedError

    def linearised(self, y: Array) -> Array:
        """A value for η from y alone."""
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        xp, limit = array_module(eta), np.log(huge()) / 2
        return xp.exp(xp.clip(eta, -limit, limit))


class PoissonLink(Link):
    name: ClassVar[str] = "poisson"
    rule: ClassVar[str] = "whole numbers from 0 up"

    def possible(self, y: Array) -> Array:
        return (y >= 0) & (y == y.round())

    def distribution(self, eta: Array) -> Distribution:
        return Poisson(self.mean(eta))

    def deviance(self, y: Array, eta: Array) -> Array:
        gap = eta - jnp.log(jnp.maximum(y, 1.0))
        return 2 * jnp.where(
            y > 0, y * (jnp.expm1(jnp.minimum(gap, np.log(huge()) / 2)) - gap), self.mean(eta)
        )

    def information(self, eta: Array) -> Array:
        return self.mean(eta)

    def nodes(self, eta: Array) -> tuple[Array, Array]:
        mean = jax.lax.stop_gradient(self.mean(eta))
        stride = jnp.ceil(jnp.sqrt(mean) / 5)
        values = stride * (jnp.maximum(jnp.round(mean / stride) - 24, 0) + np.arange(48))
        return values, jax.nn.softmax(
            -(self.deviance(values, eta) / 2) + Poisson(values + 1e-30).log_prob(values)
        )

    def expected_sign(self, eta: Array) -> Array:
        # The CDF at the mean: summed, or from 4 on by Wilson and Hilferty's rule, which is within 0.0005.
        mean = self.mean(eta)
        small, shape = jnp.minimum(mean, 4), jnp.floor(mean) + 1
        terms = 1 + (small >= 1) * small + (small >= 2) * small**2 / 2 + (small >= 3) * small**3 / 6
        score = jnp.sqrt(shape) * (3 * jnp.expm1(jnp.log1p((mean - shape) / shape) / 3) + 1 / (3 * shape))
        return 1 - 2 * jnp.where(mean < 4, terms * jnp.exp(-small), normal_cdf(-score))

    def linearised(self, y: Array) -> Array:
        return jnp.log(y + 0.5)


class ExponentialLink(Link):
    name: ClassVar[str] = "exponential"
    discrete: ClassVar[bool] = False
    rule: ClassVar[str] = "non-negative"

    def possible(self, y: Array) -> Array:
        return y >= 0

    def distribution(self, eta: Array) -> Distribution:
        return Exponential(1 / self.mean(eta))

    def deviance(self, y: Array, eta: Array) -> Array:
        return 2 * (y / self.mean(eta) + eta - 1 - self.linearised(y))

    def score(self, y: Array, eta: Array) -> Array:
        return y / self.mean(eta) - 1

    def information(self, eta: Array) -> Array:
        return jnp.ones_like(eta)

    def log_likelihood(self, y: Array, eta: Array) -> Array:
        return -y / self.mean(eta) - eta

    def nodes(self, eta: Array) -> tuple[Array, Array]:
        levels, shares = graded_levels(48)
        return -np.log1p(-levels) * self.mean(eta), jnp.asarray(shares)

    def expected_sign(self, eta: Array) -> Array:
        return 2 / np.e - 1

    def linearised(self, y: Array) -> Array:
        return jnp.log(jnp.where(y > 0, y, jnp.where(y > 0, y, huge()).min()))

    def surprise(self, y: Array, eta: Array) -> Array:
        """The density is greatest at 0, so only a large value is surprising."""
        ratio = y / self.mean(eta)
        return jnp.where(ratio < 30, special.ndtri(jnp.exp(-jnp.minimum(ratio, 30)) / 2) ** 2, 2 * ratio)


class LogisticLink(Link):
    name: ClassVar[str] = "logistic"
    rule: ClassVar[str] = "0 or 1"

    def possible(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def mean(self, eta: Array) -> Array:
        xp = array_module(eta)
        return xp.exp(-xp.logaddexp(0, -eta))

    def distribution(self, eta: Array) -> Distribution:
        return Binomial(1.0, self.mean(eta))

    def deviance(self, y: Array, eta: Array) -> Array:
        return 2 * jax.nn.softplus((1 - 2 * y) * eta)

    def score(self, y: Array, eta: Array) -> Array:
        return (2 * y - 1) * jax.nn.sigmoid((1 - 2 * y) * eta)

    def information(self, eta: Array) -> Array:
        return jax.nn.sigmoid(eta) * jax.nn.sigmoid(-eta)

    def log_likelihood(self, y: Array, eta: Array) -> Array:
        return y * eta - jax.nn.softplus(eta)

    def nodes(self, eta: Array) -> tuple[Array, Array]:
        return jnp.array([0.0, 1.0]), jax.nn.sigmoid(jnp.stack([-eta, eta]))

    def expected_sign(self, eta: Array) -> Array:
        return jnp.tanh(eta / 2)

    def linearised(self, y: Array) -> Array:
        return 0 * y
