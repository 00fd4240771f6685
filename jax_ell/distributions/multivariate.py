"""Families in several dimensions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import Constraint, parameter
from jax_ell.numerics.boundary import Array, array_module
from jax_ell.numerics.linear import inverse_root, product


def _is_covariance(cov: Array) -> Array:
    xp = array_module(cov)
    if cov.shape[-1] != cov.shape[-2]:
        return np.zeros(cov.shape[:-2], bool)
    variances = xp.diagonal(cov, axis1=-2, axis2=-1)
    sound = xp.isfinite(cov).all((-2, -1)) & (variances > 0).all(-1)
    # Judging the correlations makes the answer the same in any units.
    scales = xp.sqrt(xp.where(sound[..., None], variances, 1.0))
    correlation = xp.where(sound[..., None, None], cov, 0.0) / scales[..., None] / scales[..., None, :]
    symmetric = (abs(correlation - correlation.mT) <= 1e-5).all((-2, -1))
    return sound & symmetric & (xp.linalg.eigvalsh(correlation)[..., 0] > 0)


class MultivariateNormal(Distribution):
    """The normal distribution on ℝᵈ. The last axis of a point runs over its coordinates.

    >>> ell.MultivariateNormal([0, 0], np.eye(2)).log_prob([[0, 0], [1, 1]]).round(3)
    array([-1.838, -2.838])
    """

    loc: Array = parameter(rank=1)
    cov: Array = parameter(Constraint(_is_covariance, "symmetric and positive definite"), rank=2)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.loc.shape[-1:]

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        size = self.loc.shape[-1]
        return [("cov", self.cov.shape[-1] == size, f"{size}×{size}, to match loc")]

    def log_prob(self, x: Array) -> Array:
        # The inverse is shared by every point, where a solve would be repeated for each.
        inverse = inverse_root(self.cov)
        z = product(inverse, x - self.loc)
        return -(z**2).sum() / 2 + jnp.log(jnp.diag(inverse)).sum() - len(z) * math.log(2 * math.pi) / 2

    @classmethod
    def outline(cls, sample: Any, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        raise ValueError("MultivariateNormal is multivariate, and this takes a family on the line")

    def mean(self) -> Array:
        return self.loc

    def std(self) -> Array:
        return jnp.sqrt(jnp.diag(self.cov))

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        noise = jax.random.normal(key, (*shape, len(self.loc)))
        return self.loc + product(noise, jnp.linalg.cholesky(self.cov).T)
