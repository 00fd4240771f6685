"""A float64 logarithm that vectorises. XLA's calls the C library once for each number."""

import math

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.numerics.boundary import Array

_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@jax.custom_jvp
def log1p(u: Array) -> Array:
    """log(1 + u) for u ≥ 0, within a few ulps."""
    if u.dtype != jnp.float64:
        return jnp.log1p(u)
    # 1 + u = m·2ᵏ with m within a factor √2 of 1, and log m = 2·atanh((m − 1)/(m + 1)).
    bits = lax.bitcast_convert_type(1 + u, jnp.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    excess = jnp.where(k == 0, u, lax.bitcast_convert_type(bits - (k << 52), jnp.float64) - 1)
    s = excess / (2 + excess)
    series: Array = 0.0
    for power in range(19, 0, -2):
        series = series * (s * s) + 2 / power
    return jnp.where(u < jnp.inf, k * math.log(2) + s * series, u)


log1p.defjvps(lambda tangent, _, u: tangent / (1 + u))
