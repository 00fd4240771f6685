"""Where a fit starts: a family's guesses, or anchors from the data, improved by a robust pilot fit."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions import transforms
from jax_ell.distributions.model import Model, flat_parameters
from jax_ell.engine.continuous.frame import (
    coordinate_units,
    log_densities,
    whitened_axes,
    without_common_shift,
)
from jax_ell.numerics.boundary import Array, is_concrete
from jax_ell.numerics.descent import minimise
from jax_ell.numerics.floats import eps, snapped
from jax_ell.numerics.summary import Summary

_MOST_ANCHORS = 2048


class Start(NamedTuple):
    """`points` are starting points, the most promising first, and `guess` is the family's own.

    A unit step along a row of `axes` is worth one unit of Fisher information. `moves` are the same steps,
    less any that the estimate must not take. `span` is the radius of the first grid, in those units,
    and `shortest` the least offset at which the statistic can be trusted. An `edged` family has a
    support that depends on its parameters.
    """

    points: Array
    guess: Array
    axes: Array
    moves: Array
    span: Array
    shortest: float
    edged: bool


def node_count(model: Model) -> int:
    """How many nodes the summary needs for this model."""
    return 32 if model.size <= 3 else 128


def find_start(model: Model, data: Summary) -> Start:
    family = model.template
    points = jax.vmap(model.clip)(_guesses(model, data))
    direct = family.saturated or (family.consistent_guess and model.unrestricted and not model.seeded)
    if len(points) > 1:
        kept = min(len(points), 4 if model.size <= 3 else 16)
        points = points[lax.top_k(-_mismatch(model, points, data), kept)[1]]
    guess = points[0]
    units = jax.vmap(lambda point: coordinate_units(model, point, data))(points)
    if not direct:
        points, units = _pilot(model, points, units, data)

    offsets = data.nodes - data.median
    right, left = log_densities(model, points[0], data.median + jnp.append(offsets, -offsets)).reshape(2, -1)
    symmetric = (
        jnp.mean((right == left) | (jnp.abs(right - left) < eps() ** 0.3 * (1 + jnp.abs(right)))) > 0.9
    )
    # The criterion is then symmetric or flat about the median, so the centre of its minimum is there.
    held = symmetric & ((data.skew == 0) | (data.mostly_tied & (not family.discrete)))
    axes = whitened_axes(model, points[0], data, units[0])
    moves = jnp.where(held, without_common_shift(model, axes), axes)
    # A fixed scale may be any amount narrower than the data.
    span = jnp.maximum(1.5, 3 * data.spread / jnp.abs(axes[0, 0]) if model.is_translation else 0.0)
    # Next to a pole, a location is known far more closely than 1/n.
    shortest = eps() ** (0.55 if model.is_translation else 0.4)
    edged = not family.discrete and not is_concrete(family.support())
    return Start(points, guess, axes, moves, span, shortest, edged)


def _mismatch(model: Model, points: Array, data: Summary) -> Array:
    """Le Cam's distance to the data at the nodes, on a log scale so that it slopes even from far away."""
    log_ratios = data.log_ratios(log_densities(model, points, data.nodes))
    overlap = jax.nn.logsumexp(-jnp.logaddexp(0.0, -log_ratios), axis=-1) - np.log(len(data.nodes))
    return jnp.log1p(-overlap)


def _pilot(model: Model, points: Array, units: Array, data: Summary) -> tuple[Array, Array]:
    def descend(point: Array, units: Array) -> tuple[Array, ...]:
        def mismatch(points: Array) -> tuple[Array, None]:
            # A faint tether stops a drift to where a shape no longer matters, and no search could return.
            drift = jnp.where(model.linear, 0.0, points - point)
            return _mismatch(model, points, data) + 3e-4 * jnp.sqrt(1 + (drift**2).sum(1)), None

        return minimise(mismatch, point[None], units, model.clip, eps() ** 0.5, 100)

    found, values, *_ = jax.vmap(descend)(points, units)
    found = model.clip(points + snapped((found - points) / units) * units)
    found = jnp.where(data.mostly_tied & (not model.template.discrete), points, found)
    if len(points) == 1:
        return found, units
    # Starts that reach the same minimum all become the first of them.
    same = jnp.argmax(jnp.abs(values - values[:, None]) < 1e-3, 1)
    order = same[lax.top_k(-values, len(values))[1]]
    return found[order], units[order]


def _guesses(model: Model, data: Summary) -> Array:
    guesses = model.template.guesses(data, model.free)
    stacked = {name: jnp.stack([jnp.asarray(guess[name], float) for guess in guesses]) for name in guesses[0]}
    points = jax.vmap(model.locate, axis_size=len(guesses))(stacked)
    if missing := [k for k, name in enumerate(model.names) if name not in stacked]:
        anchors = [_anchors(model.transforms[k], data) for k in missing]
        counts = [len(guesses), *map(len, anchors)]
        if np.prod(counts, dtype=float) <= _MOST_ANCHORS:
            choices = np.array(list(itertools.product(*map(range, counts)))).T
        else:
            choices = np.random.default_rng(0).integers(counts, size=(_MOST_ANCHORS, len(counts))).T
        columns = jnp.stack([values[choice] for values, choice in zip(anchors, choices[1:], strict=True)], 1)
        points = points[choices[0]].at[:, np.array(missing)].set(columns)
    if model.seeded:
        points = jnp.concatenate([points, model.locate(flat_parameters(model.template))[None]])
    return points


def _anchors(transform: transforms.Transform, data: Summary) -> Array:
    """Values that a parameter might be near if it is a location, an end, a scale, a rate or a shape."""
    size = jnp.maximum(jnp.abs(data.median), data.spread)
    low, lower, upper, high = data.quantile(np.array([0.02, 0.25, 0.75, 0.98]))
    if transform.linear:
        ends = [low - data.spread / 8, high + data.spread / 8]
        return jnp.array([data.median, lower, upper, *ends, jnp.log(size), 1 / data.spread, 0.0, 1.0, 3.0])
    if transform is transforms.LOG:
        scales = jnp.array(
            [data.spread, 4 * data.spread, data.spread**2, size, jnp.where(low > 0, low, size)]
        )
        return jnp.log(jnp.concatenate([scales, 1 / scales[np.array([0, 2, 3])], np.array([0.3, 1.0, 5.0])]))
    return jnp.array([-2.0, 0.0, 2.0])
