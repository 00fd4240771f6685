"""Each loss's φ against a set of near challengers, made smooth in the observation and the parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.engine.continuous import patterns
from jax_ell.engine.smoothing.common import soft_sign
from jax_ell.engine.smoothing.frame import Frame, finite
from jax_ell.losses.base import Loss
from jax_ell.losses.hellinger import Hellinger
from jax_ell.losses.lp import Lp
from jax_ell.losses.ratio import RatioLoss
from jax_ell.losses.tv import TV
from jax_ell.losses.wasserstein import Wasserstein
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide
from jax_ell.numerics.linear import product


class Witnesses(NamedTuple):
    """T/n against challenger j is `unit`·(the mean of `values(x)[j]` less its expectation, less `cost[j]`).

    The challengers lie in these `directions`, and their maximum is softened at this `temperature`.
    """

    values: Any
    directions: np.ndarray
    temperature: Array
    cost: Array = 0.0
    unit: Array = 1.0


def witnesses(frame: Frame, loss: Loss) -> Witnesses:
    size, width = frame.model.size, frame.width
    if isinstance(loss, RatioLoss):
        return _by_ratios(frame, loss)
    # These losses are metrics, whose strongest challengers are next door. Each direction has its opposite.
    half = _directions(size, 16)[: (1 if size == 1 else 4 * max(size, 2))]
    radius = jnp.minimum(jnp.sqrt(width) / 2, 0.5)

    def sides(x: Array) -> list[Array]:
        return jnp.split(frame.neighbours(radius * np.concatenate([half, -half]), x), 2)

    def change(x: Array) -> Array:
        ahead, behind = sides(x)
        return (jnp.exp(ahead) - jnp.exp(behind)) * frame.spread / (2 * radius)

    unit: Array = 1.0
    one_way: Callable[[Array], Array]
    if isinstance(loss, TV):

        def one_way(x: Array) -> Array:
            ahead, behind = sides(x)
            return soft_sign((finite(ahead) - finite(behind)) / (2 * radius), width) / 2

    elif isinstance(loss, Lp):
        softness = (0.1 * width) ** 2
        norms = product((change(frame.nodes) ** 2 + 1e-12) ** (loss.p / 2), frame.volumes / frame.spread)
        unit = 4 * loss.a1 * frame.spread ** (1 / loss.p - 1)

        def one_way(x: Array) -> Array:
            rise = change(x) * norms[:, None] ** (-1 / loss.p)
            return rise * (rise**2 + softness) ** (loss.p / 2 - 1) / 2

    elif isinstance(loss, Wasserstein):
        # An interval taken from the data's quantiles would jump with their weights.
        low, high = (
            frame.centre + frame.spread * np.array([-6.5, 6.5]) if loss.low is None else (loss.low, loss.high)
        )
        one_way, unit = _by_transport(frame, low, high, change(frame.nodes)), frame.spread / (high - low)
    else:
        raise NotImplementedError(f"{type(loss).__name__} has no smoothed version, and so no derivative")

    def values(x: Array) -> Array:
        return jnp.kron(np.array([[1.0], [-1.0]]), one_way(x))

    return Witnesses(values, np.concatenate([half, -half]), width / 10, unit=unit)


def _directions(size: int, in_plane: int) -> np.ndarray:
    return patterns.sphere(2 if size == 1 else in_plane if size == 2 else in_plane // 2 * size, size)


def _by_ratios(frame: Frame, loss: RatioLoss) -> Witnesses:
    """A near challenger gives a far outlier a full vote, and only a far one answers it, so all are tried."""
    size = frame.model.size
    rungs, sphere = np.linspace(0, 1, {1: 24, 2: 10}.get(size, 6)), _directions(size, 8)
    nearest = jnp.minimum(frame.width, 2.0) / 16
    steps = ((nearest * (2.5 / nearest) ** rungs)[:, None, None] * sphere).reshape(-1, size)

    def logs(x: Array) -> tuple[Array, Array]:
        both = finite(frame.neighbours(jnp.pad(steps, ((1, 0), (0, 0))), x))
        return both[0], both[1:]

    def values(x: Array) -> Array:
        own, rivals = logs(x)
        return loss.vote(rivals - own) / 2

    own, rivals = logs(frame.nodes)
    cost = -product(loss.vote(rivals - own), frame.masses) / 2
    if isinstance(loss, Hellinger):
        cost -= product(loss.integrand(0.0, jnp.minimum(rivals - own, 20)), frame.masses)
    return Witnesses(values, np.tile(sphere, (len(rungs), 1)), frame.width**2 / 64, cost)


def _by_transport(frame: Frame, low: Array, high: Array, changes: Array) -> Callable[[Array], Array]:
    """The integral up to x of the sign of the way that mass moves."""
    nodes, flows = frame.nodes, changes * frame.volumes / frame.spread
    # Summed from the nearer end, so that a tail keeps its digits.
    left, right = jnp.cumsum(flows, 1) - flows / 2, jnp.cumsum(flows[:, ::-1], 1)[:, ::-1] - flows / 2
    heights = jnp.exp(frame.log_density(frame.point, nodes)) * frame.spread
    signs = soft_sign(jnp.where(nodes < frame.centre, -left, right) / (heights + 1e-12), frame.width)
    gaps = jnp.diff(nodes) / frame.spread
    areas = jnp.pad(jnp.cumsum((signs[:, 1:] + signs[:, :-1]) / 2 * gaps, 1), ((0, 0), (1, 0)))
    ends = jnp.argmax(frame.masses > 1e-7), len(nodes) - 1 - jnp.argmax(frame.masses[::-1] > 1e-7)

    def one_way(x: Array) -> Array:
        x = jnp.clip(x, low, high)
        k = jnp.clip(jnp.searchsorted(jax.lax.stop_gradient(nodes), x, side="right") - 1, *ends)
        along, following = (x - nodes[k]) / frame.spread, jnp.minimum(k + 1, ends[1])
        bend = divide(jnp.maximum(along, 0.0), (nodes[following] - nodes[k]) / frame.spread)
        return (areas[:, k] + along * (signs[:, k] + (signs[:, following] - signs[:, k]) * bend / 2)) / 2

    return one_way
