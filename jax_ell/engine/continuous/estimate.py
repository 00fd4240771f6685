"""The ℓ-estimate over a model, from start to diagnosis."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.model import Model
from jax_ell.engine.continuous.blocks import block_evaluator
from jax_ell.engine.continuous.frame import MOST_AXES, coordinate_units, log_densities
from jax_ell.engine.continuous.search import CHALLENGES, Saddle, find_saddle, plan
from jax_ell.engine.continuous.start import find_start, node_count
from jax_ell.engine.diagnosis import diagnose, has_collapsed
from jax_ell.engine.likelihood import negative_log_likelihood, within_reach
from jax_ell.engine.problem import make_ready, unless_twins
from jax_ell.engine.smoothing.common import has_kinks, held_if
from jax_ell.engine.smoothing.likelihood import smoothed_likeliest
from jax_ell.engine.smoothing.line import moving_with_data, smoothed
from jax_ell.losses.base import Loss
from jax_ell.losses.kl import KL
from jax_ell.losses.ratio import RatioLoss
from jax_ell.losses.wasserstein import Wasserstein
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array, is_concrete
from jax_ell.numerics.derivatives import differentiated_as
from jax_ell.numerics.descent import WALL, minimise
from jax_ell.numerics.floats import eps
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status, first_fault, unless
from jax_ell.numerics.summary import Summary, summarise


def estimate(
    model: Model, loss: Loss, sample: Sample, optimizer: Any, smoothing: Array | None, spare: int
) -> tuple[Saddle, Loss, Array]:
    """The estimate with its strongest challenger, the loss as settled for these data, and a status."""
    given = model, loss, sample, smoothing
    model, loss, sample, smoothing = lax.stop_gradient(given)
    data = summarise(sample, node_count(model))
    start = find_start(model, data)
    first, unsettled, tied = start.points[0], loss, data.mostly_tied & (not model.template.discrete)
    if isinstance(loss, Wasserstein) and loss.low is None:
        loss = _settled_interval(model, first, data)
    # Frequencies and a smooth likelihood need no smoothing, and a kinked one starts from its maximum.
    is_root = smoothing is not None and not (isinstance(loss, KL) or model.template.saturated)
    if is_root:
        point, rests = smoothed(held_if(tied, model, first), unsettled, sample, first, smoothing, True, spare)
        start = start._replace(points=point[None], guess=point)

    searched = sample if loss.searches_data and not model.template.discrete else sample.thinned()
    evaluate = block_evaluator(model, loss, searched, spare)
    schedule = (
        CHALLENGES if is_root else plan(len(start.axes), len(sample.values), isinstance(loss, RatioLoss))
    )
    saddle = find_saddle(evaluate, start, model.clip, optimizer, schedule, len(sample.values))
    saddle = saddle._replace(converged=rests) if is_root else saddle
    if isinstance(loss, KL):
        saddle = _likeliest(model, saddle, start.guess, data)
        if smoothing is not None and has_kinks(model.at(first)) and not model.template.saturated:
            point, rests = smoothed_likeliest(model, sample, saddle.estimate, smoothing, spare)
            saddle = saddle._replace(estimate=point, challenger=point, converged=rests)
    elif searched is not sample:
        saddle = _recounted(model, loss, sample, saddle, spare)

    collapsed = has_collapsed(model, saddle.estimate, sample)
    status = first_fault(
        sample.status,
        unless(loss.is_valid() & (model.low < model.high).all(), Status.BAD_OPTION),
        unless(True if smoothing is None else (smoothing > 0) & (smoothing < jnp.inf), Status.BAD_OPTION),
        unless(model.at(start.guess).is_valid() | (saddle.criterion < jnp.inf), Status.BAD_PARAMETER),
        saddle.fault,
        unless((log_densities(model, saddle.estimate, data.nodes) > -jnp.inf).any(), Status.OFF_SUPPORT),
        diagnose(model, saddle.estimate, data, jnp.abs(start.axes).max(0), collapsed),
        unless(saddle.converged, Status.NOT_CONVERGED),
    )
    differentiable = held_if(collapsed | tied, given[0], saddle.estimate)
    return _with_derivatives(saddle, differentiable, *given[1:], spare), loss, status


def _with_derivatives(
    saddle: Saddle, model: Model, loss: Loss, sample: Sample, smoothing: Any, spare: int
) -> Saddle:
    smooth, found = functools.partial(moving_with_data, spare=spare), (saddle.estimate, saddle.criterion)
    point, criterion = differentiated_as(smooth, found, model, loss, sample, smoothing)
    challenger = saddle.challenger + (point - lax.stop_gradient(point))
    return saddle._replace(estimate=point, criterion=criterion, challenger=challenger)


def _settled_interval(model: Model, point: Array, data: Summary) -> Wasserstein:
    """A family's one bounded support, or else an interval that covers the data which the start explains."""
    support = model.template.support()
    if is_concrete(support) and np.isfinite(support).all():
        return Wasserstein().for_model(model.template)
    explained = data.log_ratios(log_densities(model, point, data.nodes)) > -3
    bulk = jnp.where(explained, data.nodes, data.median)
    margin = jnp.ptp(bulk) / 2 + data.spread
    return Wasserstein(bulk.min() - margin, bulk.max() + margin)


def _likeliest(model: Model, saddle: Saddle, guess: Array, data: Summary) -> Saddle:
    """Under KL the criterion is the shortfall in likelihood, whose zero descent finds precisely."""
    if model.size > MOST_AXES:
        # Only a saturated family is so large, and its guess is the observed frequencies.
        return saddle._replace(estimate=guess, criterion=jnp.zeros(()), challenger=guess)
    sample = within_reach(model, saddle.estimate, data.sample)

    def descend(point: Array, _: None) -> tuple[Array, Array]:
        def objective(points: Array) -> tuple[Array, None]:
            return negative_log_likelihood(model, points, sample), None

        units = coordinate_units(model, point, data)
        found = minimise(objective, point[None], units, model.clip, eps() ** 0.5, 300)
        return found.point, found.converged & (found.value < WALL)

    # One outlier can change the scale, and so the units, by any factor.
    point, converged = lax.scan(descend, saddle.estimate, length=2)
    return saddle._replace(estimate=point, criterion=jnp.zeros(()), challenger=point, converged=converged[-1])


def _recounted(model: Model, loss: Loss, sample: Sample, saddle: Saddle, spare: int) -> Saddle:
    """The same pair, with its statistic on the whole sample."""
    points = jnp.stack([saddle.estimate, saddle.challenger])
    pair = jax.vmap(lambda point: make_ready(model.at(point), loss, sample, spare, False))(points)
    value = unless_twins(lambda p, q: loss.statistic(p, q, loss.digest(sample)))(take(pair, 0), take(pair, 1))
    challenger = jnp.where(value > 0, saddle.challenger, saddle.estimate)
    return saddle._replace(criterion=jnp.maximum(value, 0.0), challenger=challenger)
