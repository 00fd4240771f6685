"""A candidate's layout: knots that cut its support into panels on which the density is smooth."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.locate import LogDensity
from jax_ell.numerics.boundary import Array, is_concrete
from jax_ell.numerics.floats import computed_once, eps, tiny, ulp
from jax_ell.numerics.ordering import merge
from jax_ell.numerics.quadrature import Anchors, gauss, lobatto, nearest_anchors, panels


def knot_scores() -> np.ndarray:
    """The normal scores of the quantiles near which knots sit. Each tail beyond them holds 3e-9.

    They make 16 panels, the shortest loop that XLA's CPU compiler will vectorise.
    """
    upper = np.array([0.55, 1.15, 1.8, 2.5, 3.25, 4.05, 4.9, 5.8])
    return np.concatenate([-upper[::-1], [0.0], upper])


def knot_levels() -> np.ndarray:
    return np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in knot_scores()])


class Layout(NamedTuple):
    """Nearly all the mass lies in [first, last]. A discrete family has those two knots and no others.

    Each breakpoint and finite end of the support is a knot, flanked by the floats on either side of it.
    """

    knots: Array
    first: Array
    centre: Array
    last: Array
    anchors: Anchors

    def mass_error(self, log_prob: LogDensity, left: Array, right: Array) -> Array:
        """How far a low-order rule is from the mass of each panel."""
        masses, pivots = [], nearest_anchors(left, right, self.anchors)
        for rule in gauss(8), lobatto():
            nodes, weights = panels(left, right, pivots, rule)
            masses.append(jnp.where(weights > 0, weights * jnp.exp(log_prob(nodes)), 0.0).sum(0))
        return jnp.nan_to_num(jnp.abs(masses[0] - masses[1]), nan=1.0, posinf=1.0)

    @property
    def edges(self) -> Array:
        return jnp.clip(self.knots, self.first, self.last)


def discrete_layout(quantiles: Array, low: Array, high: Array) -> Layout:
    first, last = jnp.maximum(jnp.floor(quantiles[0]), low), jnp.minimum(jnp.ceil(quantiles[-1]), high)
    return Layout(jnp.stack([first, last]), first, jnp.floor((first + last) / 2), last, Anchors.none())


def continuous_layout(
    log_prob: LogDensity, quantiles: Array, low: Array, high: Array, breakpoints: Array, plain: bool
) -> Layout:
    """`plain` says that polynomials fit the density between knots, so that it needs no anchors."""
    if not plain:
        quantiles = keep_inside(quantiles, low, high)
    quantiles = computed_once(quantiles)
    first, last = quantiles[0], quantiles[-1]
    ends = [
        jnp.where(jnp.isfinite(end), end, outer)
        for end, outer in ((low, first), (high, last))
        if not (is_concrete(end) and np.isinf(end))
    ]
    marks = jnp.concatenate([jnp.array(ends, float), breakpoints])
    flanked = jnp.stack([_next_float(marks, -1), marks, _next_float(marks, 1)], 1).ravel()
    knots = merge(quantiles, flanked if len(marks) == 1 else jnp.sort(flanked))

    middle = len(quantiles) // 2
    centre = quantiles[middle]
    if plain:
        return Layout(knots, first, centre, last, Anchors.none())

    spread = jnp.diff(quantiles[middle - 1 : middle + 2]).min() + ulp(centre)
    power = _pole_power(log_prob, marks, spread)
    pole = power < 1
    anchors = Anchors(
        position=jnp.append(marks, centre),
        softness=jnp.append(jnp.where(pole | (marks == low) | (marks == high), 0.0, jnp.inf), spread),
        power=jnp.append(power, 1.0),
        low=jnp.append(jnp.where(pole, jnp.minimum(marks, first), first), first),
        high=jnp.append(jnp.where(pole, jnp.maximum(marks, last), last), last),
    )
    return Layout(knots, first, centre, last, anchors)


def keep_inside(points: Array, low: Array, high: Array) -> Array:
    """Keep points far enough from the ends of the support that floats resolve the distance."""
    low, high = (jnp.nan_to_num(jnp.asarray(end, float)) for end in (low, high))
    return jnp.clip(points, low + 1024 * ulp(low), high - 1024 * ulp(high))


def refine(layout: Layout, log_prob: LogDensity, extra: Array, spare: int, tolerance: Array) -> Layout:
    """Add the knots `extra`, then halve the worst panel, up to `spare` times, until within `tolerance`."""
    first, last = jnp.minimum(layout.first, extra.min()), jnp.maximum(layout.last, extra.max())
    anchors = layout.anchors
    anchors = anchors._replace(low=jnp.minimum(anchors.low, first), high=jnp.maximum(anchors.high, last))
    layout = Layout(merge(layout.knots, jnp.sort(extra)), first, layout.centre, last, anchors)
    edges = layout.edges
    unused = jnp.full(spare, layout.centre)
    left, right = jnp.append(unused, edges[:-1]), jnp.append(unused, edges[1:])

    def halve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        left, right, error, used = state
        worst = jnp.argmax(error)
        ends = left[worst], right[worst]
        middle = panels(*ends, nearest_anchors(*ends, anchors), gauss(1))[0].reshape(())
        slots = jnp.stack([worst, used])
        halves = jnp.stack([left[worst], middle]), jnp.stack([middle, right[worst]])
        errors = layout.mass_error(log_prob, *halves)
        return (
            left.at[slots].set(halves[0]),
            right.at[slots].set(halves[1]),
            error.at[slots].set(errors),
            used + 1,
        )

    start = lax.stop_gradient((left, right, layout.mass_error(log_prob, left, right), 0))
    left, *_ = lax.while_loop(lambda state: (state[2].sum() > tolerance) & (state[3] < spare), halve, start)
    return layout._replace(knots=merge(layout.knots, jnp.sort(left[:spare])))


def crowd_poles(layout: Layout, degree: float) -> Layout:
    """Add knots towards each pole, where density^degree keeps far more of its mass than the density does."""
    position, power = layout.anchors.position, layout.anchors.power
    distances = jnp.abs(layout.knots[:, None] - position[None])
    nearest = jnp.where(distances > 2 * ulp(position)[None], distances, jnp.inf).min(0)
    exponent = jnp.maximum(1 + degree * (power - 1), 1e-3)
    offsets = jnp.maximum(nearest * jnp.exp(-3 * np.arange(1, 7)[:, None] / exponent), 1024 * ulp(position))
    extra = jnp.where(power < 1, position + jnp.concatenate([-offsets, offsets]), layout.centre)
    extra = jnp.clip(extra.ravel(), layout.knots[0], layout.knots[-1])
    return layout._replace(knots=merge(layout.knots, jnp.sort(lax.stop_gradient(extra))))


def _next_float(x: Array, direction: int) -> Array:
    frozen = lax.stop_gradient(x)
    step = jnp.nextafter(frozen, direction * jnp.inf) - frozen
    return x + direction * jnp.maximum(jnp.abs(step), tiny())


def _pole_power(log_prob: LogDensity, marks: Array, spread: Array) -> Array:
    """k at each mark where the density grows as distance^(k − 1), and 1 where it is bounded."""
    step = jnp.maximum(spread * eps() ** 3, 1024 * ulp(marks))
    probes = marks + step * np.array([[[-1.0], [1.0]], [[-8.0], [8.0]]])
    heights, distances = log_prob(probes), jnp.abs(probes - marks)
    slope = (heights[1] - heights[0]) / jnp.log(distances[1] / distances[0])
    power = 1 + jnp.where(jnp.isfinite(slope), slope, 0.0).min(0)
    return jax.lax.stop_gradient(jnp.where(power < 0.99, jnp.maximum(power, 1e-3), 1.0))
