"""The log-likelihood of a model's points, made fit for descent."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.model import Model
from jax_ell.engine.continuous.frame import log_densities
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.descent import WALL
from jax_ell.numerics.floats import huge
from jax_ell.numerics.sample import Sample


def supports(model: Model, points: Array) -> tuple[Array, Array]:
    low, high = jax.vmap(lambda point: jnp.array(model.at(point).support(), float))(points).T
    return low, high


def negative_log_likelihood(model: Model, points: Array, sample: Sample) -> Array:
    """Per unit of the total weight. The more weight a point rules out, the further behind `WALL` it is."""

    def sums(x: Array, weights: Array) -> tuple[Array, Array]:
        values, shares = log_densities(model, points, x), weights / sample.total
        finite = jnp.abs(values) < jnp.inf
        return jnp.where(finite, shares * values, 0.0).sum(1), jnp.where(finite, 0.0, shares).sum(1)

    total, excluded = sample.sum_blocks(sums)
    # The excluded weight is a step function, so the distance to the support shows the way.
    low, high = supports(model, points)
    first, last = sample.extremes()
    gaps = (jnp.maximum(low - first, 0.0) + jnp.maximum(last - high, 0.0)) / (last - first + (last == first))
    walled = WALL * (1 + excluded + jnp.tanh(gaps) / sample.total)
    # Far from the data a likelihood can be astronomically small, and still be better than none.
    return jnp.where(
        excluded > 0, walled, jnp.where(-total > 1e3, 1e3 * (1 + jnp.log(jnp.abs(total) / 1e3)), -total)
    )


def within_reach(model: Model, point: Array, sample: Sample) -> Sample:
    """The sample without weight on values that every member of the model rules out, or has a pole at."""
    extremes = point + np.concatenate([np.eye(model.size), -np.eye(model.size)]) * huge()
    low, high = supports(model, model.clip(extremes))
    x = sample.values
    singular = ((x == low.min()) | (x == high.max())) & jnp.isinf(log_densities(model, point, x))
    possible = (
        (x >= low.min()) & (x <= high.max()) & ((x == jnp.round(x)) if model.template.discrete else ~singular)
    )
    return sample._replace(weights=sample.weights * possible)
