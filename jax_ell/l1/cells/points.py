"""Observations in any dimension, with whole multiplicities."""

from typing import Any, NamedTuple

import numpy as np

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.sample import as_weights, check_values
from jax_ell.numerics.status import BadValues, Status

# Beyond this, float64 no longer counts exactly.
MOST_OBSERVATIONS = 2**53


class Points(NamedTuple):
    """`values` has a row for each point, and `counts` says how often it was seen. `rows` index the input."""

    values: np.ndarray
    counts: np.ndarray
    rows: np.ndarray

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def dimension(self) -> int:
        return self.values.shape[1]

    def where(self, index: np.ndarray) -> "Points":
        return Points(self.values[index], self.counts[index], self.rows[index])

    def line(self, axis: int = 0) -> "Line":
        return Line.of(self.values[:, axis], self.counts)

    def thinned(self, size: int, random: np.random.Generator) -> "Points":
        """At most `size` rows, chosen at random."""
        return self if len(self.values) <= size else self.drawn(size, random)

    def drawn(self, size: int, random: np.random.Generator) -> "Points":
        """At most `size` observations in a random order, each in a row of its own."""
        ranks = random.choice(self.total, min(size, self.total), replace=False)
        chosen = (
            ranks
            if self.total == len(self.counts)
            else np.searchsorted(np.cumsum(self.counts), ranks, "right")
        )
        return self.where(chosen)._replace(counts=np.ones(len(ranks), np.int64))

    def standard_units(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coordinate's median and interquartile range."""
        centre, spread = np.transpose([self.line(axis).standard_units() for axis in range(self.dimension)])
        return centre, spread


class Line(NamedTuple):
    """Distinct `values` in order. `below[k]` observations are less than `values[k]`, and the last is all."""

    values: np.ndarray
    below: np.ndarray

    @staticmethod
    def of(x: np.ndarray, counts: np.ndarray) -> "Line":
        if counts.max() == 1 == counts.min():
            x, below = np.sort(x), np.arange(len(x) + 1)
        else:
            order = np.argsort(x)
            x, below = x[order], np.append(0, np.cumsum(counts[order]))
        fresh = np.concatenate([[True], x[1:] != x[:-1], [True]])
        return Line(x, below) if fresh.all() else Line(x[fresh[:-1]], below[fresh])

    @property
    def total(self) -> int:
        return int(self.below[-1])

    @property
    def mostly_tied(self) -> bool:
        """Whether over half of the observations are equal."""
        middle = np.searchsorted(self.below, self.total // 2, "right")
        return 2 * (self.below[middle] - self.below[middle - 1]) > self.total

    def quantile(self, levels: Array) -> np.ndarray:
        ranks = np.ceil(np.multiply(levels, self.total)).astype(np.int64)
        return self.values[np.clip(np.searchsorted(self.below, ranks) - 1, 0, len(self.values) - 1)]

    def counts(self, edges: np.ndarray) -> np.ndarray:
        """The observations in each cell between two edges. A cell holds its left end."""
        return np.diff(self.below[np.searchsorted(self.values, edges)])

    def between(self, low: float, high: float) -> "Line":
        start, stop = np.searchsorted(self.values, low), np.searchsorted(self.values, high, "right")
        return Line(self.values[start:stop], self.below[start : stop + 1] - self.below[start])

    def standard_units(self) -> tuple[float, float]:
        """The median and the interquartile range, or where that is 0 the distance to the next value."""
        lower, median, upper = self.quantile([0.25, 0.5, 0.75])
        if upper > lower:
            return median, upper - lower
        distances = np.abs(self.values - median)
        return median, distances[distances > 0].min() if len(distances) > 1 else 1.0


def as_points(values: np.ndarray, weights: Any, nan_policy: str, name: str) -> Points:
    """Check the concrete result of `as_rows`, and drop the rows that count for nothing."""
    weights = as_weights(weights, len(values), name)
    check_values(values[:, 0] if values.shape[1] == 1 else values, weights, nan_policy, name)
    counts = np.ones(len(values), np.int64)
    if weights is not None:
        if (fractions := weights != weights.round()).any():
            raise BadValues(
                "weights must be whole numbers here, since they count independent observations, "
                f"but weights[{fractions.argmax()}] is {weights[fractions.argmax()]}",
                Status.BAD_WEIGHTS,
            )
        if weights.sum() > MOST_OBSERVATIONS:
            raise BadValues(f"weights add up to {weights.sum():g}; the limit is 2⁵³", Status.BAD_WEIGHTS)
        counts = weights.astype(np.int64)
    points = Points(values, counts, np.arange(len(values)))
    kept = (counts > 0) & ~np.isnan(values).any(1)
    if not kept.any():
        raise BadValues(f"{name} is empty once NaN and observations of zero weight are left out")
    return points if kept.all() else points.where(kept)


def pooled(*samples: Points) -> Points:
    return Points(*map(np.concatenate, zip(*samples, strict=True)))
