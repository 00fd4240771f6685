"""The dense kernel of the ρ and Hellinger losses: outer products of roots, added tile by tile."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.engine.tiles import over_tiles
from jax_ell.losses.ratio import RatioLoss, Root, root, scale, with_derivative_of
from jax_ell.numerics.boundary import Array

_TILE = 256
# Observations added to a tile each time it is read and written.
_UNROLL = 16
_LARGEST_EXPONENT = 2**29


def ratio_sums(
    loss: RatioLoss, log_rows: Array, log_columns: Array, weights: Array, upper_only: Array
) -> Array:
    """Σ weight · term for every pair, from two observations × candidates tensors of log-densities."""
    side = log_rows.shape[1]
    tile = min(side, _TILE)

    def exact(log_rows: Array, log_columns: Array, weights: Array) -> Array:
        units = scale(weights)
        rows, columns = root(log_rows), root(log_columns)

        def sums(rows: Root, columns: Root) -> Array:
            def one_tile(top: Array, left: Array) -> Array:
                def add(k: Array, total: Array) -> Array:
                    def cut(array: Array, start: Array) -> Array:
                        return lax.dynamic_slice(array, (k * _UNROLL, start), (_UNROLL, tile))

                    p, q = Root(*(cut(a, top) for a in rows)), Root(*(cut(a, left) for a in columns))
                    w = lax.dynamic_slice_in_dim(units.weights, k * _UNROLL, _UNROLL)
                    for u in range(_UNROLL):
                        total += loss.steps(
                            Root(*(a[u][:, None] for a in p)),
                            Root(*(a[u][None] for a in q)),
                            w[u],
                            units.shift,
                        )
                    return total

                return units.total(
                    lax.fori_loop(0, len(weights) // _UNROLL, add, jnp.zeros((tile, tile), "i4"))
                )

            return over_tiles(one_tile, side, tile, upper_only)

        return sums(_narrow(rows), _narrow(columns))

    def smooth(log_rows: Array, log_columns: Array, weights: Array) -> Array:
        against = jax.vmap(loss.smooth_sum, (None, 1, None))
        return lax.map(jax.checkpoint(lambda log_p: against(log_p, log_columns, weights)), log_rows.T)

    return with_derivative_of(smooth, exact)(log_rows, log_columns, weights)


def _narrow(roots: Root) -> Root:
    return Root(
        jnp.clip(roots.exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT).astype(jnp.int32), roots.mantissa
    )
