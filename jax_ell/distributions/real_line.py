"""Families on the whole line."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special, stats

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.layout import knot_levels, knot_scores
from jax_ell.distributions.parameters import parameter, positive, positive_fraction
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, eps, huge, ulp
from jax_ell.numerics.logarithm import log1p
from jax_ell.numerics.roots import Change, SignPattern
from jax_ell.numerics.summary import NORMAL_MAD, Summary


def normal_log_density(x: Array, loc: Array, scale: Array) -> Array:
    # jax.scipy squares the scale, which overflows in extreme units, and divides at every point.
    z = (x - loc) * (math.sqrt(0.5) / scale)
    return -(jnp.log(scale) + math.log(2 * math.pi) / 2) - z * z


def normal_cdf(z: Array) -> Array:
    return special.erfc(-z * math.sqrt(0.5)) / 2


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    loc: Array = parameter()
    scale: Array = parameter(positive)
    plain: ClassVar[bool] = True
    consistent_guess: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        return normal_log_density(x, self.loc, self.scale)

    def cdf(self, x: Array) -> Array:
        return normal_cdf((x - self.loc) / self.scale)

    def quantile(self, level: Array) -> Array:
        return self.loc + self.scale * special.ndtri(level)

    def mean(self) -> Array:
        return self.loc

    def std(self) -> Array:
        return self.scale

    def knots(self) -> Array:
        return self.loc + self.scale * knot_scores()

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"loc": data.median, "scale": data.spread / NORMAL_MAD}]

    def sign_against(self, other: Self) -> SignPattern:
        # In this candidate's standard units, 2·log(q/p) = a·z² + 2b·z + c.
        shift, growth = (other.loc - self.loc) / other.scale, (other.scale - self.scale) / other.scale
        ratio = self.scale / other.scale
        log_ratio = jnp.where(jnp.abs(growth) < 0.5, jnp.log1p(-growth), jnp.log(ratio))
        a, b, c = growth * (1 + ratio), ratio * shift, 2 * log_ratio - shift**2
        discriminant = shift**2 - 2 * a * log_ratio
        pivot = -b - jnp.where(b < 0, -1, 1) * jnp.sqrt(jnp.where(discriminant == 0, 1.0, discriminant))
        one = self.loc + self.scale * divide(c, pivot)
        two = jnp.where(a == 0, jnp.sign(pivot) * huge(), self.loc + self.scale * divide(pivot, a))
        outer = jnp.where(discriminant == 0, 0.0, jnp.where(a < 0, -1.0, 1.0))

        def change(k: Array) -> Change:
            point = jnp.where(k == 0, jnp.minimum(one, two), jnp.maximum(one, two))
            before = jnp.where(k == 0, outer, -outer)
            return Change(point, ulp(point) + 4 * eps() * jnp.abs(point - self.loc), before, -before)

        return SignPattern(outer, 2, change)


class Cauchy(Distribution):
    """The Cauchy distribution with median `loc` and half-width `scale`."""

    loc: Array = parameter()
    scale: Array = parameter(positive)
    consistent_guess: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        return -jnp.log(jnp.pi * self.scale) - log1p(((x - self.loc) * (1 / self.scale)) ** 2)

    def cdf(self, x: Array) -> Array:
        return jnp.arctan2(self.scale, self.loc - x) / jnp.pi

    def quantile(self, level: Array) -> Array:
        outer = jnp.minimum(level, 1 - level)
        return self.loc + self.scale * jnp.sin(jnp.pi * (level - 0.5)) / jnp.sin(jnp.pi * outer)

    def mean(self) -> Array:
        return jnp.nan

    def std(self) -> Array:
        return jnp.nan

    def knots(self) -> Array:
        return self.loc + self.scale * np.tan(np.pi * (knot_levels() - 0.5))

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"loc": data.median, "scale": data.spread}]


class Laplace(Distribution):
    """The density exp(−|x − loc| / scale) / (2·scale)."""

    loc: Array = parameter()
    scale: Array = parameter(positive)
    plain: ClassVar[bool] = True
    consistent_guess: ClassVar[bool] = True

    def breakpoints(self) -> Array:
        return self.loc

    def log_prob(self, x: Array) -> Array:
        return -jnp.log(2 * self.scale) - jnp.abs(x - self.loc) * (1 / self.scale)

    def cdf(self, x: Array) -> Array:
        return stats.laplace.cdf(x, self.loc, self.scale)

    def quantile(self, level: Array) -> Array:
        return self.loc + self.scale * jnp.where(level < 0.5, jnp.log(2 * level), -jnp.log(2 - 2 * level))

    def mean(self) -> Array:
        return self.loc

    def std(self) -> Array:
        return math.sqrt(2) * self.scale

    def knots(self) -> Array:
        return self.loc - self.scale * np.sign(knot_scores()) * np.log(
            2 * np.minimum(knot_levels(), knot_levels()[::-1])
        )

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"loc": data.median, "scale": data.spread / math.log(2)}]


class StudentT(Distribution):
    """Student's t with `df` degrees of freedom, shifted by `loc` and stretched by `scale`."""

    df: Array = parameter(positive, ceiling=1e4)
    loc: Array = parameter()
    scale: Array = parameter(positive)
    slow_cdf: ClassVar[bool] = True

    def log_prob(self, x: Array) -> Array:
        width = self.scale * jnp.sqrt(self.df)
        # The two log-gammas cancel for large df, and jax.scipy's betaln has only nine digits.
        series = jnp.log(self.df / 2) / 2 - (1 / 4 - (1 / 24 - 1 / (20 * self.df**2)) / self.df**2) / self.df
        ratio = jnp.where(
            self.df > 40, series, special.gammaln((self.df + 1) / 2) - special.gammaln(self.df / 2)
        )
        constant = ratio - jnp.log(width * math.sqrt(math.pi))
        return constant - (self.df + 1) / 2 * log1p(((x - self.loc) * (1 / width)) ** 2)

    def cdf(self, x: Array) -> Array:
        squared = ((x - self.loc) / self.scale) ** 2
        # Each form keeps its precision on its own side of the quartiles.
        central = squared < 1
        a, b = jnp.where(central, 0.5, self.df / 2), jnp.where(central, self.df / 2, 0.5)
        part = special.betainc(a, b, jnp.where(central, squared, self.df) / (self.df + squared))
        outer = jnp.where(central, 1 - part, part) / 2
        return jnp.where(x < self.loc, outer, 1 - outer)

    def mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def std(self) -> Array:
        finite = self.scale * jnp.sqrt(self.df / (self.df - 2))
        return jnp.where(self.df > 2, finite, jnp.where(self.df > 1, jnp.inf, jnp.nan))

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.loc + self.scale * jax.random.t(key, self.df, shape)

    def knots(self) -> Array:
        scores = knot_scores()
        growth = jnp.minimum(scores**2 / self.df, 0.8 * math.log(huge()))
        return self.loc + self.scale * np.sign(scores) * jnp.sqrt(self.df * jnp.expm1(growth) + (scores == 0))

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{"df": 4.0, "loc": data.median, "scale": data.spread / 0.74}]


