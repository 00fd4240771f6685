"""Families on the positive numbers."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.layout import knot_levels, knot_scores
from jax_ell.distributions.parameters import parameter, positive
from jax_ell.distributions.real_line import normal_cdf, normal_log_density
from jax_ell.distributions.saddle import log_poisson
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import tiny, weighted
from jax_ell.numerics.summary import NORMAL_MAD, Summary


def _exponential_knots() -> np.ndarray:
    return -np.log(knot_levels()[::-1])


def gamma_knots(shape: Array) -> Array:
    """Rough quantiles of Gamma(shape, 1): Wilson and Hilferty's, mended in each tail for small shapes."""
    central = shape * (1 - 1 / (9 * shape) + knot_scores() / (3 * jnp.sqrt(shape))) ** 3
    lower = jnp.exp((np.log(knot_levels()) + special.gammaln(shape + 1)) / shape)
    upper = jnp.log(shape) + _exponential_knots() - 2
    return jnp.maximum(jnp.maximum(central, lower), jnp.maximum(upper, tiny()))


def _middle(data: Summary) -> Array:
    """The median, or something of the data's size if that is not positive."""
    return jnp.where(data.median > 0, data.median, data.spread)


def _variation(data: Summary) -> Array:
    """A robust deviation, relative to the middle."""
    return data.spread / (NORMAL_MAD * _middle(data))


class _OnHalfLine(Distribution):
    def support(self) -> tuple[Array, Array]:
        return 0.0, np.inf


class Exponential(_OnHalfLine):
    """The density rate · exp(−rate·x)."""

    rate: Array = parameter(positive)
    consistent_guess: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        return jnp.log(self.rate) - self.rate * x

    def cdf(self, x: Array) -> Array:
        return -jnp.expm1(-self.rate * x)

    def quantile(self, level: Array) -> Array:
        return -jnp.log1p(-level) / self.rate

    def mean(self) -> Array:
        return 1 / self.rate

    def std(self) -> Array:
        return 1 / self.rate

    def knots(self) -> Array:
        return _exponential_knots() / self.rate

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"rate": math.log(2) / _middle(data)}]


class Gamma(_OnHalfLine):
    """The density proportional to x^(shape − 1) · exp(−rate·x)."""

    shape: Array = parameter(positive)
    rate: Array = parameter(positive)
    slow_cdf: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        constant = self.shape * jnp.log(self.rate) - special.gammaln(self.shape)
        value = constant + weighted(self.shape - 1, jnp.log(x)) - self.rate * x
        if value.dtype == jnp.float64:
            return value
        cancels = (self.shape > 100) & (x > tiny())
        shape, x = jnp.where(cancels, self.shape, 2.0), jnp.where(cancels, x, 1.0)
        return jnp.where(cancels, log_poisson(shape - 1, self.rate * x) + jnp.log(self.rate), value)

    def cdf(self, x: Array) -> Array:
        return special.gammainc(self.shape, self.rate * x)

    def mean(self) -> Array:
        return self.shape / self.rate

    def std(self) -> Array:
        return jnp.sqrt(self.shape) / self.rate

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.gamma(key, self.shape, shape) / self.rate

    def knots(self) -> Array:
        return gamma_knots(self.shape) / self.rate

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"shape": _variation(data) ** -2, "rate": _variation(data) ** -2 / _middle(data)}]


class LogNormal(_OnHalfLine):
    """The distribution of exp(Normal(loc, scale))."""

    loc: Array = parameter()
    scale: Array = parameter(positive)

    def log_prob(self, x: Array) -> Array:
        return normal_log_density(jnp.log(x), self.loc, self.scale) - jnp.log(x)

    def cdf(self, x: Array) -> Array:
        return normal_cdf((jnp.log(x) - self.loc) / self.scale)

    def quantile(self, level: Array) -> Array:
        return jnp.exp(self.loc + self.scale * special.ndtri(level))

    def mean(self) -> Array:
        return jnp.exp(self.loc + self.scale**2 / 2)

    def std(self) -> Array:
        return self.mean() * jnp.sqrt(jnp.expm1(self.scale**2))

    def knots(self) -> Array:
        return jnp.exp(self.loc + self.scale * knot_scores())

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"loc": jnp.log(_middle(data)), "scale": _variation(data)}]


class Weibull(_OnHalfLine):
    """The distribution with survival function exp(−(x/scale)^shape)."""

    shape: Array = parameter(positive)
    scale: Array = parameter(positive)

    def log_prob(self, x: Array) -> Array:
        log_z = jnp.log(x) - jnp.log(self.scale)
        return (
            jnp.log(self.shape / self.scale) + weighted(self.shape - 1, log_z) - jnp.exp(self.shape * log_z)
        )

    def cdf(self, x: Array) -> Array:
        return -jnp.expm1(-((x / self.scale) ** self.shape))

    def quantile(self, level: Array) -> Array:
        return self.scale * (-jnp.log1p(-level)) ** (1 / self.shape)

    def mean(self) -> Array:
        return self.scale * jnp.exp(special.gammaln(1 + 1 / self.shape))

    def std(self) -> Array:
        excess = special.gammaln(1 + 2 / self.shape) - 2 * special.gammaln(1 + 1 / self.shape)
        return self.mean() * jnp.sqrt(jnp.expm1(excess))

    def knots(self) -> Array:
        return self.scale * jnp.exp(np.log(_exponential_knots()) / self.shape)

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"shape": 1 / _variation(data), "scale": _middle(data)}]


class Rayleigh(_OnHalfLine):
    """The length of a two-dimensional normal vector whose coordinates have deviation `scale`."""

    scale: Array = parameter(positive)
    consistent_guess: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        z = x * (1 / self.scale)
        return jnp.log(x) - z * z / 2 - 2 * jnp.log(self.scale)

    def cdf(self, x: Array) -> Array:
        return -jnp.expm1(-((x / self.scale) ** 2) / 2)

    def quantile(self, level: Array) -> Array:
        return self.scale * jnp.sqrt(-2 * jnp.log1p(-level))

    def mean(self) -> Array:
        return self.scale * math.sqrt(math.pi / 2)

    def std(self) -> Array:
        return self.scale * math.sqrt(2 - math.pi / 2)

    def knots(self) -> Array:
        return self.scale * np.sqrt(2 * _exponential_knots())

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"scale": _middle(data) / math.sqrt(math.log(4))}]


class Maxwell(_OnHalfLine):
    """The length of a three-dimensional normal vector whose coordinates have deviation `scale`."""

    scale: Array = parameter(positive)
    slow_cdf: ClassVar[bool] = True
    consistent_guess: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        z = x * (1 / self.scale)
        return 2 * jnp.log(x) - z * z / 2 - (3 * jnp.log(self.scale) + math.log(math.pi / 2) / 2)

    def cdf(self, x: Array) -> Array:
        return special.gammainc(1.5, (x / self.scale) ** 2 / 2)

    def mean(self) -> Array:
        return self.scale * math.sqrt(8 / math.pi)

    def std(self) -> Array:
        return self.scale * math.sqrt(3 - 8 / math.pi)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.scale * jax.random.maxwell(key, shape)

    def knots(self) -> Array:
        return self.scale * jnp.sqrt(2 * gamma_knots(1.5))

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"scale": _middle(data) / 1.538}]
