"""The ℓ-estimate of a conditional model, from its reweighted estimate."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.distributions.independent import Independent
from jax_ell.engine.conditional.model import Conditional, nodes
from jax_ell.engine.conditional.scoring import maximise, whitening_at
from jax_ell.engine.conditional.settling import Settled
from jax_ell.engine.smoothing.common import held_criterion
from jax_ell.engine.smoothing.conditional import smoothed
from jax_ell.engine.swarm.search import Arena, find_estimate, strongest
from jax_ell.engine.swarm.votes import summed_moves, voting_arena
from jax_ell.losses.base import Loss
from jax_ell.losses.joint import OverMarginals
from jax_ell.losses.kl import KL
from jax_ell.losses.ratio import RatioLoss
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.derivatives import differentiated_as
from jax_ell.numerics.floats import bounded, eps, log_ratio
from jax_ell.numerics.linear import product
from jax_ell.numerics.rows import Rows
from jax_ell.numerics.status import Status, first_fault, unless


class Saddle(NamedTuple):
    """`points` stacks the estimate and its challenger. The `criterion` counts in the model's `counts`."""

    points: Array
    criterion: Array
    status: Array


@functools.partial(compiled, static=("optimizer", "spare"))
def saddle(
    model: Conditional, start: Settled, loss: Loss, smoothing: Any, optimizer: Any, spare: int
) -> Saddle:
    found = _search(*lax.stop_gradient((model, start, loss, smoothing)), optimizer, spare)

    def smooth(found: Any, model: Conditional, start: Settled, loss: Loss, smoothing: Any) -> Any:
        (point, rival), criterion = found
        moving = smoothed(model, start, loss, smoothing, point)[0]
        ratios = log_ratio(model.log_likelihoods(point), model.log_likelihoods(rival))
        return jnp.stack([moving, moving]), held_criterion(criterion, ratios, model.counts, loss)

    points, criterion = differentiated_as(smooth, found[:2], model, start, loss, smoothing)
    return Saddle(points, criterion, found.status)


def _search(
    model: Conditional, start: Settled, loss: Loss, smoothing: Any, optimizer: Any, spare: int
) -> Saddle:
    weights, size, rests = model.counts * model.possible, len(model.y), True
    if isinstance(loss, KL):
        point, rests = maximise(model, start.point, weights, eps() ** 0.6, 500)
        point = model.polished(point, weights)
        if smoothing is not None and model.kinked:
            point, rests = smoothed(model, start, loss, smoothing, point)
        return Saddle(jnp.stack([point, point]), jnp.zeros(()), unless(rests, Status.NOT_CONVERGED))

    arena = functools.partial(_arena_at, model, loss, model.counts * start.kept)
    starts = start.point[None]
    if smoothing is not None:
        point, rests = smoothed(model, start, loss, smoothing, start.point)
        starts = point[None]
    elif size <= 4096:
        # Any density is far from rows that lie exactly on the fit, so a wide one might win by a little.
        likeliest = maximise(model, start.point, weights, 1e-2, 8)[0]
        starts = jnp.stack([start.point, jnp.where(model.is_exact(start.point), start.point, likeliest)])
    point, move = find_estimate(arena, starts, model.live, size, optimizer, smoothing is None)
    rows, test = Rows(model.y[:, None], model.counts, Status.OK), OverMarginals(loss, None, spare)
    marginals = model.marginals(point)
    own = test.prepare(Independent(marginals), spare)

    def statistic(rival: Array) -> Array:
        return test.between(marginals, model.marginals(rival), rows)

    rival, value = strongest(arena(point), move, start.point, statistic, size)
    status = first_fault(
        own.status, unless(~jnp.isnan(value), Status.NAN_STATISTIC), unless(rests, Status.NOT_CONVERGED)
    )
    return Saddle(jnp.stack([point, jnp.where(value > 0, rival, point)]), jnp.maximum(value, 0.0), status)


def _arena_at(model: Conditional, loss: Loss, trusted: Array, point: Array) -> Arena:
    """Moves are measured on the `trusted` rows, since a few with leverage would set the scale for all."""
    whitening = whitening_at(model, point, trusted / trusted.sum())
    shares = model.counts / model.counts.sum()

    def moved(step: Array) -> Array:
        return model.clip(point + product(step * model.live, whitening))

    if not (isinstance(loss, RatioLoss) or model.irregular):
        return voting_arena(model.votes(point, whitening), model.live, moved)

    values, masses = (model.y[None], 0.0) if isinstance(loss, RatioLoss) else nodes(model.marginals(point))

    def log_densities(point: Array) -> Array:
        if not model.irregular:
            return bounded(model.log_likelihoods(point))[None]
        return model.marginals(point).log_prob(jnp.concatenate([model.y[None], values]))

    own = log_densities(point)

    def against(move: Array) -> Array:
        ratios = log_ratio(own, log_densities(moved(move)))
        if isinstance(loss, RatioLoss):
            return (shares * loss.vote(ratios[0])).sum() / 2
        # Q(q>p) − P(p>q) is the mean under P of 1 where q > p, and of −q/p where q < p.
        imbalance = (masses * jnp.sign(ratios[1:]) * jnp.exp(jnp.minimum(ratios[1:], 0.0))).sum(0)
        return (shares * (jnp.sign(ratios[0]) - imbalance)).sum() / 2

    return Arena(
        jax.vmap(against), lambda moves, _: jax.vmap(jax.grad(against))(moves), summed_moves, moved, False
    )
