"""Weighted quantiles along the last axis, inside a compiled program."""

import jax.numpy as jnp
from jax import lax

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide
from jax_ell.numerics.summary import NORMAL_MAD


def rough_quantile(values: Array, weights: Array, level: Array, bits: int = 16) -> Array:
    """Just above the quantile, to `bits` − 9 binary digits. Halving on a float's bits beats a sort."""
    words = lax.bitcast_convert_type(values.astype(jnp.float32), jnp.int32)
    keys, weights = words ^ ((words >> 31) & 0x7FFFFFFF), weights.astype(jnp.float32)
    wanted = (level * weights.sum(-1)).astype(jnp.float32)

    def halve(k: Array, low: Array) -> Array:
        middle = low + jnp.left_shift(jnp.int32(1), 31 - k)
        return jnp.where(jnp.where(keys < middle[..., None], weights, 0).sum(-1) < wanted, middle, low)

    shape = jnp.broadcast_shapes(values.shape[:-1], jnp.shape(wanted))
    low, _ = lax.scan(
        lambda low, k: (halve(k, low), None), jnp.full(shape, -(2**31), "i4"), jnp.arange(bits, dtype="i4")
    )
    top = low + (2 ** (32 - bits) - 1)
    found = lax.bitcast_convert_type(top ^ ((top >> 31) & 0x7FFFFFFF), jnp.float32)
    return jnp.where(jnp.isnan(found), jnp.where(top < 0, -jnp.inf, jnp.inf), found).astype(values.dtype)


def median(values: Array, weights: Array) -> Array:
    """One of the values, so that subtracting it loses nothing."""
    values, weights = lax.sort((values, jnp.broadcast_to(weights, values.shape)), num_keys=1)
    middle = (2 * jnp.cumsum(weights, -1) < weights.sum(-1, keepdims=True)).sum(-1, keepdims=True)
    return jnp.take_along_axis(values, middle, -1)[..., 0]


def spread(offsets: Array, weights: Array) -> Array:
    """A robust deviation that ignores offsets of exactly 0, and is 1 if there are no others."""
    sizes = jnp.abs(offsets)
    weights = weights * (sizes > 0)
    return jnp.where(weights.any(-1), median(sizes, weights) / NORMAL_MAD, 1.0)


def average(values: Array, weights: Array) -> Array:
    return divide(jnp.where(weights > 0, weights * values, 0.0).sum(-1), weights.sum(-1))
