"""The smoothed estimate of a multivariate normal: a mean and covariance weighted by its capped scores."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.engine.smoothing.common import default_width, score_weights
from jax_ell.engine.spatial.cloud import Cloud
from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps
from jax_ell.numerics.linear import damped, gram, inverse_root, lengths, product

Moments = tuple[Array, Array]
_MOST_STEPS = 500


def smoothed(cloud: Cloud, start: Moments, loss: Loss, width: Any, known_cov: bool, usual: Array) -> Moments:
    """The fixed point near `start`. `usual` are squared lengths of a standard normal, evenly spread."""
    tolerance = 1e-4 if width is None else eps() ** 0.75
    width, dimension = default_width(cloud.counts) if width is None else width, cloud.dimension

    # Further out no capped score changes, and fourth powers would overflow.
    points = cloud.points * lax.stop_gradient(jnp.minimum(1e4 / lengths(cloud.points), 1.0))

    def weigh(squares: Array) -> Array:
        # The score of the mean has the squared length |z|², and that of the covariance ½‖zzᵀ − I‖².
        def length(squares: Array) -> Array:
            return squares * cloud.centred + (0.0 if known_cov else ((squares - 1) ** 2 + dimension - 1) / 2)

        return score_weights(length(squares) / length(usual).mean(), loss, width)

    def change(moments: Moments) -> Moments:
        mean, cov = moments
        offsets = points - mean
        z = offsets if known_cov else product(offsets, inverse_root(cov).T)
        weights = cloud.counts / cloud.counts.sum() * weigh((z**2).sum(1))
        shift = product(weights, offsets) / weights.sum() * cloud.centred - mean * ~cloud.centred
        if known_cov:
            return shift, None
        # What the weights would do to a normal's own covariance.
        excess = (weigh(usual) * (usual / usual.mean() - 1)).mean()
        target = gram(offsets, weights) / jnp.maximum(weights.sum() + excess, weights.sum() / 4)
        return shift, damped(target, absolute=~cloud.live) - cov

    def solve(function: Any, moments: Moments) -> Moments:
        return _iterate(function, moments, tolerance, 1.0)

    def linear_solve(linear: Any, target: Moments) -> Moments:
        def by_iteration(apply: Any, target: Moments) -> Moments:
            size = _size(target)
            return _iterate(
                lambda guess: jax.tree.map(jnp.subtract, apply(guess), target),
                jax.tree.map(jnp.negative, target),
                eps() ** 0.75,
                size,
            )

        return lax.custom_linear_solve(linear, target, by_iteration, by_iteration)

    guess = lax.stop_gradient((start[0], None if known_cov else start[1]))
    mean, cov = lax.custom_root(change, guess, solve, linear_solve)
    return mean, start[1] if known_cov else cov


def _iterate(change: Any, moments: Moments, tolerance: Array, size: Array) -> Moments:
    def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
        step = change(state[0])
        return jax.tree.map(jnp.add, state[0], step), _size(step) > tolerance * size, state[2] + 1

    return lax.while_loop(lambda state: state[1] & (state[2] < _MOST_STEPS), advance, (moments, True, 0))[0]


def _size(moments: Moments) -> Array:
    return jnp.stack([jnp.abs(part).max() for part in jax.tree.leaves(moments)]).max()
