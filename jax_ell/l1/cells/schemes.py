"""Ways of placing a partition on data, and the forms in which a user may name one."""

import dataclasses
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from jax_ell.distributions.parameters import whole_option
from jax_ell.l1.cells.cuts import median_edges, quantile_edges, tree_cuts
from jax_ell.l1.cells.partitions import Boxes, Cubes, Labels, Leaves, Partition
from jax_ell.l1.cells.points import Points
from jax_ell.numerics.boundary import Array, as_floats

MOST_CELLS = 2**20


class Need(NamedTuple):
    """What a test wants of its cells: nested resolutions or one, for `size` = 1/(1/n₁ + 1/n₂)."""

    nested: bool
    size: float

    @property
    def depth(self) -> int:
        """How often to halve. Finer cells than n^0.4 gain little power against a smooth difference."""
        return int(np.clip(math.log2(min(self.size, max(128, 7 * self.size**0.4))), 1, 12))

    @property
    def cells(self) -> int:
        """At one resolution: √n for two samples of size n."""
        return int(np.clip(round((2 * self.size) ** 0.5), 2, MOST_CELLS))


class Scheme:
    def place(self, points: Points, need: Need) -> Partition:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Quantiles(Scheme):
    """Cut each axis at its quantiles, into `cells` intervals. By default the test chooses how many."""

    cells: int | None = None

    def __post_init__(self) -> None:
        _check_cells(self.cells)

    def place(self, points: Points, need: Need) -> Partition:
        lines = [points.line(axis) for axis in range(points.dimension)]
        if self.cells is None and need.nested:
            depth = max(need.depth // len(lines), 1)
            return Boxes(depth, tuple(median_edges(line, depth) for line in lines), "quantile")
        cells = self.cells or max(round(need.cells ** (1 / len(lines))), 2)
        return Boxes(1, tuple(quantile_edges(line, cells) for line in lines), "quantile")


@dataclasses.dataclass(frozen=True)
class Tree(Scheme):
    """Halve every cell at its median, taking the axes in turn. `cells` is a power of two."""

    cells: int | None = None

    def __post_init__(self) -> None:
        _check_cells(self.cells)
        if self.cells is not None and self.cells & (self.cells - 1):
            raise ValueError(f"a tree's cells must be a power of two, got {self.cells}")

    def place(self, points: Points, need: Need) -> Partition:
        nested = self.cells is None and need.nested
        depth = need.depth if nested else round(math.log2(self.cells or need.cells))
        if points.dimension == 1:
            return Boxes(depth if nested else 1, (median_edges(points.line(), depth),), "quantile")
        axes = np.arange(depth) % points.dimension
        return Leaves(depth if nested else 1, axes, tree_cuts(points, axes), points.dimension)


@dataclasses.dataclass(frozen=True, eq=False)
class Cubic(Scheme):
    """Equal boxes of side `width`, with a corner at `origin`. Either may have one entry for each axis.

    Without a width, the boxes follow each axis's median and interquartile range.
    """

    width: Any = None
    origin: Any = 0.0

    def __post_init__(self) -> None:
        width, origin = self._arrays()
        if width.ndim > 1 or not np.all((width > 0) & (width < np.inf)):
            raise ValueError(f"width must be positive and finite, got {self.width}")
        if origin.ndim > 1 or not np.isfinite(origin).all():
            raise ValueError(f"origin must be finite, got {self.origin}")

    def place(self, points: Points, need: Need) -> Cubes:
        return self.around(*points.standard_units(), need)

    def around(self, centre: Array, spread: Array, need: Need) -> Cubes:
        if self.width is not None:
            return self.fixed()
        if not need.nested:
            return Cubes(1, centre, 2 * spread * (4 * need.size) ** (-1 / (2 + len(centre))))
        # The coarsest boxes are twice as wide as the interquartile range.
        depth = max(need.depth // len(centre), 1)
        return Cubes(depth, centre, spread * 2.0 ** (2 - depth), 2.0 ** (depth + 1))

    def fixed(self) -> Cubes:
        width, origin = self._arrays()
        return Cubes(1, origin, width)

    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return as_floats(1.0 if self.width is None else self.width, "width"), as_floats(self.origin, "origin")


_NAMED = {"cubic": Cubic, "quantile": Quantiles, "tree": Tree}


def as_scheme(partition: Any) -> Scheme | Partition:
    """A partition as a user gives it. One that needs no data comes back placed."""
    if isinstance(partition, Cubic) and partition.width is not None:
        return partition.fixed()
    if isinstance(partition, Scheme | Partition):
        return partition
    if partition is None:
        return Tree()
    if isinstance(partition, type) and issubclass(partition, Scheme):
        return partition()
    if isinstance(partition, str):
        if partition not in _NAMED:
            raise ValueError(
                f"unknown partition {partition!r}: use one of {', '.join(_NAMED)}, or give edges"
            )
        return _NAMED[partition]()
    if isinstance(partition, numbers.Number):
        return Quantiles(whole_option("partition", partition, 2))
    if callable(partition):
        return Labels(1, partition)
    if not np.iterable(partition) or not len(entries := list(partition)):
        raise ValueError(
            f"partition must be a name, a number of cells, edges or a function, got {partition!r}"
        )
    return Boxes(1, tuple(map(_as_edges, entries if np.ndim(entries[0]) else [entries])), "given edges")


def check_dimension(partition: Partition, dimension: int) -> None:
    if partition.dimension not in (None, dimension):
        raise ValueError(
            f"the partition has dimension {partition.dimension} but the data have {dimension}: "
            "give a list with the edges of each axis"
        )


def _as_edges(edges: Any) -> np.ndarray:
    edges = as_floats(edges, "a partition's edges")
    if edges.ndim != 1 or np.isnan(edges).any() or not np.all(edges[1:] > edges[:-1]):
        raise ValueError(f"a partition's edges must be strictly increasing, got {edges}")
    return edges[np.isfinite(edges)]


def _check_cells(cells: Any) -> None:
    if cells is not None and whole_option("cells", cells, 2) > MOST_CELLS:
        raise ValueError(f"cells is {cells:,}; the limit is {MOST_CELLS:,}")
