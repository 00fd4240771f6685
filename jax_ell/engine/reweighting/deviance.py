"""How badly expected counts explain observed ones, if runs of over-full cells may be set aside at a price."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ell.numerics.batching import power_of_two
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import computed_once, divide

# In units of χ²: the price of each run of discounted cells, and of each cell in it.
_RUN_PRICE, _CELL_PRICE = 10.0, 1.3
# The price of an empty cell in a run. Without it, good points would ride on the run of far outliers.
_GAP_PRICE = 0.7
# A run that reaches an end costs this much less, since chance has fewer places to make one.
_TAIL_REBATE = 4.0
# Discounting a share s of n observations costs 2.5·√n·s + 120·s² besides. The first term favours the fit that
# explains the most, and the second keeps a small sample from being cut in half on weak evidence.
_SHARE_PRICE, _SQUARED_SHARE_PRICE = 2.5, 120.0


class Prices(NamedTuple):
    """For each cell: what it costs if kept and if discounted, and the share of the data at stake."""

    kept: Array
    discounted: Array
    share: Array


def deviances(counts: Array, expected: Array, slack: Array) -> Array:
    """Poisson deviances, with a relative error of `slack` allowed for on top of the noise."""
    floored = jnp.maximum(expected, 1e-12)
    deviance = 2 * (counts * jnp.log(jnp.maximum(counts, 1e-12) / floored) - counts + expected)
    return deviance / (1 + slack**2 * (counts + expected) / 2)


def prices(counts: Array, expected: Array, slack: Array, strictness: Array, gaps: Array) -> Prices:
    """`gaps` marks the empty cells between observations."""
    deviance, size = deviances(counts, expected, slack), counts.sum()
    # A light observation far from the fit counts as a whole one, since it could move the fit any distance.
    kept = deviance / jnp.where(counts > 0, jnp.minimum(counts + 100 * divide(expected, counts), 1.0), 1.0)
    kept = jnp.where((counts > 0) & (expected <= 0), 1e3 + kept, kept)
    # The explained part of a discounted cell is lost to the estimate too, and counts a little.
    share = (counts - 0.6 * jnp.minimum(counts, expected)) / size
    discounted = _CELL_PRICE * jnp.minimum(counts + expected, 1.0) + _SHARE_PRICE * jnp.sqrt(size) * share
    discounted += _GAP_PRICE * gaps
    return Prices(kept, strictness * discounted + jnp.where(counts > expected, 0.0, deviance), share)


def least_cost(costs: Prices) -> Array:
    """The cheapest way to keep or discount each cell along the last axis: Viterbi's recursion, by halves."""
    # ways[:, i, j] is the cost and the discounted share of a stretch of cells, from state i to state j.
    size = costs.kept.shape[-1]
    kept, discounted, share = (
        jnp.pad(part.T, [(0, power_of_two(size) - size)] + [(0, 0)] * (part.ndim - 1)) for part in costs
    )
    none = jnp.zeros_like(share)
    ways = computed_once(
        jnp.array([[[kept, discounted + _RUN_PRICE], [kept, discounted]], [[none, share]] * 2])
    )
    while ways.shape[3] > 1:
        first, second = ways[:, :, :, ::2], ways[:, :, :, 1::2]
        ways = computed_once(_cheaper(*(first[:, :, k, None] + second[:, None, k] for k in (0, 1))))
    ways = _cheaper(ways[:, 0, :, 0], ways[:, 1, :, 0].at[0].add(_RUN_PRICE - _TAIL_REBATE))
    cost, share = _cheaper(ways[:, 0], ways[:, 1].at[0].add(-_TAIL_REBATE))
    return cost + _SQUARED_SHARE_PRICE * share**2


def _cheaper(first: Array, second: Array) -> Array:
    # `minimum` would split its derivative at a tie.
    return jnp.where(first[0] <= second[0], first, second)


def discounted_cells(costs: Prices) -> Array:
    """The cells that the cheapest way discounts: those to whose price it is sensitive."""
    return jax.grad(least_cost)(costs).discounted > 0.5
