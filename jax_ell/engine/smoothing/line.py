"""The smoothed ℓ-estimate of a family on the line: the point at which its challengers' pulls cancel.

Challengers are offsets that move with the estimate, and each pulls along its own direction, with the weight
that a log-sum-exp of their statistics gives it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.model import Model
from jax_ell.engine.smoothing.common import default_width, find_root, inside
from jax_ell.engine.smoothing.frame import Frame
from jax_ell.engine.smoothing.likelihood import likeliest
from jax_ell.engine.smoothing.witnesses import Witnesses, witnesses
from jax_ell.losses.base import Loss
from jax_ell.losses.kl import KL
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.derivatives import as_root, solved
from jax_ell.numerics.floats import divide
from jax_ell.numerics.linear import product
from jax_ell.numerics.ordering import count_below, merge
from jax_ell.numerics.sample import BLOCK, Sample, graded_levels


def smoothed(
    model: Model, loss: Loss, sample: Sample, start: Array, width: Array, precise: bool, spare: int
) -> tuple[Array, Array]:
    """The root near `start`, and whether it was reached."""

    def propose(free: Array, point: Array) -> Any:
        def statistics(point: Array) -> tuple[Array, Any]:
            frame = Frame.at(model, point, free, width, False, spare)
            found = witnesses(frame, loss)
            return _gains(frame, found, sample), (frame.axes, frame.free, found._replace(values=None))

        gains, linear, (axes, live, found) = jax.linearize(statistics, point, has_aux=True)
        step = _balance(gains, jax.vmap(linear)(axes).T, found, live)
        return step, lambda step: model.clip(point + product(step, axes))

    # A coordinate that ends on a bound is held there, and the others are solved for again.
    def solve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        point, _, free, _ = state
        point, rests = find_root(functools.partial(propose, free), point, precise)
        return point, rests, free & inside(model, point), (free & ~inside(model, point)).any()

    state = start, jnp.asarray(True), jnp.ones(model.size, bool), jnp.asarray(True)
    return lax.while_loop(lambda state: state[3], solve, state)[:2]


def moving_with_data(
    found: tuple[Array, Array], model: Model, loss: Loss, sample: Sample, width: Any, spare: int
) -> tuple[Array, Array]:
    """The smoothed estimate and criterion as functions of the data, near the estimate that was `found`."""
    point = found[0]
    if isinstance(loss, KL) or model.template.saturated:
        return likeliest(point, model, sample, None, width, spare), jnp.zeros(())
    if width is None:
        width = default_width(sample.weights)
        sample = _condensed(sample, model.template.discrete)
        point = smoothed(*lax.stop_gradient((model, loss, sample, point, width)), False, spare)[0]
    free = inside(model, point)

    def state(point: Array) -> tuple[Array, Array]:
        frame = Frame.at(model, point, free, width, False, spare)
        each = witnesses(frame, loss)
        gains = _gains(frame, each, sample)
        pull = jnp.where(frame.free, _pull(gains, each, each.temperature), lax.stop_gradient(point) - point)
        return pull, each.unit * each.temperature * jax.nn.logsumexp(gains / each.temperature)

    point = as_root(lambda point: state(point)[0], point)
    return point, sample.total * state(point)[1]


def _gains(frame: Frame, found: Witnesses, sample: Sample) -> Array:
    def total(x: Array, weights: Array) -> Array:
        return product(found.values(frame.tamed(x)), weights)

    if len(sample.values) <= BLOCK:
        # One call serves the data and the model's own expectation.
        return (
            total(
                jnp.append(sample.values, frame.nodes),
                jnp.append(sample.weights / sample.total, -frame.masses),
            )
            - found.cost
        )
    return sample.sum_blocks(total) / sample.total - total(frame.nodes, frame.masses) - found.cost


def _pull(gains: Array, found: Witnesses, temperature: Array) -> Array:
    """Less the pull that the model's own data would give, so that the estimate is consistent."""
    usual = jax.nn.softmax(jnp.broadcast_to(-found.cost / temperature, gains.shape))
    return product(jax.nn.softmax(gains / temperature) - usual, jnp.asarray(found.directions, float))


def _balance(gains: Array, slopes: Array, found: Witnesses, live: Array) -> Array:
    """The step at which the pulls cancel if the statistics are linear. It cools from a soft maximum."""
    directions = jnp.asarray(found.directions, float)
    warmth = 2.0 ** np.append(np.linspace(10, 0, 16), np.zeros(8))

    def improve(step: Array, warmth: Array) -> tuple[Array, None]:
        temperature = jnp.minimum(found.temperature * warmth, jnp.maximum(2 * gains.max(), found.temperature))
        now = gains + product(slopes, step)
        shares = jax.nn.softmax(now / temperature)
        matrix = product(directions.T * shares, slopes - product(shares, slopes)) / temperature
        matrix = matrix * jnp.outer(live, live) - jnp.diag(~live + 1e-6)
        change = -solved(matrix, _pull(now, found, temperature) * live)
        moved = product(slopes, change)
        reach = jnp.sqrt(product(shares + 1e-3 / len(shares), (moved - product(shares, moved)) ** 2))
        return step + change * jnp.minimum(divide(temperature, reach, 1.0), 1.0), None

    return lax.scan(improve, jnp.zeros(len(live)), warmth)[0]


def _condensed(sample: Sample, discrete: bool) -> Sample:
    """A large sample shared out linearly among fixed knots, through which its derivatives pass."""
    if len(sample.values) <= BLOCK:
        return sample
    values = lax.stop_gradient(sample.values)
    by_rank = values[np.round(graded_levels(BLOCK // 2)[0] * (len(values) - 1)).astype(int)]
    lower, middle, upper = lax.stop_gradient(sample.quantile(np.array([0.25, 0.5, 0.75])))
    # These reach points of no weight in the gaps between the data.
    by_distance = middle + (upper - lower) * np.sinh(np.linspace(-9, 9, BLOCK // 4))
    knots = merge(by_rank.at[np.array([0, -1])].set(values[np.array([0, -1])]), by_distance)
    knots = jnp.round(knots) if discrete else knots
    k = jnp.clip(count_below(knots, values), 1, len(knots) - 1)
    share = divide(sample.values - knots[k - 1], knots[k] - knots[k - 1])
    weights = (
        jnp.zeros(len(knots)).at[k].add(sample.weights * share).at[k - 1].add(sample.weights * (1 - share))
    )
    return sample._replace(values=knots, weights=weights)
