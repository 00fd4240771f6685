"""One distribution, with the work done once that every pair it enters would otherwise repeat."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.layout import (
    Layout,
)
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide
from jax_ell.numerics.roots import least_true
from jax_ell.numerics.status import first_fault

if TYPE_CHECKING:
    from jax_ell.distributions.base import Distribution


def elementwise(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Extend a function of one number to arrays of any shape."""

    def mapped(x: Array) -> Any:
        x = jnp.asarray(x, float)
        over_axes = function
        for _ in range(x.ndim):
            over_axes = jax.vmap(over_axes)
        return over_axes(x)

    return mapped


class Candidate(eqx.Module):
    """What a loss sees as `p` and `q`. Parameters read as attributes, as on the distribution itself."""

    dist: "Distribution"
    terms: list[Array]
    rest: Any = eqx.field(static=True)
    layout: Any
    table: Any
    status: Array
    # Whatever the loss computes once for each candidate.
    score: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dist":
            raise AttributeError(name)
        return getattr(self.dist, name)

    def log_prob(self, x: Array) -> Array:
        value = elementwise(lambda x: self.rest(self.terms, x))(x)
        # A user's formula may overflow at the far points that the integrals probe.
        return value if self.dist.vetted else jnp.where(jnp.isnan(value), -jnp.inf, value)

    def cdf(self, x: Array) -> Array:
        if self.dist.discrete and not self.dist.states("cdf"):
            return elementwise(lambda x: self.expect(lambda atoms: atoms <= x))(x)
        if self.dist.discrete or self.dist.has_fast_cdf:
            return elementwise(self.dist.formula("cdf"))(x)
        return elementwise(lambda x: self.table.cdf_and_area(self.log_prob, x)[0])(x)

    def quantile(self, level: Array) -> Array:
        if self.dist.states("quantile"):
            return elementwise(self.dist.formula("quantile"))(level)
        return elementwise(lambda level: invert(self.dist, self.cdf, level))(level)

    def expect(self, function: Callable[[Array], Array], jumps: Array = ()) -> Array:
        """The mean of `function`, which takes an array and is smooth except at the points `jumps`."""
        cuts = jnp.sort(jnp.ravel(jnp.asarray(jumps, float)))

        def integrand(x: Array, log_p: Array) -> tuple[Array, Array]:
            return jnp.exp(log_p) * jnp.where(log_p > -jnp.inf, function(x), 0.0), jnp.exp(log_p)

        return divide(*pairs.integrate(integrand, self, order=8, cuts=cuts))

    def crossings(self, other: "Candidate", size: int = 16) -> Array:
        """The first `size` points just past which the larger density changes, padded with repeats."""
        return pairs.crossing_points(self, other, size)

    def with_score(self, score: Any) -> "Candidate":
        return dataclasses.replace(self, score=score)

    def with_layout(self, layout: Layout) -> "Candidate":
        return dataclasses.replace(self, layout=layout)

    def with_status(self, status: Array) -> "Candidate":
        return dataclasses.replace(self, status=first_fault(self.status, status))


def invert(dist: "Distribution", cdf: Callable[[Array], Array], level: Array) -> Array:
    """The least x with cdf(x) ≥ level."""
    low, high = (jnp.asarray(end, float) for end in dist.support())
    fixed = lax.stop_gradient
    x = least_true(lambda x: fixed(cdf(x) >= level), *fixed((jnp.nan_to_num(low), jnp.nan_to_num(high))))
    if not dist.discrete:
        # A Newton step of length zero carries the implicit derivative.
        step = divide(cdf(x) - level, fixed(jnp.exp(dist.formula("log_prob")(x))))
        x -= jnp.where(jnp.isfinite(step), step - fixed(step), 0.0)
    return jnp.where(level == 0, low, jnp.where(level == 1, high, x))
