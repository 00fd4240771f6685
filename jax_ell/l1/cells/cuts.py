"""Cuts at chosen ranks. Each lies midway between two distinct values, so equal values share a cell."""

import numpy as np

from jax_ell.l1.cells.points import Line, Points


def quantile_edges(line: Line, cells: int) -> np.ndarray:
    """The inner edges of at most `cells` cells with nearly equal counts."""
    if len(line.values) == 1:
        return np.zeros(0)
    cuts = _nearest(line.below, line.total * np.arange(1, cells) / cells, 1, len(line.values) - 1)
    return _midway(line.values, np.unique(cuts))


def median_edges(line: Line, depth: int) -> np.ndarray:
    """The 2^depth − 1 edges from halving each cell `depth` times. A cell of one value repeats its end."""
    ends = np.array([0, len(line.values)])
    for _ in range(depth):
        ends = np.insert(ends, np.arange(1, len(ends)), _halves(line.below, ends))
    return _midway(line.values, ends[1:-1])


def tree_cuts(points: Points, axes: np.ndarray) -> np.ndarray:
    """Level by level, the median of each node along that level's axis: ∞ where it has only one value."""
    node, cuts = np.zeros(len(points.values), np.int64), []
    for level, axis in enumerate(axes):
        x = points.values[:, axis]
        order = np.lexsort((x, node))
        values, nodes = x[order], node[order]
        fresh = np.concatenate([[True], (values[1:] != values[:-1]) | (nodes[1:] != nodes[:-1]), [True]])
        ends = np.searchsorted(nodes[fresh[:-1]], np.arange(2**level + 1))
        halves = _halves(np.append(0, np.cumsum(points.counts[order]))[fresh], ends)
        cuts.append(np.where(halves < ends[1:], _midway(values[fresh[:-1]], halves), np.inf))
        node = 2 * node + (x >= cuts[-1][node])
    return np.concatenate(cuts)


def _halves(below: np.ndarray, ends: np.ndarray) -> np.ndarray:
    start, stop = ends[:-1], ends[1:]
    cuts = _nearest(below, (below[start] + below[stop]) / 2, start + 1, stop - 1)
    return np.where(stop - start > 1, cuts, stop)


def _nearest(
    below: np.ndarray, ranks: np.ndarray, first: np.ndarray | int, last: np.ndarray | int
) -> np.ndarray:
    above = np.clip(np.searchsorted(below, np.ceil(ranks).astype(np.int64)), 1, len(below) - 1)
    return np.clip(above - (ranks - below[above - 1] < below[above] - ranks), first, last)


def _midway(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    under, over = values[cuts - 1], values[np.minimum(cuts, len(values) - 1)]
    middle = under / 2 + over / 2
    return np.where(cuts == len(values), np.inf, np.where(middle > under, middle, over))
