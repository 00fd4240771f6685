"""Concrete observations, with the robust summaries from which partitions are placed."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jax_ell.numerics.boundary import Array, as_floats, is_concrete
from jax_ell.numerics.rounding import Rounding
from jax_ell.numerics.rows import as_rows, axis_names
from jax_ell.numerics.sample import as_weights, check_values, one_observation

# In interquartile ranges. No useful partition spans both the bulk and a value this far from it.
_ENORMOUS = 1e6
_SUMMARISED = 2**16
BLOCK = 2**15


@dataclasses.dataclass(frozen=True, eq=False)
class Observations:
    """A row for each, in order if there is one column. Without `weights`, each counts once."""

    values: np.ndarray
    weights: np.ndarray | None
    names: tuple[str, ...]

    @property
    def dimension(self) -> int:
        return self.values.shape[1]

    @property
    def line(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def masses(self) -> np.ndarray:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @functools.cached_property
    def total(self) -> np.float64:
        return np.float64(len(self.values) if self.weights is None else self.weights.sum())

    @property
    def size(self) -> float:
        """How many observations they count as."""
        return float(self.total / (1 if self.weights is None else one_observation(self.weights)))

    def where(self, index: Any) -> "Observations":
        return Observations(
            self.values[index], None if self.weights is None else self.weights[index], self.names
        )

    def between(self, low: Array, high: Array) -> "Observations":
        if self.dimension == 1:
            return self.where(slice(self.line.searchsorted(low[0]), self.line.searchsorted(high[0], "right")))
        if (self.extremes[0] >= low).all() and (self.extremes[1] <= high).all():
            return self
        return self.where(((self.values >= low) & (self.values <= high)).all(1))

    def below(self, points: Array, side: Any = "left") -> np.ndarray:
        """On the line: the weight below each point, or with `side="right"` at or below it."""
        ranks = self.line.searchsorted(points, side)
        return ranks.astype(float) if self.weights is None else self._running[ranks]

    def quantile(self, levels: Array) -> np.ndarray:
        targets = np.multiply(levels, self.total)
        ranks = (
            np.ceil(targets).astype(np.intp) if self.weights is None else self._running.searchsorted(targets)
        )
        return self.line[np.clip(ranks - 1, 0, len(self.values) - 1)]

    @functools.cached_property
    def distinct(self) -> "Observations":
        """With equal rows merged."""
        values, masses = self.values, self.masses
        if self.dimension > 1:
            order = np.lexsort(values.T)
            values, masses = values[order], masses[order]
        starts = np.flatnonzero(np.append(True, (values[1:] != values[:-1]).any(1)))
        if len(starts) == len(values):
            return Observations(values, None if self.weights is None else masses, self.names)
        return Observations(values[starts], np.add.reduceat(masses, starts), self.names)

    @functools.cached_property
    def axes(self) -> list["Observations"]:
        """Each coordinate on its own: of some of the rows, if they are many."""
        if self.dimension == 1:
            return [self]
        size = len(self.values)
        some = (
            self.where(np.random.default_rng(0).integers(size, size=_SUMMARISED))
            if size > 4 * _SUMMARISED
            else self
        )
        return [
            _ordered(column, some.weights, (name,))
            for column, name in zip(some.values.T, self.names, strict=True)
        ]

    @functools.cached_property
    def extremes(self) -> np.ndarray:
        if self.dimension == 1:
            return self.values[[0, -1]]
        return np.stack([self._block_extremes[:, 0].min(0), self._block_extremes[:, 1].max(0)])

    def blocks(self) -> Iterator[np.ndarray]:
        """The columns of a few rows at a time, which stay in the cache."""
        return (self.values[start : start + BLOCK].T.copy() for start in range(0, len(self.values), BLOCK))

    @functools.cached_property
    def units(self) -> np.ndarray:
        """Each coordinate's median, and its interquartile range or else a distance to another value."""
        if self.dimension > 1:
            return np.hstack([axis.units for axis in self.axes])
        lower, median, upper = self.quantile([0.25, 0.5, 0.75])
        if not (spread := upper - lower):
            distances, size = np.abs(self.line - median), max(abs(median), 1)
            usable = distances[(distances > 0) & (distances < _ENORMOUS * size)]
            spread = usable.min() if len(usable) else max(size * 2.0**-20, 1)
        return np.array([[median], [spread]])

    @functools.cached_property
    def roundings(self) -> list[Rounding]:
        if self.dimension > 1:
            return [axis.roundings[0] for axis in self.axes]
        values = self.distinct.line
        origin, spread = self.units[:, 0]
        return [Rounding.of(values, origin, spread, 2) if 1 < len(values) < self.size else Rounding()]

    def ordinary(self) -> "Observations":
        """Without enormous values."""
        centre, spread = self.units
        return self.between(centre - _ENORMOUS * spread, centre + _ENORMOUS * spread)

    def span(self, reach: float) -> np.ndarray:
        """The extremes of what lies within `reach` times the range of the central nine tenths from it."""
        fences = []
        for axis in self.ordinary().axes:
            share = min(max(0.05, 1.5 / axis.size), 0.25)
            low, high = axis.quantile([share, 1 - share * (1 - 1e-9) + (axis.size < 20) / axis.size / 2])
            margin = reach * max(high - low, axis.units[1, 0])
            fences.append([low - margin, high + margin])
        low, high = self._extremes_within(*np.transpose(fences))
        return np.stack([low, high]) + (low == high) * np.array([[-0.5], [0.5]]) * self.units[1]

    def _extremes_within(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if self.dimension == 1:
            return self.between(low, high).extremes
        ends = self._block_extremes.copy()
        for block, axis in np.argwhere((ends[:, 0] < low) | (ends[:, 1] > high)):
            column = self.values[block * BLOCK :][:BLOCK, axis]
            column = column[(column >= low[axis]) & (column <= high[axis])]
            ends[block, :, axis] = column.min(initial=np.inf), column.max(initial=-np.inf)
        return np.stack([ends[:, 0].min(0), ends[:, 1].max(0)])

    @functools.cached_property
    def _block_extremes(self) -> np.ndarray:
        return np.array([[columns.min(1), columns.max(1)] for columns in self.blocks()])

    @functools.cached_property
    def _running(self) -> np.ndarray:
        return np.append(0.0, np.cumsum(self.masses))


def as_observations(x: Any, weights: Any, nan_policy: str, caller: str) -> Observations:
    if not is_concrete(x, weights):
        raise ValueError(
            f"the size of what {caller} returns depends on the data, so it cannot run under jit, vmap or grad"
        )
    # A large array is read in place.
    usual = type(x) is np.ndarray and x.dtype == np.float64 and x.size and x.ndim in (1, 2)
    values = x.reshape(len(x), -1) if usual else as_rows(x, "x")
    weights, names = as_weights(weights, len(values), "x"), axis_names(x, values.shape[1])
    on_line = values.shape[1] == 1
    data = _ordered(values[:, 0], weights, names) if on_line else Observations(values, weights, names)
    sound = np.isfinite(data.extremes).all()
    check_values(np.zeros(0) if sound else values[:, 0] if on_line else values, weights, nan_policy, "x")
    if not sound or (weights is not None and not weights.all()):
        data = data.where(~np.isnan(data.values).any(1) & (data.masses > 0))
    if not len(data.values):
        raise ValueError("x is empty once NaN and observations of zero weight are left out")
    return data


def per_axis(value: Any, name: str, dimension: int, positive: bool = False) -> np.ndarray:
    values = as_floats(value, name)
    if values.shape not in ((), (dimension,)) or not np.all(
        np.isfinite(values) & ((values > 0) | (not positive))
    ):
        rule = "a positive number" if positive else "a finite number"
        raise ValueError(f"{name} must be {rule}{', or one for each axis' * (dimension > 1)}, got {value!r}")
    return np.full(dimension, values)


def _ordered(line: np.ndarray, weights: np.ndarray | None, names: tuple[str, ...]) -> Observations:
    if weights is None:
        return Observations(np.sort(line)[:, None], None, names)
    return Observations(line[:, None], weights, names).where(np.argsort(line))
