"""One member of a family on the line, with smooth densities for it and its neighbours."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.model import Model
from jax_ell.engine.smoothing.common import has_edges, has_kinks, quadrature, smooth_log_prob
from jax_ell.numerics.boundary import Array, is_concrete
from jax_ell.numerics.linear import damped, gram, inverse_root

_NODES = 384
# The longest unit step in a logarithm or a log-odds.
_LONGEST = 1.5
# Further out, in mean deviations, no vote changes and squares would overflow.
_FAR = 1e6


class Frame(NamedTuple):
    """`axes` are steps of one unit of Fisher information, as rows. Coordinates that are not `free` are held.

    Where the support moves, its ends are rounded off over `width` deviations. Unless the density is to
    `vanish` beyond them it has a floor, on which far points tie as they do under the exact loss.
    """

    model: Model
    point: Array
    width: Array
    vanish: bool
    nodes: Array
    volumes: Array
    masses: Array
    centre: Array
    spread: Array
    axes: Array
    free: Array

    @staticmethod
    def at(model: Model, point: Array, free: Array, width: Array, vanish: bool, spare: int) -> "Frame":
        nodes, volumes, masses = quadrature(model.at(point), _NODES, spare)
        centre = (masses * nodes).sum()
        spread = (masses * jnp.abs(nodes - centre)).sum() + 0.1 * model.template.discrete
        frame = Frame(model, point, width, vanish, nodes, volumes, masses, centre, spread, None, free)
        information = gram(frame.scores(nodes), masses)
        free = free & (jnp.diag(information) > 0)
        tether = jnp.where(free, ~model.linear / _LONGEST**2, 1.0)
        axes = inverse_root(damped(information * jnp.outer(free, free), 1e-4, tether)) * free
        return frame._replace(axes=axes, free=free)

    @property
    def kinked(self) -> bool:
        return has_kinks(self.model.at(self.point))

    def tamed(self, x: Array) -> Array:
        low, high = lax.stop_gradient(self.centre + np.array([-_FAR, _FAR]) * self.spread)
        return jnp.clip(x, low, high)

    def log_density(self, point: Array, x: Array) -> Array:
        dist = self.model.at(point)
        log_prob = functools.partial(smooth_log_prob, dist)
        if not has_edges(dist):
            low, high = dist.support()
            # On an end, a pole or a zero would poison the derivatives.
            on_end = ((x == low) | (x == high)) & ~jnp.isfinite(lax.stop_gradient(log_prob(x)))
            inner = lax.stop_gradient(self.nodes[jnp.argmax(self.masses)])
            return jnp.where(on_end, -jnp.inf, log_prob(jnp.where(on_end, inner, x)))
        softness, inner, fade = self.width * self.spread / 4, x, jnp.zeros_like(x)
        for side, end in zip((1, -1), dist.support(), strict=True):
            if not is_concrete(end):
                fade += jax.nn.log_sigmoid(side * (x - end) / softness)
                inner = end + side * softness * (jax.nn.softplus(side * (inner - end) / softness) + 0.01)
        values = log_prob(inner) + fade
        return values if self.vanish else jnp.logaddexp(values, jnp.log(0.003 / self.spread))

    def scores(self, x: Array) -> Array:
        """A row for each x, which is 0 off the support."""
        return jax.jacfwd(lambda point: finite(self.log_density(point, x)))(self.point)

    def neighbours(self, steps: Array, x: Array) -> Array:
        """The log-density at each x, after each step along the axes."""
        points = self.point + (steps[..., None] * self.axes).sum(-2)
        return jax.vmap(self.log_density, (0, None))(points, x)


def finite(values: Array) -> Array:
    return jnp.where(jnp.abs(values) < jnp.inf, values, 0.0)
