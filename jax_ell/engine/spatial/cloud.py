"""Points in standard units, their moments, and a half of them that outliers cannot have chosen."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.excess import chi_squared
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps, huge
from jax_ell.numerics.linear import damped, gram, inverse_root, product
from jax_ell.numerics.quantiles import median, rough_quantile, spread
from jax_ell.numerics.rows import some_rows


class Cloud(NamedTuple):
    """`live` masks the real columns. Unless `centred`, the mean is known to be 0."""

    points: Array
    counts: Array
    live: Array
    centred: Array

    @property
    def dimension(self) -> Array:
        return jnp.maximum(self.live.sum(), 1).astype(float)

    @property
    def majority(self) -> Array:
        """The least share of the rows that any fit must keep."""
        return jnp.minimum(0.5 + (self.dimension + 1) / (2 * self.counts.sum()), 1.0)

    def thinned(self, size: int) -> "Cloud":
        if len(self.counts) <= size:
            return self
        points, counts = some_rows(self.points, self.counts, size)
        return self._replace(points=points, counts=jnp.minimum(counts, 1.0))

    def mean(self, kept: Array) -> Array:
        weights = self.counts * kept
        return product(weights, self.points) / weights.sum() * self.centred

    def moments(self, kept: Array) -> tuple[Array, Array]:
        """The mean and a covariance that can be factorised, even if the rows lie on a subspace."""
        weights, mean = self.counts * kept, self.mean(kept)
        cov = gram(self.points - mean, weights / weights.sum())
        return mean, damped(cov, absolute=jnp.where(self.live, thinnest(), 1.0))


def thinnest() -> float:
    """The least variance in any direction, in standard units."""
    return eps() ** 0.85


def column_units(values: Array, weights: Array, centre: Array, known: Array) -> tuple[Array, Array]:
    """Each column's median, or `centre` if that is `known`, and its spread about it."""
    some, weights = some_rows(values, weights, 512)
    centre = jnp.where(known, centre, median(some.T, weights))
    # A rare category may have no other value among those few rows.
    largest = jnp.abs(values - centre).max(0)
    constant = ~((some != centre) & (weights > 0)[:, None]).any(0)
    return centre, jnp.where(constant & (largest > 0), largest, spread((some - centre).T, weights))


def tamed(standard: Array) -> Array:
    """Gross outliers brought in along their own direction, so that their squares can be summed."""
    limit = huge() ** 0.25
    standard = jnp.clip(standard, -huge(), huge())
    return standard * (limit / jnp.maximum(jnp.abs(standard).max(-1, keepdims=True), limit))


def central_half(cloud: Cloud) -> tuple[Array, Array]:
    """Moments of the rows nearest the origin, and then of those nearest in that metric."""

    def concentrate(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        squares = (product(cloud.points - carry[0], carry[1].T) ** 2).sum(1)
        mean, cov = cloud.moments(squares <= rough_quantile(squares, cloud.counts, cloud.majority))
        return (mean, inverse_root(damped(cov, absolute=1e-6))), None

    size = len(cloud.live)
    return lax.scan(concentrate, (jnp.zeros(size), jnp.eye(size)), length=3)[0]


def least_outlying(cloud: Cloud) -> Array:
    """The half of the rows that stand out least in any of many directions, after Stahel and Donoho.

    The half of least determinant would favour a tight cluster of outliers.
    """
    few = cloud.thinned(max(512, 8 * len(cloud.live)))
    mean, whitening = central_half(few)
    probes, _ = some_rows(few.points, few.counts, 48)
    axes = jnp.concatenate([product(product(probes - mean, whitening.T), whitening), jnp.eye(len(mean))[:16]])
    projections = product(axes, (few.points - mean).T)
    centres = rough_quantile(projections, few.counts, 0.5)[:, None]
    widths = rough_quantile(jnp.abs(projections - centres), few.counts, few.majority)[:, None]
    widths = jnp.where(widths > eps(), widths, jnp.inf)
    outlying = (jnp.abs(product(axes, (cloud.points - mean).T) - centres) / widths).max(0)
    # The distance catches what lies far off in a direction that was not tried.
    squares = (product(cloud.points - mean, whitening.T) ** 2).sum(1)
    typical = jnp.maximum(rough_quantile(squares, cloud.counts, cloud.majority), eps())
    outlying = jnp.maximum(outlying, jnp.sqrt(squares / typical))
    return outlying <= rough_quantile(outlying, cloud.counts, cloud.majority)


def central_rows(cloud: Cloud) -> Array:
    """A mask of the rows that are not far from the rest."""
    few = cloud.thinned(max(512, 8 * len(cloud.live)))
    mean, whitening = central_half(few)
    squares = (product(cloud.points - mean, whitening.T) ** 2).sum(1)
    typical = rough_quantile(*some_rows(squares, cloud.counts, len(few.counts)), few.majority)
    # The half's covariance is noisy in a small sample, which stretches the other distances.
    allowance = 1 + 12 * cloud.dimension / few.counts.sum()
    return squares <= typical * allowance * jnp.divide(*chi_squared(np.array([3.3, 0.0]), cloud.dimension))
