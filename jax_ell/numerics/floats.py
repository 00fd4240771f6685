"""Guards for the edges of floating point, at whichever precision is in force."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.boundary import Array


def eps() -> float:
    return float(jnp.finfo(jnp.result_type(float)).eps)


def tiny() -> float:
    """A positive number that survives XLA's flush of subnormals to zero, even once scaled a little."""
    return float(jnp.finfo(jnp.result_type(float)).tiny) / eps() ** 0.5


def huge() -> float:
    """A stand-in for infinity that can be subtracted from itself."""
    return float(jnp.finfo(jnp.result_type(float)).max) / 8


def ulp(x: Array) -> Array:
    """One to two times the distance from `x` to the next number."""
    return eps() * jnp.abs(x) + tiny()


def just_above(x: Array) -> Array:
    """The next float that XLA tells apart from `x`, for which subnormals will not do."""
    return np.maximum(np.nextafter(x, np.inf), x + 1e-290)


def bounded(log_value: Array) -> Array:
    return jnp.clip(log_value, -huge(), huge())


def log_ratio(log_p: Array, log_q: Array, tolerance: float = 0.0) -> Array:
    """log(q/p), and exactly 0 where both vanish or the two differ only by rounding."""
    log_p, log_q = bounded(log_p), bounded(log_q)
    noise = tolerance + 2 * eps() * (1 + jnp.abs(log_p) + jnp.abs(log_q))
    return jnp.where(jnp.abs(log_q - log_p) <= noise, 0.0, log_q - log_p)


def divide(numerator: Array, denominator: Array, otherwise: Array = 0.0) -> Array:
    """A quotient whose value and gradient both survive a zero denominator."""
    usable = denominator != 0
    return jnp.where(usable, numerator / jnp.where(usable, denominator, 1.0), otherwise)


@jax.custom_jvp
def weighted(weights: Array, values: Array) -> Array:
    """weights · values, where a zero weight cancels even an infinite value."""
    return weights * jnp.where((weights == 0) & ~jnp.isfinite(values), 0.0, values)


@weighted.defjvp
def _weighted_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (weights, values), (weights_dot, values_dot) = primals, tangents
    finite = jnp.isfinite(values)
    return weighted(weights, values), weights_dot * jnp.where(finite, values, 0.0) + weights * jnp.where(
        finite, values_dot, 0.0
    )


def tie_rounded(value: Array, noise: Array) -> Array:
    """A probability on a grid of step 2⁻⁴⁰, and 0 if within `noise` of it. The derivative is unchanged.

    Symmetry often makes two statistics equal. Rounding error must not split them, or the lowest index
    would not win the tie.
    """
    rounded = jnp.where(jnp.abs(value) <= noise, 0.0, jnp.round(value * 2.0**40) * 2.0**-40)
    return lax.stop_gradient(rounded) + (value - lax.stop_gradient(value))


def computed_once(value: Array) -> Array:
    """`value`, exactly, but stored rather than recomputed by each of its readers.

    XLA copies cheap arithmetic into every kernel that reads it, and in long formulas that multiplies
    the time to compile and to run. It never copies a division. `optimization_barrier` is dropped too
    early to serve, in JAX 0.10.
    """
    return value / jnp.where(jnp.isnan(value), 2.0, 1.0).astype(value.dtype)


def snapped(value: Array) -> Array:
    """The nearest multiple of 1/128. It wipes out rounding error, which a search would magnify."""
    return jnp.round(value * 128) / 128
