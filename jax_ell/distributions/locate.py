"""Find where a density keeps its mass, given nothing but its logarithm and its support."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array, array_module, is_concrete
from jax_ell.numerics.floats import computed_once, divide, huge
from jax_ell.numerics.ordering import count_below, running_total

LogDensity = Callable[[Array], Array]

_FINE_RUNGS = 32


def rough_quantiles(log_prob: LogDensity, low: Array, high: Array, hints: Array, log_odds: Array) -> Array:
    """Approximate quantiles, at levels given as `log_odds`. `hints` are points that may be near a mode."""
    to_line, from_line, log_stretch = _unbounded(low, high)
    coarse = 16.0 ** np.arange(-15, 16)

    def height(u: Array) -> Array:
        value = log_prob(from_line(u)) + log_stretch(u)
        return computed_once(jnp.where(jnp.isfinite(value), value, -huge()))

    def rescan(centre: Array, _: None) -> tuple[Array, Array]:
        points = centre + np.concatenate([-coarse[::-1], [0.0], coarse])
        heights = height(points)
        return _climb(height, points, heights), heights

    starts = jnp.append(jnp.nan_to_num(to_line(hints), posinf=0.0, neginf=0.0), 0.0)
    mode, scans = lax.scan(rescan, starts[jnp.argmax(height(starts))], length=2)

    # Density times distance stands for the mass at each distance from the mode.
    rungs = len(coarse)
    mass = jnp.stack([scans[-1, :rungs][::-1], scans[-1, rungs + 1 :]]) + np.log(coarse)
    near = jnp.where(mass >= mass.max(), np.log(coarse), jnp.inf).min() - np.log(64)
    far = jnp.where(mass > mass.max() - 24, np.log(16 * coarse), near).max(1, keepdims=True)
    step = jnp.maximum(far - near, 1.0) / (_FINE_RUNGS - 1)
    log_distance = near + step * np.arange(_FINE_RUNGS)
    points = mode + np.array([[-1.0], [1.0]]) * jnp.exp(log_distance)
    log_mass = height(points) + log_distance + jnp.log(step)
    points, log_mass = (jnp.concatenate([side[0, ::-1], side[1]]) for side in (points, log_mass))

    share = jnp.exp(log_mass - log_mass.max()) + 1e-30
    odds = jnp.log(divide(running_total(share) - share / 2, running_total(share, reverse=True) - share / 2))
    k = jnp.clip(count_below(odds, log_odds), 1, len(odds) - 1)
    (odds_0, point_0), (odds_1, point_1) = take((odds, points), k - 1), take((odds, points), k)
    along = jnp.clip(divide(log_odds - odds_0, odds_1 - odds_0), 0, 1)
    return from_line(point_0 + along * (point_1 - point_0))


def _climb(height: LogDensity, points: Array, heights: Array) -> Array:
    """Golden-section search around the highest of the points, until the top is flat."""
    around = jnp.clip(jnp.argmax(heights) + np.array([-1, 0, 1]), 0, len(points) - 1)

    def steep(state: tuple[Array, ...]) -> Array:
        *_, f_a, f_c, f_b, steps = state
        return (f_c - jnp.minimum(f_a, f_b) > 0.01) & (steps < 80)

    def narrow(state: tuple[Array, ...]) -> tuple[Array, ...]:
        a, c, b, f_a, f_c, f_b, steps = state
        flip = jnp.abs(c - a) > jnp.abs(b - c)
        a, b, f_a, f_b = (jnp.where(flip, y, x) for x, y in ((a, b), (b, a), (f_a, f_b), (f_b, f_a)))
        x = c + 0.381966 * (b - c)
        f_x = height(x)
        higher, lower = (c, x, b, f_c, f_x, f_b), (a, c, x, f_a, f_c, f_x)
        return *(jnp.where(f_x > f_c, up, down) for up, down in zip(higher, lower, strict=True)), steps + 1

    return lax.while_loop(steep, narrow, (*points[around], *heights[around], 0))[1]


def _unbounded(low: Array, high: Array) -> tuple[LogDensity, LogDensity, LogDensity]:
    """A map of the support onto the whole line, its inverse, and the log of the inverse's slope."""
    has_low, has_high = (array_module(end).isfinite(end) for end in (low, high))

    def by_support(interval: Array, above_low: Array, below_high: Array, line: Array) -> Array:
        if is_concrete(has_low, has_high):
            return (interval if has_high else above_low) if has_low else (below_high if has_high else line)
        return jnp.where(
            has_low, jnp.where(has_high, interval, above_low), jnp.where(has_high, below_high, line)
        )

    def to_line(x: Array) -> Array:
        return by_support(jnp.log(divide(x - low, high - x)), jnp.log(x - low), -jnp.log(high - x), x)

    def from_line(u: Array) -> Array:
        return by_support(low + (high - low) * jax.nn.sigmoid(u), low + jnp.exp(u), high - jnp.exp(-u), u)

    def log_stretch(u: Array) -> Array:
        return by_support(u - 2 * jax.nn.softplus(u), u, -u, 0.0)

    return to_line, from_line, log_stretch
