"""The TV ℓ-estimate among non-increasing densities on a half-line.

With its start given, that is Grenander's estimate: within each of its pieces the data lean to the right,
and a non-increasing challenger can only lean to the left.
"""

from typing import Any

import numpy as np

from jax_ell.distributions.interval import Histogram
from jax_ell.distributions.parameters import whole_option
from jax_ell.estimators.densities import partitions
from jax_ell.estimators.densities.density import Density, common_fields
from jax_ell.estimators.densities.observations import Observations, as_observations, per_axis
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import just_above

# The search for a start tries this many at a time, on this many quantiles of the data.
_TRIALS = 16
_QUANTILES = 2048


class MonotoneEstimate(Density):
    """The result of `monotone_density`. `criterion` is the exact supremum of T over its model."""

    criterion: Array
    start: Array

    @property
    def method(self) -> str:
        count = len(self.dist.heights)  # type: ignore[attr-defined]
        return f"non-increasing, {count} piece{'s' * (count > 1)}"

    def settings(self) -> dict[str, Any]:
        return {"start": self.start, "criterion": self.criterion}


def monotone_density(
    x: Any,
    *,
    start: float | None = None,
    pieces: int | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
) -> MonotoneEstimate:
    """A density that is 0 up to its start, and does not increase after it.

    Args:
        start: if it is known. Observations at or below it are left out. Otherwise it is the start whose
            estimate has the least criterion, which stray points on the left do not move.
        pieces: merge the estimate's pieces into at most this many.

    >>> ell.monotone_density([1, 2, 4, 8], start=0).dist
    Histogram(edges=[0, 2, 4, 8], heights=[0.25, 0.125, 0.0625])
    """
    data = as_observations(x, weights, nan_policy, "monotone_density")
    if data.dimension > 1:
        raise ValueError(f"monotone_density needs one column, but x has {data.dimension}")
    start = None if start is None else per_axis(start, "start", 1)[0]
    return monotone(data, start, None if pieces is None else whole_option("pieces", pieces))


def monotone(data: Observations, start: float | None = None, pieces: int | None = None) -> MonotoneEstimate:
    if start is not None and data.line[-1] <= start:
        raise ValueError(f"no observation is above start={start:g}: the largest is {data.line[-1]:g}")
    usable = (data if start is None else data.between([just_above(start)], [np.inf])).ordinary().distinct
    first = _best_start(usable) if start is None else start
    knots, below = _grenander(usable, first)
    if pieces is not None and pieces < len(knots) - 1:
        cuts = partitions.cheapest_cuts(
            partitions.misplaced_mass(knots, below), pieces, *partitions.whole_span(len(knots))
        )[-1]
        knots, below = knots[cuts], below[cuts]
    dist = _as_histogram(knots, below)
    criterion = _criterion(data.distinct, *dist.steps(False, 0), start is None)
    return MonotoneEstimate(
        **common_fields(dist, data, below[-1]), criterion=criterion, start=np.float64(first)
    )


