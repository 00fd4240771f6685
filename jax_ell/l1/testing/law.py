"""A sample on the line against a known distribution, whose cell probabilities are exact."""

from typing import Any, NamedTuple

import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.l1.cells.counts import gaps_by_level, nest, sums_by_level
from jax_ell.l1.cells.partitions import Boxes, Cubes, Partition, last_before, open_ended
from jax_ell.l1.cells.points import Points
from jax_ell.l1.cells.schemes import Cubic, Need, Scheme, check_dimension
from jax_ell.l1.testing.draws import in_batches
from jax_ell.l1.testing.result import Cells, Finding
from jax_ell.l1.testing.rules import Rule
from jax_ell.l1.testing.splits import level_for
from jax_ell.numerics.batching import pad, power_of_two
from jax_ell.numerics.boundary import Array, array_module, is_concrete
from jax_ell.numerics.status import BadValues, Status

_MOST_CUBES = 2**16


class Law(NamedTuple):
    """The inner `edges` of the cells, the probability `below` each, and the ends of the `support`."""

    edges: Array
    below: Array
    support: Array


def place_on_law(dist: Distribution, scheme: Scheme | Partition, need: Need) -> tuple[Array, int, str]:
    """The inner edges, the number of nested resolutions, and the partition's name. `dist` may be traced."""
    if isinstance(scheme, Partition):
        check_dimension(scheme, 1)
    if isinstance(scheme, Boxes):
        return scheme.edges[0], scheme.levels, scheme.name
    if isinstance(scheme, Cubic | Cubes):
        return _cubic_edges(dist, scheme, need)
    given = getattr(scheme, "cells", None)
    nested = given is None and need.nested
    cells = 2**need.depth if nested else given or need.cells
    return quantile_cuts(dist, np.arange(1, cells) / cells), need.depth if nested else 1, "quantile"


def quantile_cuts(dist: Distribution, levels: np.ndarray) -> Array:
    """Edges at these levels. On the integers, each is on the nearer side of its atom."""
    edges = _padded_call(dist.quantile, levels)
    if not dist.discrete:
        return edges
    under, through = _padded_call(dist.cdf, edges - 1), _padded_call(dist.cdf, edges)
    lower = (under > 0) & ((levels - under < through - levels) | (through >= 1))
    return edges + 0.5 - lower


def law_on(dist: Distribution, edges: Array) -> Law:
    xp = array_module(dist, edges)
    below = _padded_call(dist.cdf, last_before(edges, dist.discrete))
    return Law(edges, below, xp.asarray(dist.support(), float))


def counts_on(points: Points, edges: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """The count in each cell, and last that of the values which are not `possible`."""
    counts = np.zeros(len(edges) + 1, np.int64)
    if possible.any():
        inside = points if possible.all() else points.where(possible)
        counts = inside.line().counts(open_ended(edges))
    return np.append(counts, points.total - counts.sum())


def compare_with_law(
    counts: np.ndarray, law: Law, levels: int, name: str, rule: Rule, random: np.random.Generator
) -> Finding:
    """`counts` is as `counts_on` gives it."""
    if np.isnan(law.below).any():
        raise BadValues(
            "the distribution's CDF is NaN: check its parameters and formula", Status.BAD_PARAMETER
        )
    n, stray = int(counts.sum()), counts[-1]
    shares = cell_shares(law.below)
    expected = exactly_summable(n * shares)
    _, nested = nest(np.arange(len(shares))[:, None], levels)

    def gaps(rows: np.ndarray) -> np.ndarray:
        return gaps_by_level(rows - expected, nested)

    observed = gaps(counts[None, :-1]) + stray
    by_level = list(sums_by_level(np.stack([counts[:-1], n * shares]), nested))
    if rule.resampling:
        resampled = in_batches(
            lambda random, rows: gaps(random.multinomial(n, shares, rows)),
            random,
            rule.count(9999),
            len(shares),
        )
        decision = rule.by_ranks(np.concatenate([observed, resampled]) / n)
    else:
        cells = [int(np.count_nonzero(sums[1])) for sums in by_level]
        steps = level_for(cells, n)
        decision = rule.by_formula(observed[0, steps] / n, cells[steps], n)._replace(column=steps)
    edges = law.edges[2**decision.column - 1 :: 2**decision.column]
    return Finding(decision, line_cells(name, edges, by_level[decision.column], stray), n)


def cell_shares(below: np.ndarray) -> np.ndarray:
    """The cells' probabilities, from those below their inner edges along the last axis."""
    return np.diff(np.maximum.accumulate(np.clip(below, 0, 1), -1), prepend=0.0, append=1.0)


def exactly_summable(expected: np.ndarray) -> np.ndarray:
    """Expected counts on a binary grid, so that equal distances come out equal in any order of summation."""
    return np.round(expected * 2.0**20) * 2.0**-20


def line_cells(name: str, edges: np.ndarray, counts: np.ndarray, stray: int) -> Cells:
    """`counts` are the observed and the expected. Impossible values get a last cell whose bounds are NaN."""
    ends = open_ended(edges)
    low, high = np.append(ends[:-1], np.nan), np.append(ends[1:], np.nan)
    observed, expected = np.append(counts[0], stray).astype(np.int64), np.append(counts[1], 0.0)
    shown = (observed > 0) | (expected > 0)
    return Cells(name, low[shown, None], high[shown, None], observed[shown], expected[shown])


def _cubic_edges(dist: Distribution, scheme: Cubic | Cubes, need: Need) -> tuple[Array, int, str]:
    """The end cells are open, and start where about half an observation is left."""
    tail = min(0.5 / need.size, 0.05)
    quantiles = _padded_call(dist.quantile, np.array([tail, 0.25, 0.5, 0.75, 1 - tail]))
    if not is_concrete(quantiles):
        raise ValueError("cubic cells depend on the distribution, so under jit or vmap give edges instead")
    low, lower, median, upper, high = quantiles[:, None]
    spread = np.maximum(upper - lower, dist.discrete)
    cubes = scheme.around(median, spread, need) if isinstance(scheme, Cubic) else scheme
    first, last = 1 - cubes.reach, cubes.reach - 1
    if np.isinf(cubes.reach):
        first, middle, last = cubes.locate(np.stack([low, median, high]))[:, 0]
        first, last = max(first, middle - _MOST_CUBES // 2), min(last + 1, middle + _MOST_CUBES // 2)
    edges = cubes.origin + cubes.width * np.arange(first, last + 1)
    return edges, cubes.levels, cubes.name


def _padded_call(method: Any, points: Array) -> Array:
    """Most partitions then share one compiled program."""
    if not len(points):
        return points
    return method(pad(points, max(power_of_two(len(points)), 512)))[: len(points)]
