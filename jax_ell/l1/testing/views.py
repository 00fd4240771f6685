"""Two samples in several dimensions, seen through many partitions at once.

One tree is blind to most directions. So the test also cuts along random rotations and by the distance to the
median, and permutes the labels of the points, which moves the counts of all the partitions together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jax_ell.l1.cells.cuts import median_edges, tree_cuts
from jax_ell.l1.cells.partitions import Boxes, Leaves, Partition
from jax_ell.l1.cells.points import Line, Points
from jax_ell.l1.cells.schemes import Need
from jax_ell.l1.testing.draws import in_batches
from jax_ell.l1.testing.result import Cells, Finding
from jax_ell.l1.testing.rules import Rule
from jax_ell.l1.testing.splits import Contrast, effective_size

MOST_ROWS = 2**25
_TREES = 8
# The most labels to permute. More points than this share them in blocks.
_BLOCKS = 2048
_AXES, _ROTATED, _RADIAL = range(3)


class _View(NamedTuple):
    """`keys` are the points' cells, and `blocks` has a row of counts for each block."""

    kind: int
    contrast: Contrast
    keys: np.ndarray
    blocks: np.ndarray


def compare_views(x: Points, y: Points, rule: Rule, random: np.random.Generator, block: int = 0) -> Finding:
    """If `block` is given, only runs of that many rows are exchangeable."""
    if x.total + y.total > MOST_ROWS:
        raise ValueError(
            f"the default test in several dimensions takes at most {MOST_ROWS:,} observations, "
            f"got {x.total + y.total:,}: pass partition='tree', which needs only cell counts"
        )
    values = np.concatenate([np.repeat(each.values, each.counts, 0) for each in (x, y)])
    # In a random order, neither the choice of pilot points nor any rounding can depend on the labels.
    order = random.permutation(len(values))
    values, second = values[order], order >= x.total
    if block:
        owners, own, count = order // block, x.total // block, len(values) // block
    else:
        owners, own, count = _blocks(second)

    views = []
    depth = Need(True, effective_size(x.total, y.total)).depth
    for kind, partition, keys in _partitions(values, depth, random):
        # Rows `count` and `count + 1` hold the points of each sample that keep their label.
        table = np.bincount(owners * 2**depth + keys, minlength=(count + 2) * 2**depth).reshape(count + 2, -1)
        first = table[:own].sum(0) + table[count]
        counts = np.stack([first, table.sum(0) - first])
        occupied = np.flatnonzero(counts.any(0))
        contrast = Contrast(partition, occupied[:, None], counts[:, occupied])
        blocks = table[: count + 1, occupied].astype(np.float32 if x.total < 2**24 else float)
        views.append(_View(kind, contrast, keys.astype(np.int16), blocks))

    labels = np.arange(count) < own
    rows = in_batches(
        lambda random, rows: random.permuted(np.tile(labels, (rows, 1)), axis=1),
        random,
        rule.count(999),
        count,
    )
    rows = np.pad(np.concatenate([labels[None], rows]), ((0, 0), (0, 1)), constant_values=True)
    totals, observed = np.zeros((3, len(rows), depth)), []
    for start in range(0, len(rows), 1024):
        batch = rows[start : start + 1024].astype(views[0].blocks.dtype)
        for view in views:
            gaps = view.contrast.gaps((batch @ view.blocks).astype(float))
            totals[view.kind, start : start + 1024] += gaps
            observed.append(gaps[0])
    totals /= np.bincount([view.kind for view in views])[:, None, None]
    decision = rule.by_ranks(views[0].contrast.distances(np.concatenate(totals, 1)))

    # Of the trees that were averaged, the result shows the one that differs most, with its own distance.
    kind, steps = divmod(decision.column, depth)
    gap, chosen = max((observed[k][steps], k) for k, view in enumerate(views) if view.kind == kind)
    distance = views[chosen].contrast.distances(gap)
    decision = decision._replace(
        statistic=distance, threshold=decision.threshold + distance - decision.statistic
    )
    return Finding(decision, _described(views[chosen], steps, values), (x.total, y.total))


def _blocks(second: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Each point's block, how many blocks the first sample has, and how many there are.

    Equal blocks within each sample are exchangeable, so permuting them is still exact. Most of a far larger
    sample can keep its labels, and serve as a reference.
    """
    sizes = np.bincount(second)
    size = -(-min(len(second), 9 * sizes.min()) // _BLOCKS)
    counts = np.minimum(sizes // size, _BLOCKS - min(sizes.min() // size, _BLOCKS // 2))
    owners = np.empty(len(second), np.int64)
    for side in 0, 1:
        within = np.arange(sizes[side]) // size
        owners[second == side] = np.where(
            within < counts[side], within + side * counts[0], counts.sum() + side
        )
    return owners, counts[0], counts.sum()


def _partitions(
    values: np.ndarray, depth: int, random: np.random.Generator
) -> Iterator[tuple[int, Partition, np.ndarray]]:
    """Each partition's kind, itself, and the points' cells. The first rows place them."""
    pilot = min(len(values), 32 * 2**depth)
    ones, dimension = np.ones(pilot, np.int64), values.shape[1]

    def tree(coordinates: np.ndarray, first_axis: int) -> tuple[Partition, np.ndarray]:
        axes = (first_axis + np.arange(depth)) % coordinates.shape[1]
        leaves = Leaves(
            depth, axes, tree_cuts(Points(coordinates[:pilot], ones, ones), axes), coordinates.shape[1]
        )
        return leaves, leaves.locate(coordinates)[:, 0]

    columns = np.asfortranarray(values)
    for first_axis in np.unique(np.arange(_TREES) * dimension // _TREES):
        yield _AXES, *tree(columns, first_axis)

    centre, spread = Points(values[:pilot], ones, ones).standard_units()
    with np.errstate(over="ignore"):
        standard = np.clip((columns - centre) / spread, -1e100, 1e100)
    for _ in range(_TREES):
        directions = np.linalg.qr(random.normal(size=(dimension, min(dimension, depth))))[0]
        yield _ROTATED, *tree((directions.T @ standard.T).T, 0)

    radii = np.linalg.norm(standard, axis=1)[:, None]
    shells = Boxes(depth, (median_edges(Line.of(radii[:pilot, 0], ones), depth),), "distance to the median")
    yield _RADIAL, shells, shells.locate(radii)[:, 0]


def _described(view: _View, steps: int, values: np.ndarray) -> Cells:
    cells = view.contrast.cells(steps)
    if view.kind == _RADIAL:
        name = "distance to the median, in interquartile ranges"
        return cells._replace(low=np.maximum(cells.low, 0.0), axes=(name,))
    if view.kind == _AXES:
        return cells
    # An oblique cell is described by the box around its points.
    order = np.argsort(view.keys, kind="stable")
    starts = np.searchsorted(view.keys[order] >> steps, view.contrast.levels[steps].keys[:, 0])
    low, high = (extreme.reduceat(values[order], starts) for extreme in (np.minimum, np.maximum))
    return cells._replace(partition="rotated tree", low=low, high=high)
