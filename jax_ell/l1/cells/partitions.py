"""Partitions that are already placed. A cell's key is a row of numbers, and halving it gives its parent's."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import numpy as np

from jax_ell.numerics.boundary import Array, array_module, as_floats

Bounds = tuple[np.ndarray, np.ndarray]


def open_ended(edges: np.ndarray) -> np.ndarray:
    """Inner edges, with those of the two unbounded cells."""
    return np.concatenate([[-np.inf], edges, [np.inf]])


def last_before(edges: Array, discrete: bool) -> Array:
    """Where a CDF gives the probability of being less than each edge."""
    return array_module(edges).ceil(edges) - 1 if discrete else edges


class Partition(eqx.Module):
    """Cells that cover the whole space, at `levels` nested resolutions. Each cell holds its lower faces."""

    levels: int = eqx.field(static=True)
    name: ClassVar[str]

    @property
    def dimension(self) -> int | None:
        """None if any will do."""
        return None

    def locate(self, values: np.ndarray) -> np.ndarray:
        """The key of each row's cell, at the finest resolution."""
        raise NotImplementedError

    def bounds(self, keys: np.ndarray, steps: int) -> Bounds:
        """The corners of the cells with these keys, `steps` resolutions above the finest."""
        raise NotImplementedError

    def same_as(self, other: "Partition") -> bool:
        return bool(eqx.tree_equal(self, other))

    def __repr__(self) -> str:
        return f"Partition({self.name}, levels={self.levels})"


class Boxes(Partition):
    """The product of intervals. `edges` are each axis's inner edges."""

    edges: tuple[np.ndarray, ...]
    kind: str = eqx.field(static=True)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.kind

    @property
    def dimension(self) -> int:
        return len(self.edges)

    def locate(self, values: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.searchsorted(e, x, "right") for e, x in zip(self.edges, values.T, strict=True)], 1
        )

    def bounds(self, keys: np.ndarray, steps: int) -> Bounds:
        ends = [open_ended(edges) for edges in self.edges]
        low, high = (
            np.stack([e[(k + side) << steps] for e, k in zip(ends, keys.T, strict=True)], 1)
            for side in (0, 1)
        )
        return low, high


class Cubes(Partition):
    """Equal boxes. Those that are `reach` boxes from the origin run on to infinity."""

    origin: np.ndarray
    width: np.ndarray
    reach: float = np.inf
    name: ClassVar[str] = "cubic"

    @property
    def dimension(self) -> int | None:
        return max(self.origin.size, self.width.size) if self.origin.ndim or self.width.ndim else None

    def locate(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip(np.floor((values - self.origin) / self.width), -self.reach, self.reach - 1)

    def bounds(self, keys: np.ndarray, steps: int) -> Bounds:
        low, high = keys * 2.0**steps, (keys + 1) * 2.0**steps
        return (
            np.where(low > -self.reach, self.origin + self.width * low, -np.inf),
            np.where(high < self.reach, self.origin + self.width * high, np.inf),
        )


class Leaves(Partition):
    """The leaves of a tree that cuts one of `axes` at each level. `cuts` lists its nodes level by level."""

    axes: np.ndarray
    cuts: np.ndarray
    columns: int = eqx.field(static=True)
    name: ClassVar[str] = "tree"

    @property
    def dimension(self) -> int:
        return self.columns

    def locate(self, values: np.ndarray) -> np.ndarray:
        node = np.zeros(len(values), np.int32)
        for level, axis in enumerate(self.axes):
            node += node + (values[:, axis] >= self.cuts[2**level - 1 :].take(node))
        return node[:, None]

    def bounds(self, keys: np.ndarray, steps: int) -> Bounds:
        low, high = (np.full((len(keys), self.columns), end) for end in (-np.inf, np.inf))
        depth = len(self.axes) - steps
        for level, axis in enumerate(self.axes[:depth]):
            child = keys[:, 0] >> (depth - level - 1)
            cut = self.cuts[2**level - 1 + (child >> 1)]
            low[:, axis] = np.where(child & 1, cut, low[:, axis])
            high[:, axis] = np.where(child & 1, high[:, axis], np.minimum(cut, high[:, axis]))
        return low, high


class Labels(Partition):
    """The cells on which a user's function is constant."""

    function: Callable[[np.ndarray], Any] = eqx.field(static=True)
    name: ClassVar[str] = "labels"

    def locate(self, values: np.ndarray) -> np.ndarray:
        labels = as_floats(
            self.function(values[:, 0] if values.shape[1] == 1 else values), "a partition's labels"
        )
        if labels.shape != (len(values),) or not np.isfinite(labels).all():
            raise ValueError(
                f"a partition's function must give one finite number for each of the {len(values)} "
                f"observations, got {'NaN or infinity' if labels.shape == (len(values),) else labels.shape}"
            )
        return labels[:, None]

    def bounds(self, keys: np.ndarray, steps: int) -> Bounds:
        return keys, keys