def _grenander(data: Observations, start: float) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the least concave majorant of the weight above `start`."""
    from scipy.optimize import isotonic_regression

    data = data.between([just_above(start)], [np.inf])
    points, masses = np.append(start, data.line), data.masses
    # The reciprocal of the density cannot overflow, however close two values are.
    corners = isotonic_regression(np.diff(points) / masses, weights=masses).blocks
    return points[corners], np.append(0, np.cumsum(masses))[corners]


def _as_histogram(knots: np.ndarray, below: np.ndarray) -> Histogram:
    # An observation at a knot belongs to the piece on its left, and a histogram's bins are open there.
    edges = np.concatenate([knots[:1], just_above(knots[1:-1]), knots[-1:]])
    kept = np.append(np.diff(edges) > 0, True)
    heights = np.diff(below[kept]) / below[-1] / np.diff(edges[kept])
    return Histogram(edges[kept], np.minimum.accumulate(heights))


def _best_start(data: Observations) -> float:
    """Zoom in on the first observation to keep. Half the weight before it is a floor on the criterion."""
    line, size = data.line, len(data.line)

    def start_before(k: int) -> float:
        near = min(size - 1 - k, 8)
        gap = min((line[k + near] - line[k]) / near if near else np.inf, data.units[1, 0])
        return min(max(line[k] - gap, line[k - 1] if k else -np.inf), -just_above(-line[k]))

    low, high = 0, size - 1
    while True:
        trials = np.unique(np.linspace(low, high, _TRIALS).round().astype(int))
        ranks = np.linspace([0, max(low - 8, 0)], [size - 1, min(high + 8, size - 1)], _QUANTILES)
        points = line[
            np.unique(np.concatenate([ranks.round().astype(int).ravel(), trials, (trials - 1).clip(0)]))
        ]
        some = Observations(points[:, None], np.diff(data.below(points, "right"), prepend=0), data.names)
        values = np.full(len(trials), np.inf)
        for place, k in enumerate(trials):
            if data.below(line[k]) / 2 < values.min():
                knots, below = _grenander(some, start_before(k))
                edges = np.append(knots[0], just_above(knots[1:]))
                values[place] = _criterion(some, edges, np.diff(below) / below[-1] / np.diff(edges), True)
        best = int(values.argmin())
        if high - low < _TRIALS:
            return start_before(trials[best])
        low, high = trials[max(best - 1, 0)], trials[min(best + 1, len(trials) - 1)]


def _criterion(data: Observations, edges: np.ndarray, heights: np.ndarray, free_start: bool) -> np.float64:
    """The supremum of T = ½[D(q > p) − D(q < p)] − n·TV/2, where D is the observed less the expected weight.

    At no cost in TV, a challenger can exceed p on the first part of each piece, fall short on the rest, and
    exceed it beyond the last. Moving the start does have a cost.
    """
    total, line = data.total, data.line
    shares = np.append(0, np.cumsum(heights * np.diff(edges)))
    inside = line[slice(*line.searchsorted(edges[[0, -1]]))]
    points = np.insert(inside, inside.searchsorted(edges[:-1]), edges[:-1])
    firsts = inside.searchsorted(edges[:-1]) + np.arange(len(heights))
    piece = np.repeat(np.arange(len(heights)), np.diff(firsts, append=len(points)))
    before, expected = data.below(points), total * (shares[piece] + heights[piece] * (points - edges[piece]))
    at_edges = data.below(edges) - total * shares
    through = np.maximum(data.below(points, "right") - expected, at_edges[1:][piece])
    # The greatest D from each point to the end of its piece. The offsets restart the maximum in each.
    peaks = np.maximum.accumulate((through - 4 * total * piece)[::-1])[::-1] + 4 * total * piece
    gains = peaks[firsts] - (at_edges[:-1] + at_edges[1:]) / 2
    onwards = np.cumsum(np.append(gains, (total - data.below(edges[-1])) / 2)[::-1])[::-1]
    best = onwards[0]
    if free_start:
        later = peaks - (before - expected + at_edges[1:][piece]) / 2 + onwards[1:][piece]
        best = max(best, (later - (before - before[0]) / 2).max())
        left = line[: line.searchsorted(edges[0])]
        caught, reach = before[0] - data.below(left), edges[0] - left
        # An earlier start at a level that lies under the first k pieces, and gives them up.
        floors = np.append(heights, 0)
        for k in range(len(floors) if len(left) else 0):
            span, ceiling = edges[k] - edges[0], floors[max(k - 1, 0)]
            if total * (shares[k] - ceiling * span) > before[0]:
                break
            level = np.clip(shares[k] / (reach + span), floors[k], ceiling)
            cost = total * np.maximum(level * reach, shares[k] - level * span)
            best = max(best, (caught - cost - at_edges[k] + at_edges[0]).max() / 2 + onwards[k])
    return np.float64(best if best > 1e-9 * total else 0)
