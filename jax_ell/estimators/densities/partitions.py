"""Placing the edges of bins on the line."""

import numpy as np

from jax_ell.estimators.densities.observations import Observations
from jax_ell.numerics.floats import just_above
from jax_ell.numerics.rounding import Rounding

# How many gaps give the local spacing of the values.
_NEAR = 8


def ladder(most: float) -> list[int]:
    """Whole numbers from 1 to about `most`, growing by about √2."""
    ratio = 2**0.5
    return sorted({round(ratio**k) for k in range(int(np.log(max(most, 1)) / np.log(ratio)) + 1)})


def outer_edges(axis: Observations, rounding: Rounding) -> np.ndarray:
    """The extremes, each moved out by the spacing of the values next to it."""
    values = axis.distinct.line
    near = min(len(values) - 1, _NEAR)
    gaps = np.array([values[near] - values[0], values[-1] - values[-1 - near]]) / max(near, 1)
    gaps = np.minimum(gaps, axis.units[1]) if near else np.repeat(axis.units[1] / 2, 2)
    gaps = rounding.step / 2 if rounding.step else gaps
    low, high = values[[0, -1]] + np.array([-1, 1]) * gaps
    return np.array([low, max(high, just_above(values[-1]))])


def regular_edges(ends: np.ndarray, core: np.ndarray, count: int, rounding: Rounding) -> np.ndarray:
    """About `count` equal bins over the `core`, and then bins that double in width out to the `ends`."""
    low, high = core
    width = rounding.widths((high - low) / count)
    low = rounding.edges(np.asarray(low))
    inner = low + width * np.arange(max(round((high - low) / width), 1) + 1)
    steps = width * np.cumsum(2.0 ** np.arange(64))
    edges = np.concatenate([inner[0] - steps, inner, inner[-1] + steps])
    margin = min(width / 4, (ends[1] - ends[0]) / 4)
    return np.union1d(edges[(edges > ends[0] + margin) & (edges < ends[1] - margin)], ends)


def possible_cuts(axis: Observations, ends: np.ndarray, count: int, rounding: Rounding) -> np.ndarray:
    """Edges for about `count` bins of like weight, lighter towards the ends, and beside any wide gaps."""
    even, values = np.arange(1, count) / count, axis.distinct.line
    ranks = values.searchsorted(axis.quantile((even + np.sin(np.pi * even / 2) ** 2) / 2))
    ranks, gaps = np.unique(ranks[ranks < len(values) - 1]), np.diff(values)
    # The spacing of the values before each gap, and after it.
    spacings = np.full((2, len(gaps)), np.inf)
    local = (values[_NEAR:] - values[:-_NEAR]) / _NEAR
    spacings[0, _NEAR:], spacings[1, :-_NEAR] = local[:-1], local[1:]
    side, wide = np.nonzero(gaps > 2.5 * np.log(len(values) + 8) * spacings)
    widest = np.argsort(spacings[side, wide] / gaps[wide])[:16]
    side, wide = side[widest], wide[widest]
    ranks = ranks[(abs(ranks[:, None] - wide) > 3).all(1)]
    edges = np.append(
        values[ranks] + gaps[ranks] / 2, values[wide + side] + (1 - 2 * side) * spacings[side, wide]
    )
    edges = rounding.edges(edges)
    return np.union1d(edges[(edges > ends[0]) & (edges < ends[1])], ends)


def cheapest_cuts(costs: np.ndarray, most: int, before: np.ndarray, after: np.ndarray) -> list[np.ndarray]:
    """For each number of pieces up to `most`, the positions that cut at most that many at the least cost.

    A piece from s to t costs `costs[s, t]`. Starting at s costs `before[s]`, and ending at t `after[t]`.
    """
    costs = np.where(np.tri(len(costs), dtype=bool), np.inf, costs).T.copy()
    best, choices, least = before, [], np.inf
    found: list[np.ndarray] = []
    for _ in range(most):
        totals = costs + best
        choices.append(totals.argmin(1))
        best = totals[np.arange(len(totals)), choices[-1]]
        if (best + after).min() >= least:
            found.append(found[-1])
            continue
        cuts, least = [(best + after).argmin()], (best + after).min()
        for choice in reversed(choices):
            cuts.append(choice[cuts[-1]])
        found.append(np.array(cuts[::-1]))
    return found


def whole_span(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The costs `before` and `after` that make the pieces cover every position."""
    before = np.where(np.arange(size) == 0, 0, np.inf)
    return before, before[::-1]


def likelihood_costs(edges: np.ndarray, below: np.ndarray) -> np.ndarray:
    counts, widths = (np.maximum(part - part[:, None], 1e-300) for part in (below, edges))
    return counts * (np.log(widths / np.ptp(edges)) - np.log(counts))


def misplaced_mass(edges: np.ndarray, below: np.ndarray) -> np.ndarray:
    """For each piece, the most weight that an interval in it has above or below its even share."""
    costs = np.zeros((len(edges), len(edges)))
    for start in range(len(edges) - 1):
        counts, widths = below[start + 1 :] - below[start], edges[start + 1 :] - edges[start]
        costs[start, start + 1 :] = np.ptp(np.tril(counts - np.outer(counts / widths, widths)), axis=1)
    return costs
