"""A CDF tabulated at a candidate's knots, for families whose own is missing or slow."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.layout import Layout
from jax_ell.distributions.locate import LogDensity
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import computed_once, weighted
from jax_ell.numerics.ordering import count_below, running_total
from jax_ell.numerics.quadrature import Pivots, gauss, nearest_anchors, panels, tail

_ORDER = 8


class Table(NamedTuple):
    """At each edge, the mass between it and the nearer end, and the first moment about the centre.

    Keeping the smaller side leaves both tails their relative precision. `total` is the whole mass.
    """

    edges: Array
    outer_mass: Array
    moment: Array
    total: Array
    centre: Array
    low: Array
    high: Array
    pivots: Pivots | None

    def cdf_and_area(self, log_prob: LogDensity, x: Array) -> tuple[Array, Array]:
        """F(x), and ∫(F − 1{t > centre}) from the centre to x. Mass past the edges is ignored."""
        inner = jnp.clip(x, self.edges[0], self.edges[-1])
        edge, nodes, weights = self._stretch_to_edge(inner)
        masses = weighted(weights, jnp.exp(log_prob(nodes))) / self.total
        outer = take(self.outer_mass, edge) + _add_up(masses)
        upper = inner > self.centre
        cdf = jnp.where(upper, 1 - outer, outer)
        moment = take(self.moment, edge) - _add_up(masses * jnp.abs(nodes - self.centre))
        area = -jnp.abs(inner - self.centre) * outer - moment
        return jnp.where(x < inner, 0.0, jnp.where(x > inner, 1.0, cdf)), area

    def log_odds(self, log_prob: LogDensity, x: Array) -> Array:
        """log(F / (1 − F)) at x, precise far into either tail."""
        upper = x > self.centre
        beyond = (x < self.edges[0]) | (x > self.edges[-1])
        edge, nodes, weights = self._stretch_to_edge(jnp.clip(x, self.edges[0], self.edges[-1]))
        far_nodes, far_log_weights = _tail_rule(log_prob, x, self.centre, self.low, self.high)
        heights = log_prob(computed_once(jnp.where(beyond, far_nodes, nodes)))
        # Far out, the masses are scaled by the first of them so that they do not underflow.
        heights += jnp.where(beyond, far_log_weights, 0.0)
        scale = jnp.where(beyond & jnp.isfinite(heights[0]), heights[0], 0.0)
        mass = _add_up(weighted(jnp.where(beyond, 1.0, weights), jnp.exp(heights - scale))) / self.total
        log_outer = scale + jnp.log(mass + jnp.where(beyond, 0.0, take(self.outer_mass, edge)))
        log_outer = jnp.where((x <= self.low) | (x >= self.high), -jnp.inf, jnp.minimum(log_outer, 0.0))
        return jnp.where(upper, -1, 1) * (log_outer - jnp.log1p(-jnp.exp(log_outer)))

    def _stretch_to_edge(self, x: Array) -> tuple[Array, Array, Array]:
        """The next edge out from x, with nodes and weights for the stretch between them."""
        upper = x > self.centre
        panel = count_below(self.edges, x) - 1
        edge = jnp.clip(panel + upper, 0, len(self.edges) - 1)
        pivots = take(self.pivots, jnp.maximum(panel, 0))
        end = take(self.edges, edge)
        nodes, weights = panels(jnp.minimum(x, end), jnp.maximum(x, end), pivots, gauss(_ORDER))
        return edge, nodes[:, 0], weights[:, 0]


def tabulate(log_prob: LogDensity, layout: Layout, low: Array, high: Array) -> Table:
    low, high = jnp.asarray(low, float), jnp.asarray(high, float)
    edges, centre = layout.edges, layout.centre
    pivots = nearest_anchors(edges[:-1], edges[1:], layout.anchors)
    nodes, weights = panels(edges[:-1], edges[1:], pivots, gauss(_ORDER))
    masses = weighted(weights, jnp.exp(log_prob(nodes)))
    moments = (masses * jnp.abs(nodes - centre)).sum(0)

    ends = jnp.stack([layout.first, layout.last])
    far_nodes, far_log_weights = jax.vmap(lambda x: _tail_rule(log_prob, x, centre, low, high))(ends)
    tails = jnp.where(
        (ends > low) & (ends < high), jnp.exp(log_prob(far_nodes) + far_log_weights).sum(1), 0.0
    )
    masses = jnp.concatenate([tails[:1], masses.sum(0), tails[1:]])
    total = masses.sum()

    upper = edges > centre
    outer_mass = jnp.where(upper, running_total(masses, reverse=True)[1:], running_total(masses)[:-1])
    rightward = running_total(jnp.pad(jnp.where(upper[1:], moments, 0.0), (1, 0)))
    leftward = running_total(jnp.pad(jnp.where(upper[1:], 0.0, moments), (0, 1)), reverse=True)
    return Table(edges, outer_mass / total, (leftward + rightward) / total, total, centre, low, high, pivots)


def _tail_rule(log_prob: LogDensity, x: Array, centre: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Nodes and log-weights for the mass between x and the end of the support on its side."""
    end = jnp.where(x > centre, high, low)
    endless = jnp.isinf(end)
    # Well short of a finite end, as with a narrow peak, the mass still thins out away from the centre.
    outward = endless | (jnp.abs(end - x) > 64 * jnp.abs(x - centre))
    return tail(log_prob, x, jnp.where(outward, centre, end), outward, _ORDER)[:2]


def _add_up(terms: Array) -> Array:
    """The sum over one rule's nodes. XLA's reduction is slow on so short an axis."""
    return jnp.matmul(terms, np.ones(_ORDER), precision="highest")
