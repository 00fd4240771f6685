"""Axes along which equal steps change a distribution equally, whatever the units of its parameters."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.model import Model
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import bounded, divide, huge
from jax_ell.numerics.summary import Summary

MOST_AXES = 32
# Steps are measured where they change the log-density by about this much, and then scaled up to 1.
_PROBE = 0.3
# The longest step in a logarithm or a log-odds, for directions in which the distribution barely changes.
_LONGEST = 1.5


def within_limit(model: Model) -> Model:
    if model.size > MOST_AXES:
        raise ValueError(f"the model has {model.size} free parameters; the limit is {MOST_AXES}")
    return model


def log_densities(model: Model, points: Array, x: Array) -> Array:
    """The log-density at each x for each point of the model: −∞ for a point that is not a distribution."""

    def at(point: Array) -> Array:
        dist = model.at(point)
        values = jax.vmap(dist.formula("log_prob"))(x)
        return jnp.where(dist.is_valid() & ~jnp.isnan(values), values, -jnp.inf)

    return jax.vmap(at)(points.reshape(-1, model.size)).reshape(*points.shape[:-1], len(x))


def coordinate_units(model: Model, point: Array, data: Summary) -> Array:
    """The step in each coordinate that is worth about one unit of Fisher information."""
    rough = jnp.where(model.linear, data.spread, 1.0)
    if not model.linear.any() or model.size > MOST_AXES:
        return jnp.where(model.linear, rough, 0.25)

    def narrow(axes: Array, rungs: Array) -> tuple[Array, None]:
        return _rescaled(model, point, data, axes, rungs)[0], None

    ladders = np.array([[32.0], [1.4]]) ** np.arange(-12, 20)
    return jnp.diag(lax.scan(narrow, jnp.diag(rough), ladders)[0])


def whitened_axes(model: Model, point: Array, data: Summary, units: Array) -> Array:
    """Orthonormal steps for the Fisher information, as rows. Mirrored data give mirrored axes."""
    axes = _first_axes(model, data) * units
    rungs = 3.0 ** np.arange(-5, 4)

    def whiten(axes: Array, _: None) -> tuple[Array, Array]:
        axes, scores = _rescaled(model, point, data, axes, rungs)

        # Gram–Schmidt. A thin ridge takes several passes, since each removes most of an overlap and no more.
        def remove(k: Array, both: Array) -> Array:
            scores = both[:, model.size :]
            overlap = (scores * scores[k]).sum(1) / jnp.maximum(1.001 * (scores[k] ** 2).sum(), 0.5)
            return both - jnp.where(np.arange(len(both)) > k, overlap, 0.0)[:, None] * both[k]

        both = lax.fori_loop(0, len(axes) - 1, remove, jnp.concatenate([axes, scores], 1))
        return both[:, : model.size], axes

    return lax.scan(whiten, axes, length=1 if len(axes) == 1 else 4)[1][-1]


def without_common_shift(model: Model, axes: Array) -> Array:
    """The axes, less their movement of all the locations together."""
    return axes - model.linear * (axes * model.linear).sum(1, keepdims=True) / max(model.linear.sum(), 1)


def _first_axes(model: Model, data: Summary) -> Array:
    if model.size > MOST_AXES:
        return np.random.default_rng(0).normal(size=(MOST_AXES, model.size))
    axes, linear = np.eye(model.size), np.flatnonzero(model.linear)
    if len(linear) == 2:
        # For the two ends of an interval: a shift, which mirroring reverses, and a stretch, which it keeps.
        axes[np.ix_(linear, linear)] = [[1, 1], [-1, 1]]
    if len(linear) == 0:
        return axes
    axes = axes[np.argsort(np.arange(model.size) != linear[0], kind="stable")]
    return axes * jnp.where((np.arange(model.size) == 0) & (data.skew < 0), -1.0, 1.0)[:, None]


def _rescaled(model: Model, point: Array, data: Summary, axes: Array, rungs: Array) -> tuple[Array, Array]:
    """The axes at unit length, and the weighted score along each at the nodes."""
    steps = np.array([1.0, -1.0])[:, None, None, None] * rungs[:, None] * axes[:, None]
    points = point + jnp.concatenate([jnp.zeros((1, model.size)), steps.reshape(-1, model.size)])
    values = bounded(log_densities(model, points, data.nodes))
    # Nodes count as far as the distribution explains them, which leaves the outliers out.
    weights = jax.nn.softmax(bounded(jnp.minimum(data.log_ratios(values[0]), 0.0)))
    change = (values[1:] - values[0]).reshape(*steps.shape[:-1], -1)
    # A step out of the family says nothing about the length of steps within it.
    inside = (values[1:] > -huge()).any(1).reshape(*steps.shape[:-1], 1)
    # Several nodes must leave the support to make a unit, or the length would hang on where one of them lies.
    leaves = jnp.abs(change) > huge() / 2
    change = jnp.where(leaves, 1.0, jnp.clip(change, -2, 2)) * jnp.sqrt(weights) * inside

    sizes = jnp.log((change**2).sum((0, -1)) / (2 * _PROBE**2) + 1e-30) / 2
    reached = sizes > 0
    above = jnp.where(reached.any(1), jnp.maximum(jnp.argmax(reached, 1), 1), len(rungs) - 1)
    below, past = (jnp.take_along_axis(sizes, (above + k)[:, None], 1)[:, 0] for k in (-1, 0))
    # Sizes are proportional to the step where they are smooth, and may jump where they are not.
    ratio = jnp.log(rungs[1] / rungs[0])
    along = jnp.clip(jnp.minimum(-below, jnp.maximum(ratio - past, ratio / 2) + ratio / 2), 0, ratio)
    length = jnp.where(reached.any(1), rungs[0] * jnp.exp(ratio * (above - 1) + along) / _PROBE, 1.0)
    stretch = jnp.abs(jnp.where(model.linear, 0.0, axes)).max(1)
    length = jnp.minimum(length, divide(_LONGEST, stretch, jnp.inf))

    nearest = jnp.where(below > -3, above - 1, above)
    scores = jnp.take_along_axis(
        jnp.where(leaves.any(0), 0.0, change[0] - change[1]), nearest[:, None, None], 1
    )[:, 0]
    return axes * length[:, None], scores * (length / jnp.asarray(rungs)[nearest])[:, None]
