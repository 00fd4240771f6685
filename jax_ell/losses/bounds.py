"""The guarantees that follow from a loss's constants."""

import jax.numpy as jnp

from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import Array, compiled

# A measured stretch may exceed 1 by this much through quadrature alone.
STRETCH_TOLERANCE = 1e-3


def error_bound(loss: Loss, n: Array, distance: Array, radius: Array, stretch: Array) -> Array:
    """The chance that the test errs, when the truth is within `radius` of one of two `distance` apart."""
    if not loss.has_bounds:
        return jnp.ones(())
    far = loss.separation(distance, radius, stretch)
    margin = jnp.maximum(loss.a1 * far - loss.a0 * radius, 0.0)
    exponent = 2 * n * (margin / stretch) ** 2
    if loss.a2 is not None:
        bernstein = n * margin**2 / (2 * (margin / 3 + loss.a2 * (far + radius * loss.a0 / loss.a1)))
        exponent = jnp.maximum(exponent, jnp.where(stretch <= 1 + STRETCH_TOLERANCE, bernstein, 0.0))
    usable = (margin > 0) & jnp.isfinite(stretch) & jnp.isfinite(distance)
    return jnp.where(usable, jnp.exp(-exponent), 1.0)


@compiled
def risk_bound(loss: Loss, n: Array, candidates: Array, epsilon: Array, level: Array, misfit: Array) -> Array:
    """With probability `level`, the estimate's loss to the truth is at most this: a union bound."""
    if not loss.has_bounds:
        return jnp.asarray(jnp.inf)
    complexity = jnp.log(candidates) - jnp.log1p(-level)
    ratio = loss.a0 / loss.a1
    slow = (2 * ratio - 1) * misfit + (jnp.sqrt(2 * complexity / n) + epsilon / n) / loss.a1
    if loss.a2 is None:
        return slow
    fast = (4 * ratio + 1) * misfit + (4 * (loss.a2 / loss.a1 + 1 / 3) * complexity + 2 * epsilon) / (
        loss.a1 * n
    )
    return jnp.minimum(slow, fast)
