"""The TV ℓ-estimate among histograms with a few pieces on free breakpoints."""

from typing import Any

import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.interval import Histogram
from jax_ell.estimators.densities import partitions
from jax_ell.estimators.densities.density import common_fields
from jax_ell.estimators.densities.histograms import HistogramEstimate, counted
from jax_ell.estimators.densities.observations import Observations
from jax_ell.estimators.matrices import matrix
from jax_ell.estimators.task import Data, as_task
from jax_ell.numerics.floats import just_above
from jax_ell.numerics.rounding import Rounding

MOST_PIECES = 128
_ROUNDS = 2
_NUDGE = 1e-6


class PiecewiseEstimate(HistogramEstimate):
    """The result of `histogram` with `pieces`. `criterion` is T against the strongest `challenger` found."""

    challenger: Distribution


def free_pieces(data: Observations, pieces: int) -> PiecewiseEstimate:
    """Propose breakpoints, find a challenger for each proposal, and keep the one that loses least."""
    if data.dimension > 1:
        raise ValueError(f"pieces needs one column, but x has {data.dimension}")
    if pieces > MOST_PIECES:
        raise ValueError(
            f"pieces is {pieces:,}, and the limit is {MOST_PIECES}: give bins, or leave both out"
        )
    usable = data.ordinary()
    rounding = usable.roundings[0]
    ends = partitions.outer_edges(usable, rounding)
    grid = partitions.possible_cuts(
        usable, ends, int(np.clip(usable.size / 3, 1, max(128, 3 * pieces))), rounding
    )
    below = usable.below(grid)
    # Weight left outside the pieces is misplaced too, which is how outliers come to be ignored.
    starts = [
        partitions.cheapest_cuts(partitions.misplaced_mass(grid, below), pieces, below, below[-1] - below)[-1]
    ]
    likelihoods, barred = partitions.likelihood_costs(grid, below), np.full(len(grid), np.inf)
    for first, last in {(starts[0][0], starts[0][-1]), (0, len(grid) - 1)}:
        before, after = barred.copy(), barred.copy()
        before[first] = after[last] = 0
        starts.append(partitions.cheapest_cuts(likelihoods, pieces, before, after)[-1])

    proposals = [grid[cuts] for cuts in starts]
    estimates: list[Any] = []
    rivals: list[Any] = []
    for _ in range(_ROUNDS):
        fresh = [counted(usable, [_sharpened(usable, edges, rounding)]) for edges in proposals]
        answers = [_challengers(data, each.dist, pieces) for each in fresh]
        estimates, rivals = estimates + fresh, rivals + [rival for found in answers for rival in found]
        pool = [each.dist for each in estimates] + rivals
        rows = matrix(as_task(pool, "tv", Data(data.line, data.weights, "raise"), 2**20))[: len(estimates)]
        best = rows.max(1).argmin()
        challenger = pool[rows[best].argmax()]
        # A challenger may close a piece on one value to win its vote, which no estimate should copy.
        edges = rounding.edges(challenger.edges)
        edges = edges[np.diff(edges, prepend=-np.inf) > np.diff(grid).min() / 8]
        if not np.ptp(usable.below(edges)):
            break
        proposals = [edges]
    fields = common_fields(estimates[best].dist, data, estimates[best].n)
    return PiecewiseEstimate(**fields, criterion=rows[best].max(), challenger=challenger)


def _sharpened(data: Observations, edges: np.ndarray, rounding: Rounding) -> np.ndarray:
    """Move each breakpoint to where the data's density passes midway between the heights on its sides."""
    edges, line = edges.copy(), data.distinct.line
    if len(line) < 8:
        return edges
    for _ in range(2):
        heights = np.pad(np.diff(data.below(edges)) / np.diff(edges), 1)
        for k in range(len(edges)):
            neighbours = np.concatenate([[-np.inf], edges, [np.inf]])[[k, k + 2]]
            # It stops short of its neighbours, so that no piece closes on one value.
            near = line[slice(*line.searchsorted(edges[k] + 0.75 * (neighbours - edges[k])))]
            side = np.sign(heights[k] - heights[k + 1])
            places = rounding.edges(near + side * rounding.step / 2) if rounding.step else near
            places = np.append(edges[k], just_above(places) if side > 0 else places)
            places = places[(places > neighbours[0]) & (places < neighbours[1])]
            gains = data.below(places) - (places - edges[k]) * (heights[k] + heights[k + 1]) / 2
            edges[k] = places[np.argmax(side * gains)]
    return edges


def _challengers(data: Observations, dist: Distribution, pieces: int) -> list[Histogram]:
    """Best replies by dynamic programming, at several prices for the mass that a reply adds or removes.

    Only the sign of q − p earns votes, so the levels worth trying are just above and below those of p.
    """
    own, heights = dist.steps(False, 0)  # type: ignore[attr-defined]
    marks = data.quantile(np.linspace(0, 1, min(len(data.values) + 1, max(2**12 // pieces, 256))))
    edges = np.unique(np.concatenate([own, marks, just_above(marks)]))
    widths, counts = np.diff(edges), np.diff(data.below(edges)) / data.total
    density = np.pad(heights, 1)[own.searchsorted(edges[:-1], "right")]
    levels = np.unique(np.append(np.outer(heights, [1 - _NUDGE, 1 + _NUDGE]), [0, _NUDGE / np.ptp(edges)]))
    change = (levels[:, None] - density) * widths

    replies = []
    for price in 0.25, 0.5, 0.75:
        gains = np.sign(change) * (counts - density * widths) - np.maximum(
            price * change, (price - 1) * change
        )
        cuts, rows = _best_levels(np.pad(np.cumsum(gains, 1), ((0, 0), (1, 0))), pieces)
        if (masses := levels[rows] * np.diff(edges[cuts])).any():
            lack, covered = 1 - masses.sum(), slice(cuts[0], cuts[-1])
            excess = np.sign(lack) * (np.repeat(levels[rows], np.diff(cuts)) - density[covered])
            # The mass is made up where that changes no sign, or failing that in the lightest piece that can.
            free = masses * (np.minimum.reduceat(excess, cuts[:-1] - cuts[0]) > 0)
            if free.sum() <= max(-lack, 0):
                free = np.arange(len(masses)) == np.where(masses > -lack, masses, np.inf).argmin()
            masses = np.maximum(masses + lack * free / free.sum(), 0)
            replies.append(Histogram(edges[cuts], masses / masses.sum() / np.diff(edges[cuts])))
    return replies


def _best_levels(running: np.ndarray, pieces: int) -> tuple[np.ndarray, np.ndarray]:
    """The cuts and the row of each piece that gain most, where row 0 also holds outside the pieces."""
    bests = [running[0]]
    for _ in range(pieces):
        bests.append((running + np.maximum.accumulate(bests[-1] - running, 1)).max(0))
    cuts, rows = [int((bests[-1] - running[0]).argmax())], []
    for best in reversed(bests[:-1]):
        gains = (best - running)[:, : cuts[-1] + 1] + running[:, cuts[-1], None]
        row, start = np.unravel_index(gains.argmax(), gains.shape)
        if start < cuts[-1]:
            cuts.append(int(start))
            rows.append(row)
    return np.array(cuts[::-1]), np.array(rows[::-1], int)
