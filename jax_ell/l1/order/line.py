"""The two rules for choosing an order, on the line."""

import math

import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.l1.cells.cuts import quantile_edges
from jax_ell.l1.cells.partitions import open_ended
from jax_ell.l1.cells.points import Line, Points
from jax_ell.l1.order.climbing import Fitted, climb, finish
from jax_ell.l1.order.ladders import Rung
from jax_ell.l1.order.verdicts import Choice, Split, Verdict, by_penalty, least_kept, trimmed_share
from jax_ell.l1.rates import mean_split_distance

MOST_CUBES = 2**13


def robust_order(ladder: list[Rung], points: Points, contamination: float) -> Choice:
    """Find the range of the good points, then compare the orders on that range alone."""
    discrete = ladder[0].model.template.discrete
    line = _possible(points, discrete)
    low, high = _hull(ladder, line, trimmed_share(contamination)) if contamination else (-np.inf, np.inf)
    inside = line.between(low, high)
    if contamination:
        margin = 0.5 if discrete else 0.0
        low, high = low - margin, np.nextafter(high + margin, np.inf)
    edges = _quantile_cells(inside, low, high)
    fits = list(climb(ladder, inside, edges, background=contamination))
    counts = inside.counts(edges)
    verdict = by_penalty(
        [fit.distance for fit in fits], mean_split_distance(counts), len(counts), inside.total
    )

    x = points.values[:, 0]
    kept = (x >= low) & (x < high) & (x == x.round() if discrete else True)
    if contamination:
        # The hull also spans the gaps between distant components.
        fit = fits[verdict.order - 1]
        explained = np.zeros(len(x), bool)
        for first, _, last in fit.ranges[fit.weights > 0]:
            explained |= (x >= first) & (x <= last)
        if (kept & ~explained).any() and points.counts[kept & explained].sum() >= inside.total / 2:
            kept &= explained
            inside = points.where(kept).line()
    return Choice(verdict, *_finished(ladder, fits, verdict, inside), kept, line.mostly_tied and not discrete)


def published_order(ladder: list[Rung], points: Points, split: Split) -> Choice:
    """The first order that is as near to the data as their halves are to each other."""
    cubes, keys, _, threshold = split.on(points, MOST_CUBES)
    line = _possible(points, ladder[0].model.template.discrete)
    # A run of empty cubes adds the same to the distance as one cell would.
    edges = np.unique(open_ended(np.ravel(cubes.bounds(keys, 0))))
    # Values that the family cannot produce are in no cell.
    share = line.total / points.total
    fits = climb(ladder, line, edges, 1 / share)
    verdict = Verdict.first_within([share * fit.distance + 1 - share for fit in fits], threshold)
    # Cubes that tell the orders apart may be too coarse to estimate from.
    finer = list(climb(ladder[: verdict.order], line, _quantile_cells(line, -np.inf, np.inf)))
    dist, criterion = _finished(ladder, finer, verdict, line)
    return Choice(
        verdict, dist, criterion, np.ones(len(points.values), bool), line.mostly_tied and not dist.discrete
    )


def _quantile_cells(line: Line, low: float, high: float) -> np.ndarray:
    inner = quantile_edges(line, min(48, max(line.total // 10, 8)))
    if len(inner) and line.mostly_tied:
        # The cell of such a value is centred on it, or the fit would not be.
        median = line.quantile(0.5)
        inner = np.union1d(inner, median + np.abs(inner - median).min() * np.array([-1, 1]))
    return np.concatenate([[low], inner[(inner > low) & (inner < high)], [high]])


def _possible(points: Points, discrete: bool) -> Line:
    whole = points.values[:, 0] == points.values[:, 0].round() if discrete else np.ones(1, bool)
    if not whole.any():
        raise ValueError("the family is discrete, but none of the data are whole numbers")
    return (points if whole.all() else points.where(whole)).line()


def _hull(ladder: list[Rung], line: Line, trimmed: float) -> tuple[float, float]:
    """The range of the first mixture that explains all but the share `trimmed` of the data."""
    edges = open_ended(quantile_edges(line, 32))
    noise = mean_split_distance(line.counts(edges))
    for fit in climb(ladder, line, edges, 1 - trimmed):
        heavy = fit.ranges[fit.weights >= min(trimmed, fit.weights.max())]
        low, high = heavy[:, 0].min(), heavy[:, 2].max()
        enough = line.between(low, high).total >= max(least_kept(line.total, trimmed), 1)
        if enough and fit.distance - trimmed <= noise / 2:
            break
    if not enough:
        # No order describes the data, so none is trusted to set more than its share aside.
        first, last = line.quantile([trimmed / 2, 1 - trimmed / 2])
        low, high = min(low, first), max(high, last)
    return (low, high) if math.isfinite(high - low) else (line.values[0], line.values[-1])


def _finished(
    ladder: list[Rung], fits: list[Fitted], verdict: Verdict, line: Line
) -> tuple[Distribution, float]:
    return finish(ladder[verdict.order - 1], verdict.order, fits[verdict.order - 1], line)
