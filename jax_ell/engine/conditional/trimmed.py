"""Least trimmed squares and least absolute deviations, which start a regression."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.conditional.settling import majority
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.linear import damped, gram, product, solve_positive
from jax_ell.numerics.ordering import count_below
from jax_ell.numerics.quantiles import rough_quantile
from jax_ell.numerics.rows import some_rows

_FINALISTS = 8


def least_squares_step(design: Array, residuals: Array, weights: Array) -> Array:
    """The weighted fit to the residuals. It is 0 in any direction that the weighted rows leave open."""
    moments = damped(gram(design, weights), absolute=1e-13 * weights.sum())
    return solve_positive(moments, product(jnp.where(weights > 0, weights * residuals, 0.0), design))


def least_absolute(design: Array, y: Array, weights: Array, steps: Array) -> Array:
    def reweigh(step: Array, coefficients: Array) -> Array:
        residuals = y - product(design, coefficients)
        floor = rough_quantile(jnp.abs(residuals), weights, 0.5, 10) / 32 * 0.9**step + 1e-30
        shares = weights * floor / jnp.maximum(jnp.abs(residuals), floor)
        return coefficients + least_squares_step(design, residuals, shares)

    return lax.fori_loop(0, steps, reweigh, jnp.zeros(design.shape[1]))


def least_trimmed(design: Array, y: Array, counts: Array, live: Array, guess: Array) -> Array:
    """Rousseeuw and Van Driessen's search on a subsample, from random exact fits, an L1 fit and a `guess`."""
    size = len(live)
    (design, y), weights = some_rows((design, y), counts, max(384, 8 * size))
    level = majority(jnp.minimum(weights, 1.0) if len(y) < len(counts) else weights, live.sum())

    def refit(fits: Array, shares: Array) -> Array:
        residuals = jnp.where(shares > 0, shares * (y - product(fits, design.T)), 0.0)
        moments = jnp.einsum("sm,mi,mj->sij", shares, design, design, precision="highest")
        floors = 1e-13 * shares.sum(1)
        return fits + jax.vmap(solve_positive)(
            jax.vmap(damped, (0, None, 0))(moments, 0.0, floors), product(residuals, design)
        )

    def concentrate(fits: Array, steps: int) -> tuple[Array, Array]:
        def step(fits: Array, _: None) -> tuple[Array, Array]:
            squares = (y - product(fits, design.T)) ** 2
            edge = rough_quantile(squares, weights, level, 13 if len(fits) > _FINALISTS else 22)[:, None]
            trimmed = (weights * (jnp.minimum(squares, edge) - (1 - level) * edge)).sum(1)
            return refit(fits, weights * (squares <= edge)), jnp.where(jnp.isnan(trimmed), jnp.inf, trimmed)

        fits, sums = lax.scan(step, fits, length=steps)
        return fits, sums[-1]

    # An exact fit is free of outliers less and less often as it needs more rows, and costs more.
    tries = int(np.clip(2**14 // size**2, _FINALISTS, 128)) if size > 24 else 128
    levels = np.random.default_rng(0).random((tries, size)) * weights.sum()
    chosen = jnp.minimum(count_below(jnp.cumsum(weights), levels), len(y) - 1)
    subsets = jnp.zeros((tries, len(y))).at[np.arange(tries)[:, None], chosen].add(live.astype(float))
    absolute = least_absolute(design, y, weights / jnp.maximum((design**2).sum(1) / live.sum(), 1.0), 12)
    exact = refit(jnp.broadcast_to(absolute, (tries, size)), subsets)
    fits, sums = concentrate(jnp.concatenate([guess[None], absolute[None], exact]), 2)
    fits, sums = concentrate(fits[lax.top_k(-sums, _FINALISTS)[1]], 6)
    return fits[jnp.argmin(sums)]
