"""The classical estimators, as functions of (x, weights) that JAX can batch and differentiate.

All but `mle` treat each column of a matrix on its own. A quantile is a step function of the weights, so its
derivative in them is that of its smoothed version; in the data it is exact.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.real_line import Normal
from jax_ell.engine.smoothing.common import default_width, soft_sign
from jax_ell.estimators.fit import fit
from jax_ell.losses.base import positive_constant
from jax_ell.numerics.boundary import Array, as_floats, compiled, is_concrete
from jax_ell.numerics.derivatives import as_root, differentiated_as
from jax_ell.numerics.floats import divide, eps
from jax_ell.numerics.rows import Rows, as_rows, checked_rows
from jax_ell.numerics.status import void_on_fault
from jax_ell.numerics.summary import NORMAL_MAD

__all__ = ["huber", "mad", "mean", "median", "mle", "trimmed_mean"]


def mle(x: Any, weights: Any = None, *, family: Any = Normal, **model: Any) -> Distribution:
    """The maximum-likelihood member of a family. `model` holds the keywords of `fit`, such as `fixed`."""
    if isinstance(weights, type | Distribution):
        raise ValueError(f"the second argument is the weights: write mle(x, family={weights!r})")
    return fit(x, family, loss="kl", weights=weights, **model).dist


def mean(x: Any, weights: Any = None) -> Array:
    return _by_column(_mean, x, weights)


def median(x: Any, weights: Any = None) -> Array:
    """Midway between the two middle values, where there are two.

    >>> print(ell.baselines.median([1, 2, 4, 100]))
    3.0
    """
    return _by_column(_median, x, weights)


def mad(x: Any, weights: Any = None) -> Array:
    """The median absolute deviation from the median, times 1.4826 so as to estimate a normal's scale."""
    return _by_column(_mad, x, weights)


def trimmed_mean(x: Any, weights: Any = None, *, trim: float = 0.1) -> Array:
    """The mean once a share `trim` of the weight is cut from each end, through an observation if need be."""
    share = as_floats(trim, "trim")
    if share.ndim or (is_concrete(share) and not 0 <= share < 0.5):
        raise ValueError(f"trim must be at least 0 and below 0.5, got {trim!r}")
    return _by_column(_trimmed_mean, x, weights, share)


def huber(x: Any, weights: Any = None, *, k: float = 1.345) -> Array:
    """Huber's M-estimate of location, which clips residuals at k times `mad`."""
    return _by_column(_huber, x, weights, positive_constant("huber", "k", k))


def _by_column(estimator: Callable[..., Array], x: Any, weights: Any, *constants: Array) -> Array:
    x = as_floats(x, "x")
    values = _columns(checked_rows({"x": as_rows(x, "x")}, weights, "raise"), constants, estimator=estimator)
    return values.reshape(x.shape[1:])[()]


@functools.partial(compiled, static=("estimator",))
def _columns(rows: Rows, constants: tuple[Array, ...], estimator: Callable[..., Array]) -> Array:
    return void_on_fault(
        rows.status, jax.vmap(lambda x: estimator(x, rows.weights, *constants), 1)(rows.values)
    )


def _mean(x: Array, weights: Array) -> Array:
    return (weights * x).sum() / weights.sum()


def _middle(x: Array, weights: Array) -> Array:
    order = jnp.argsort(x)
    running = jnp.cumsum(weights[order])
    ranks = jnp.searchsorted(running, running[-1] * (0.5 + 4 * eps() * jnp.array([-1, 1])))
    return x[order[ranks]].mean()


def _exact(x: Array, weights: Array) -> Array:
    """The median and the median absolute deviation."""
    centre = _middle(x, weights)
    return jnp.stack([centre, _middle(jnp.abs(x - centre), weights)])


def _centre_and_deviation(x: Array, weights: Array) -> Array:
    def smooth(found: Array, weights: Array, x: Array) -> Array:
        x, width = lax.stop_gradient(x), default_width(weights)
        spread = jnp.where(found[1] > 0, found[1] / NORMAL_MAD, 1.0)
        z = jnp.clip((x - found[0]) / spread, -1e9, 1e9)

        def balance(point: Array) -> Array:
            offsets = z - point[0]
            return jnp.stack(
                [_mean(soft_sign(each, width), weights) for each in (offsets, jnp.abs(offsets) - point[1])]
            )

        return spread * as_root(balance, jnp.stack([0.0, found[1] / spread]))

    exact = _exact(x, lax.stop_gradient(weights))
    frozen = lax.stop_gradient(exact)
    return exact + (differentiated_as(smooth, frozen, weights, lax.stop_gradient(x)) - frozen)


def _median(x: Array, weights: Array) -> Array:
    return _centre_and_deviation(x, weights)[0]


def _mad(x: Array, weights: Array) -> Array:
    return _centre_and_deviation(x, weights)[1] / NORMAL_MAD


def _trimmed_mean(x: Array, weights: Array, trim: Array) -> Array:
    order = jnp.argsort(x)
    running = jnp.pad(jnp.cumsum(weights[order]), (1, 0)) / weights.sum()
    kept = jnp.where(running < trim, trim, jnp.where(running > 1 - trim, 1 - trim, running))
    return _mean(x[order], jnp.diff(kept))


def _huber(x: Array, weights: Array, k: Array) -> Array:
    centre, deviation = _centre_and_deviation(x, weights)
    scale = deviation / NORMAL_MAD
    z = divide(x - centre, scale)

    def pull(point: Array, z: Array, weights: Array, k: Array) -> Array:
        return _mean(jnp.clip(z - point, -k, k), weights)[None]

    frozen = lax.stop_gradient((z, weights, k))

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        step = pull(state[0], *frozen)
        return state[0] + step, jnp.abs(step[0]) > 8 * eps(), state[2] + 1

    point = lax.while_loop(lambda state: state[1] & (state[2] < 500), advance, (jnp.zeros(1), True, 0))[0]

    def root(point: Array, *data: Array) -> Array:
        return as_root(lambda point: pull(point, *data), point)

    return centre + scale * differentiated_as(root, point, z, weights, k)[0]
