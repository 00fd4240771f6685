"""What a family gets for free from its log-density. Each function takes one candidate."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jax_ell.distributions.candidate import Candidate, invert
from jax_ell.distributions.preparation import prepare
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps
from jax_ell.numerics.quadrature import tail_integral
from jax_ell.numerics.status import void_on_fault

if TYPE_CHECKING:
    from jax_ell.distributions.base import Distribution


def cdf(dist: "Distribution", x: Array) -> Array:
    ready = _prepare(dist)
    return void_on_fault(ready.status, _precise_cdf(ready, x))


def quantile(dist: "Distribution", level: Array) -> Array:
    if dist.states("cdf"):
        return invert(dist, dist.formula("cdf"), level)
    ready = _prepare(dist)
    return void_on_fault(ready.status, invert(dist, lambda x: _precise_cdf(ready, x), level))


def mean(dist: "Distribution") -> Array:
    ready = _prepare(dist)
    return ready.layout.centre + _moment(ready, ready.layout.centre, 1)


def std(dist: "Distribution") -> Array:
    centre = dist.formula("mean")()
    return jnp.where(jnp.isfinite(centre), jnp.sqrt(_moment(_prepare(dist), centre, 2)), jnp.nan)


def sample(dist: "Distribution", key: Array, shape: tuple[int, ...]) -> Array:
    levels = jax.random.uniform(key, shape, minval=eps() / 2)
    return jax.vmap(dist.formula("quantile"))(levels.ravel()).reshape(shape)


def _prepare(dist: "Distribution") -> Candidate:
    return prepare(dist, table=True, spare=96)


def _precise_cdf(ready: Candidate, x: Array) -> Array:
    return ready.cdf(x) if ready.dist.discrete else jax.nn.sigmoid(ready.table.log_odds(ready.log_prob, x))


def _moment(ready: Candidate, about: Array, power: int) -> Array:
    total = ready.expect(lambda x: (x - about) ** power)
    if not ready.dist.discrete:

        def log_term(x: Array) -> Array:
            return ready.log_prob(x) + power * jnp.log(jnp.abs(x - about))

        for side, edge in (-1, ready.layout.knots[0]), (1, ready.layout.knots[-1]):
            total += side**power * tail_integral(log_term, edge, ready.layout.centre)
    return void_on_fault(ready.status, total)
