"""Point masses anywhere on the line."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import parameter, simplex
from jax_ell.numerics.boundary import Array, array_module, as_floats, is_concrete
from jax_ell.numerics.floats import eps
from jax_ell.numerics.ordering import count_below, count_through


class Empirical(Distribution):
    """Masses in proportion to `weights` at `points`. It keeps them in order, with weights that sum to 1.

    A sample's own is its ℓ-estimate under the Wasserstein loss.

    >>> ell.distance(ell.Empirical([0.25, 0.75]), ell.Uniform(0, 1), loss="wasserstein").round(6)
    np.float64(0.125)
    """

    points: Array = parameter(rank=1)
    weights: Array = parameter(simplex, rank=1)
    atomic: ClassVar[bool] = True

    def __init__(self, points: Any, weights: Any = None) -> None:
        points = as_floats(points, "Empirical: points")
        weights = as_floats(np.ones(points.shape) if weights is None else weights, "Empirical: weights")
        if not points.ndim or not points.size or points.shape[-1:] != weights.shape[-1:]:
            raise ValueError(
                "Empirical: points must be a vector that is not empty, with a weight for each, "
                f"got the shapes {points.shape} and {weights.shape}"
            )
        total = weights.sum(-1, keepdims=True)
        if is_concrete(weights) and not ((weights >= 0) & (total > 0) & (total < np.inf)).all():
            raise ValueError(
                f"Empirical: weights must be finite, non-negative and not all zero, got {weights}"
            )
        xp = array_module(points, weights)
        points, weights = xp.broadcast_arrays(points, weights / abs(total))
        order = xp.argsort(points, -1)
        self.points, self.weights = (xp.take_along_axis(part, order, -1) for part in (points, weights))

    def support(self) -> tuple[Array, Array]:
        return self.points[..., 0], self.points[..., -1]

    def breakpoints(self) -> Array:
        return self.points

    def log_prob(self, x: Array) -> Array:
        first, last = count_below(self.points, x), count_through(self.points, x)
        mass = jnp.where(last == first + 1, self.weights[first], self._below()[last] - self._below()[first])
        return jnp.where(jnp.isnan(x), x, jnp.log(mass))

    def cdf(self, x: Array) -> Array:
        return jnp.where(jnp.isnan(x), x, self._below()[count_through(self.points, x)])

    def quantile(self, level: Array) -> Array:
        return self.points[count_below(self._below()[1:-1], jnp.maximum(level * (1 - 8 * eps()), 1e-30))]

    def mean(self) -> Array:
        return (self.weights * self.points).sum()

    def std(self) -> Array:
        return jnp.sqrt((self.weights * (self.points - self.mean()) ** 2).sum())

    @classmethod
    def outline(cls, sample: Any, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        raise ValueError("Empirical needs no fit: the estimate is ell.Empirical(x, weights)")

    def _below(self) -> Array:
        return jnp.pad(jnp.cumsum(self.weights), (1, 0))
