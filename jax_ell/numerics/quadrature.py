"""Gaussian quadrature on panels, for densities with poles, kinks and heavy tails."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import computed_once, divide, eps, huge, tiny, ulp


class Rule(NamedTuple):
    """Nodes and weights on [0, 1], as columns: one row for each node, one column for each panel."""

    nodes: Array
    weights: Array

    def crowded(self, left: Array, right: Array) -> "Rule":
        """Crowd the nodes towards the flagged ends of each panel, where the integrand has a cusp."""
        u = self.nodes
        left, right = (jnp.where(end, 0.0, 1.0) for end in (left, right))
        # The cubic from 0 to 1 whose slope is 0 at a flagged end.
        left, right = left * (2 - right), right * (2 - left)
        square, cube = 3 - 2 * left - right, left + right - 2
        slope = left + u * (2 * square + 3 * u * cube)
        return Rule(u * (left + u * (square + u * cube)), self.weights * slope)


def gauss(order: int) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return Rule((nodes[:, None] + 1) / 2, weights[:, None] / 2)


def lobatto() -> Rule:
    """As accurate as `gauss(4)`, but it also looks at each end, just inside any jump."""
    inner = np.sqrt(3 / 7)
    nodes = np.array([1e-9 - 1, -inner, 0, inner, 1 - 1e-9])
    return Rule((nodes[:, None] + 1) / 2, np.array([9, 49, 64, 49, 9])[:, None] / 180)


class Anchors(NamedTuple):
    """Points from which a density may vary as a power of the distance.

    A panel inside [low, high] is integrated in log(distance + softness) from its nearest anchor.
    `power` is below 1 at a pole, where the density grows as distance^(power − 1).
    """

    position: Array
    softness: Array
    power: Array
    low: Array
    high: Array

    @staticmethod
    def none() -> "Anchors":
        return Anchors(*[jnp.zeros(0)] * 5)

    def join(self, other: "Anchors") -> "Anchors":
        return jax.tree.map(jnp.append, self, other)


class Pivots(NamedTuple):
    """For each panel, the point whose log-distance is the variable of integration, and its pole's power."""

    position: Array
    power: Array


def nearest_anchors(left: Array, right: Array, anchors: Anchors) -> Pivots | None:
    """The pivot of each panel [left, right], which is at infinity if no anchor reaches it."""
    if len(anchors.position) == 0:
        return None

    def nearer(best: tuple[Array, ...], anchor: Anchors) -> tuple[tuple[Array, ...], None]:
        pivot = anchor.position + jnp.where(left + right >= 2 * anchor.position, -1, 1) * anchor.softness
        distance = jnp.maximum(left - pivot, pivot - right)
        wins = (distance < best[0]) | ((distance == best[0]) & (anchor.power < best[2]))
        wins &= (left >= anchor.low) & (right <= anchor.high)
        entry = distance, pivot, anchor.power
        return tuple(jnp.where(wins, new, old) for new, old in zip(entry, best, strict=True)), None

    far = jnp.full_like(left, huge())
    _, position, power = lax.scan(nearer, (far, -far, jnp.ones_like(left)), anchors)[0]
    return Pivots(position, power)


def panels(
    left: Array, right: Array, pivots: Pivots | None, rule: Rule, degree: float = 1
) -> tuple[Array, Array]:
    """Nodes and weights for the panels [left, right]. At a pole the integrand grows as density^degree."""
    # The slivers on each side of a breakpoint hold no mass, but may hold a pole.
    width = right - left
    width -= lax.stop_gradient(jnp.where(width > 2 * ulp(left), 0.0, width))
    if pivots is None:
        return left + width * rule.nodes, width * rule.weights

    rightward = pivots.position <= left
    distance = jnp.where(rightward, left - pivots.position, pivots.position - right)
    touches = distance <= 2 * ulp(pivots.position)
    # What the rule misses of a pure power on a panel that touches the pole.
    exponent = jnp.where(touches, jnp.maximum(1 + degree * (pivots.power - 1), 1e-3), 1.0)
    plain = gauss(len(rule.nodes))
    caught = exponent * sum(
        w * jnp.exp(np.log(u) * (exponent - 1)) for u, w in zip(*map(np.ravel, plain), strict=True)
    )

    # A far pivot makes the map linear, which also suits a panel that touches its pivot.
    stretch = computed_once(jnp.where(touches, 1e-6, jnp.maximum(divide(width, distance), 1e-6)))
    span, scale = jnp.log1p(stretch), width / stretch
    growth = jnp.expm1(span * jnp.where(rightward, rule.nodes, 1 - rule.nodes))
    nodes = jnp.where(rightward, left + scale * growth, right - scale * growth)
    return computed_once(nodes), rule.weights * (span * scale / caught) * (1 + growth)


def tail(
    log_f: Callable[[Array], Array], x: Array, origin: Array, outward: Array, order: int
) -> tuple[Array, Array, Array]:
    """Nodes and log-weights for the integral of f beyond x, away from `origin` if `outward`, else up to it.

    Laguerre's rule in log|x − origin|, scaled to the rate at which f falls there. That rate is also
    returned: the integral diverges unless it is positive.
    """
    step = jnp.where(outward, 1.0, -1.0)
    reach = x - origin
    further = origin + reach * jnp.exp(step * jnp.clip(256 * divide(ulp(x), jnp.abs(reach)), 1e-3, 0.5))
    moved = jnp.log(divide(further - origin, reach, 1.0))
    here, there = log_f(jnp.stack([x, further]))
    rate = divide(here - there - moved, jnp.abs(moved))
    decay = computed_once(jnp.where(rate > 1e-3, jnp.minimum(rate, 1 / eps()), 1e-3))

    nodes, weights = np.polynomial.laguerre.laggauss(order)
    wanted = step * nodes / decay
    # Where floats run out, stop short and continue the power law.
    closest = jnp.minimum(jnp.log(1024 * ulp(origin)) - jnp.log(jnp.abs(reach) + tiny()), 0.0)
    taken = jnp.clip(wanted, closest, -np.log(eps()))
    log_weights = np.log(weights) + jnp.abs(taken) * decay + taken + jnp.log(jnp.abs(reach) / decay)
    return origin + reach * jnp.exp(taken), computed_once(log_weights), rate


def tail_integral(log_f: Callable[[Array], Array], x: Array, centre: Array) -> Array:
    """The integral of f from x to infinity, away from `centre`. It is infinite unless f falls fast enough."""
    nodes, log_weights, rate = tail(log_f, x, centre, True, 4)
    return jnp.where(rate < 0.01, jnp.inf, jnp.exp(log_f(nodes) + log_weights).sum())