class Cusp(Distribution):
    """The density α/(2(1+α)) · min(|x|^(α−1), x⁻²), whose centre the median finds too slowly."""

    alpha: Array = parameter(positive_fraction)

    def breakpoints(self) -> Array:
        return np.array([-1.0, 0.0, 1.0])

    def log_prob(self, x: Array) -> Array:
        log_size = jnp.log(jnp.where(x == 0, 1.0, jnp.abs(x)))
        value = (
            jnp.log(self.alpha / (2 + 2 * self.alpha))
            + jnp.where(log_size < 0, self.alpha - 1, -2) * log_size
        )
        return jnp.where(x == 0, -jnp.inf, value)

    def cdf(self, x: Array) -> Array:
        size = jnp.abs(x)
        outer = jnp.where(size < 1, 1 + self.alpha - size**self.alpha, self.alpha / jnp.maximum(size, 1))
        outer /= 2 + 2 * self.alpha
        return jnp.where(x < 0, outer, 1 - outer)

    def quantile(self, level: Array) -> Array:
        outer = jnp.minimum(level, 1 - level) * (2 + 2 * self.alpha)
        inner = jnp.abs(2 * level - 1) * (1 + self.alpha)
        return jnp.sign(level - 0.5) * jnp.where(inner < 1, inner ** (1 / self.alpha), self.alpha / outer)

    def mean(self) -> Array:
        return jnp.nan

    def std(self) -> Array:
        return jnp.nan

    def knots(self) -> Array:
        shares = 2 * knot_levels()[: len(knot_levels()) // 2]
        inner = jnp.maximum(shares ** (1 / self.alpha), 1024 * ulp(0.0))
        half = jnp.concatenate([inner, 1 / shares[::-1]])
        return jnp.concatenate([-half[::-1], jnp.zeros(1), half])
