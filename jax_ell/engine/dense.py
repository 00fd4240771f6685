"""Every entry of T, a panel at a time. Only the upper triangle is computed."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.problem import Problem
from jax_ell.engine.ratio_tiles import TILE, ratio_sums
from jax_ell.engine.tiles import over_tiles, place_with_mirror, upper_triangle
from jax_ell.losses.ratio import RatioLoss
from jax_ell.numerics.batching import in_chunks, power_of_two, take
from jax_ell.numerics.boundary import Array

_LARGEST_PANEL = 2048


def padded_size(count: int) -> int:
    """The size to which `count` candidates are padded: a whole number of equal panels."""
    if count <= TILE:
        return max(power_of_two(count), 8)
    panels = math.ceil(count / _LARGEST_PANEL)
    return panels * TILE * math.ceil(count / (panels * TILE))


def matrix(problem: Problem) -> Array:
    """The whole of T."""
    if problem.size <= _LARGEST_PANEL:
        return _panel(problem, 0, 0, True)

    return _fold_panels(problem, place_with_mirror, jnp.zeros((problem.size, problem.size)))


def row_maxima(problem: Problem) -> Array:
    """The maximum of every row of T. Padding repeats a candidate, which changes none of them."""
    if problem.size <= _LARGEST_PANEL:
        return matrix(problem).max(1)

    def raise_to(maxima: Array, panel: Array, row: Array, column: Array) -> Array:
        within = jnp.arange(len(panel))
        return maxima.at[row + within].max(panel.max(1)).at[column + within].max(0.0 - panel.min(0))

    return _fold_panels(problem, raise_to, jnp.zeros(problem.size))


def chosen_row_maxima(problem: Problem, rows: Array) -> Array:
    step = math.gcd(problem.pairs_a_step, problem.size)
    columns = jnp.arange(problem.size).reshape(-1, step)

    def maximum(row: Array) -> Array:
        return lax.map(lambda part: problem.statistic(jnp.full(step, row), part).max(), columns).max()

    return in_chunks(maximum, rows, problem.pairs_a_step // step)


def _panel_size(problem: Problem) -> int:
    return problem.size // math.ceil(problem.size / _LARGEST_PANEL)


def _fold_panels(
    problem: Problem, absorb: Callable[[Array, Array, Array, Array], Array], start: Array
) -> Array:
    side = _panel_size(problem)

    def step(carry: Array, corner: Array) -> tuple[Array, None]:
        row, column = corner * side
        return absorb(carry, _panel(problem, row, column, row == column), row, column), None

    return lax.scan(step, start, upper_triangle(problem.size // side))[0]


def _panel(problem: Problem, row: Array, column: Array, diagonal: Array) -> Array:
    side, loss = _panel_size(problem), problem.loss
    tile = min(side, 2 ** int(np.log2(min(problem.pairs_a_step, 1024)) // 2))

    def by_pairs(function: Callable[[Array, Array], Array]) -> Array:
        def one_tile(top: Array, left: Array) -> Array:
            rows, columns = jnp.meshgrid(
                row + top + np.arange(tile), column + left + np.arange(tile), indexing="ij"
            )
            return function(rows.ravel(), columns.ravel()).reshape(tile, tile)

        return over_tiles(one_tile, side, tile, diagonal)

    if not isinstance(loss, RatioLoss):
        return by_pairs(problem.statistic)

    rows = take(problem.candidates, row + np.arange(side))
    columns = None if diagonal is True else take(problem.candidates, column + np.arange(side))
    terms = problem.digest.sum_blocks(
        lambda x, weights: ratio_sums(loss, rows, columns, x, weights, diagonal)
    )
    if loss.needs_only_densities:
        return terms
    return terms + by_pairs(
        lambda i, j: problem.antisymmetric(lambda p, q: loss.offset(p, q, problem.digest), i, j)
    )
