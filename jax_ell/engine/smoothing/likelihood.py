"""Maximum likelihood on the line, on the regions that are kept, as a root of its score equation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.model import Model, flat_parameters
from jax_ell.engine.smoothing.common import default_width, find_root, has_edges, inside
from jax_ell.engine.smoothing.frame import Frame, finite
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.derivatives import as_root, jacobian, solved
from jax_ell.numerics.linear import product
from jax_ell.numerics.ordering import count_below, count_through
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.summary import summarise

# The edges of some cells, and whether each is kept.
Kept = tuple[Array, Array]


def likeliest(point: Array, model: Model, sample: Sample, kept: Kept | None, width: Any, spare: int) -> Array:
    """`point` as a function of the data. The cells that were discounted stay so."""
    if model.template.saturated:
        dist = model.at(point)
        (frequencies,) = dist.guesses(summarise(sample, 32), model.free)
        return model.locate(flat_parameters(dist) | frequencies)
    width = default_width(sample.weights) if width is None else width
    free = inside(model, point)
    return as_root(lambda point: _mean_score(point, model, sample, kept, free, width, spare)[0], point)


def smoothed_likeliest(
    model: Model, sample: Sample, start: Array, width: Array, spare: int
) -> tuple[Array, Array]:
    """The root near the maximum `start`, from which it differs only where the likelihood has corners."""
    free = inside(model, start)

    def propose(point: Array) -> Any:
        score, linear, axes = jax.linearize(
            lambda point: _mean_score(point, model, sample, None, free, width, spare), point, has_aux=True
        )
        matrix = jacobian(lambda step: linear(product(step, axes)), point) - jnp.diag(~axes.any(1) * 1.0)
        return -solved(matrix, score), lambda step: model.clip(point + product(step, axes))

    return find_root(propose, start, True)


def _mean_score(
    point: Array, model: Model, sample: Sample, kept: Kept | None, free: Array, width: Array, spare: int
) -> tuple[Array, Array]:
    """In the frame's axes, which it also returns."""
    frame = Frame.at(model, point, free, width, True, spare)
    kinked = frame.kinked
    if not kinked:
        # The root does not depend on the axes, and a fixed rule integrates over fixed regions.
        held = {name: getattr(frame, name) for name in ("nodes", "volumes", "axes")}
        frame = frame._replace(**lax.stop_gradient(held))
        frame = frame._replace(masses=frame.volumes * jnp.exp(frame.log_density(point, frame.nodes)))

    def scores(x: Array) -> Array:
        if not kinked:
            return product(frame.axes, frame.scores(x).T)
        radius, steps = jnp.minimum(width, 0.5), np.eye(model.size)
        ahead, behind = jnp.split(finite(frame.neighbours(radius * np.concatenate([steps, -steps]), x)), 2)
        return (ahead - behind) / (2 * radius)

    def sums(x: Array, weights: Array) -> tuple[Array, Array]:
        counted = jnp.isfinite(lax.stop_gradient(frame.log_density(point, x)))
        if kept is not None:
            counted &= is_kept(x, kept) & ((weights > 0) | _is_plausible(x, frame, sample))
        weights = jnp.where(counted, weights, 0.0)
        return product(
            scores(jnp.where(counted, x, lax.stop_gradient(frame.nodes[jnp.argmax(frame.masses)]))), weights
        ), weights.sum()

    score = jnp.divide(*sample.sum_blocks(sums))
    if kinked or kept is not None:
        masses = frame.masses * (
            True if kept is None or has_edges(model.at(point)) else is_kept(frame.nodes, kept)
        )
        score -= product(scores(frame.nodes), masses) / masses.sum()
    return jnp.where(frame.free, score, lax.stop_gradient(point) - point), frame.axes


def is_kept(x: Array, kept: Kept) -> Array:
    edges, flags = kept
    return flags[count_through(edges, lax.stop_gradient(x))]


def _is_plausible(x: Array, frame: Frame, sample: Sample) -> Array:
    """For a point of no weight: whether one observation there would escape being flagged."""
    x, nodes, masses = lax.stop_gradient((x, frame.nodes, frame.masses))
    before = count_below(nodes, x)
    below, above = jnp.pad(jnp.cumsum(masses), (1, 0)), jnp.pad(jnp.cumsum(masses[::-1])[::-1], (0, 1))
    return (
        jnp.minimum(below[before] + masses[0] * (x == nodes[0]), above[before]) * (sample.weights > 0).sum()
        > 0.01
    )
