"""What the smoothed estimators share: their default width, their soft sign, and their way to a root."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import elementwise
from jax_ell.distributions.model import Model
from jax_ell.distributions.preparation import prepare
from jax_ell.losses.base import Loss
from jax_ell.losses.kl import KL
from jax_ell.losses.ratio import RatioLoss
from jax_ell.numerics.boundary import Array, is_concrete
from jax_ell.numerics.floats import eps, weighted

_MOST_STEPS = 80


def default_width(weights: Array) -> Array:
    """A derivative holds a density at a quantile, and this is the usual rate for estimating one."""
    return (weights > 0).sum().astype(float) ** -0.2


def soft_sign(z: Array, width: Array) -> Array:
    """Its tails are algebraic, so that a root is felt from afar."""
    return z * lax.rsqrt(z**2 + (0.7 * width) ** 2)


def score_weights(squares: Array, loss: Loss, width: Array) -> Array:
    """What multiplies a score whose squared length is `squares` times the usual one.

    Votes against challengers in every direction add up to the score with its length softly capped.
    """
    if isinstance(loss, KL):
        return jnp.ones_like(squares)
    return lax.rsqrt(squares + (2 / width if isinstance(loss, RatioLoss) else 0.7 * width) ** 2)


def held_criterion(criterion: Array, log_ratios: Array, weights: Array, loss: Loss) -> Array:
    """A criterion as a function of the data, with the estimate and its challenger held still."""
    votes = (loss.vote(log_ratios) if isinstance(loss, RatioLoss) else jnp.sign(log_ratios)) / 2
    offset = lax.stop_gradient((criterion - (weights * votes).sum()) / weights.sum())
    return (weights * (votes + offset)).sum()


def quadrature(dist: Distribution, size: int, spare: int) -> tuple[Array, Array, Array]:
    """About `size` nodes in order, with their volumes and masses. They move with the distribution."""
    ready, low = prepare(dist, layout=True, spare=spare), dist.support()[0]
    if dist.discrete:
        first, last = lax.stop_gradient((ready.layout.first, ready.layout.last))
        stride = jnp.ceil((last - first + 1) / size)
        nodes, volumes = first + stride * np.arange(size), jnp.full(size, stride)
    else:
        panels = len(ready.layout.knots) - 1
        order = max(size // (2 if dist.stepped and panels <= 8 else min(panels, 16 + panels // 2)), 2)
        moving = ready if dist.plain or (is_concrete(low) and low == -np.inf) else lax.stop_gradient(ready)
        nodes, volumes = (part.T.ravel() for part in pairs.mesh(moving, order=min(order, 96)))
        if moving is not ready:
            # Next to a pole a node's own slope overflows, so all follow the support's end and the centre.
            end, centre = jnp.where(jnp.isfinite(low), low, ready.layout.first), ready.layout.centre
            stretch = (centre - end) / lax.stop_gradient(centre - end)
            nodes = jnp.clip(nodes, moving.layout.first, moving.layout.last)
            inner = jnp.where(
                jnp.abs(nodes) > eps() ** 2 * jnp.abs(centre), nodes - lax.stop_gradient(end), 0.0
            )
            nodes += end - lax.stop_gradient(end) + inner * (stretch - 1)
            volumes *= jnp.where(inner == 0, 1.0, stretch)
    masses = weighted(volumes, jnp.exp(ready.log_prob(nodes)))
    return nodes, volumes, masses / masses.sum()


def smooth_log_prob(dist: Distribution, x: Array) -> Array:
    """On the integers, its slope in x is the difference to the next one."""
    log_prob = elementwise(dist.formula("log_prob"))
    if not dist.discrete:
        return log_prob(x)
    whole = lax.stop_gradient(x)
    here, following = log_prob(jnp.stack([whole, whole + 1]))
    return here + (x - whole) * jnp.where((here > -jnp.inf) & (following > -jnp.inf), following - here, 0.0)


def inside(model: Model, point: Array) -> Array:
    return (point > model.low) & (point < model.high)


def held_if(degenerate: Array, model: Model, point: Array) -> Model:
    """Data on one value say nothing of a scale or a shape, so those are held where the search left them."""
    held, point = degenerate & ~model.linear, lax.stop_gradient(point)
    return dataclasses.replace(
        model, low=jnp.where(held, point, model.low), high=jnp.where(held, point, model.high)
    )


def has_edges(dist: Distribution) -> bool:
    """For traced parameters: whether the support moves with them."""
    return not dist.discrete and not is_concrete(dist.support())


def has_kinks(dist: Distribution) -> bool:
    """For traced parameters: whether the scores jump at points that move with them."""
    return has_edges(dist) or not is_concrete(dist.breakpoints())


def find_root(
    propose: Callable[[Array], tuple[Array, Callable[[Array], Array]]], start: Array, precise: bool
) -> tuple[Array, Array]:
    """Follow proposed steps within a trust region. Returns the point, and whether it came to rest.

    A proposal is a step in standard deviations, and the function that takes any such step.
    """
    tolerance = eps() ** 0.7 if precise else 1e-3

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        point, last, radius, _, count = state
        step, moved = propose(point)
        step = jnp.nan_to_num(step, posinf=1e6, neginf=-1e6)
        length, before = jnp.linalg.norm(step), jnp.linalg.norm(last)
        # Turning back halves the region, as bisection would, and pressing on widens it.
        onward = (step * last).sum() > 0
        radius = jnp.where(
            onward, 1.5 * radius, jnp.where(count > 0, jnp.minimum(radius, before) / 2, radius)
        )
        step *= jnp.minimum(radius / jnp.maximum(length, 1e-30), 1.0)
        following = moved(step)
        resting = (jnp.linalg.norm(step) <= tolerance) | (following == point).all()
        return following, step, radius, resting, count + 1

    state = start, jnp.zeros_like(start), jnp.asarray(0.5), jnp.asarray(False), 0
    point, last, *_ = lax.while_loop(lambda state: ~state[3] & (state[4] < _MOST_STEPS), advance, state)
    return point, jnp.linalg.norm(last) < 1e-3
