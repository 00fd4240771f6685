"""From the distances of the orders to a choice among them, in any dimension."""

import math
from typing import Any, NamedTuple

import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.l1.cells.counts import distinct_rows
from jax_ell.l1.cells.partitions import Cubes
from jax_ell.l1.cells.points import Points
from jax_ell.l1.cells.schemes import Cubic, Need, check_dimension
from jax_ell.l1.testing.draws import random_splits


class Verdict(NamedTuple):
    order: int
    distances: np.ndarray
    threshold: float

    @staticmethod
    def first_within(distances: Any, threshold: float) -> "Verdict":
        """The first order within the threshold, or failing that the nearest."""
        distances = _nested(distances)
        return Verdict(int(np.argmax(distances <= max(threshold, distances[-1]))) + 1, distances, threshold)


class Choice(NamedTuple):
    """`kept` is a mask over the points. They are `tied` if a continuous family meets mostly one value."""

    verdict: Verdict
    dist: Distribution
    criterion: float
    kept: np.ndarray
    tied: bool = False


def by_penalty(distances: Any, noise: float, cells: int, total: int, dimension: int = 1) -> Verdict:
    """`noise` is the mean distance between halves of the data, and the truth is about half that from them."""
    distances = _nested(distances)
    misfit = cells * (2 * distances / max(noise, 1e-9)) ** 2
    penalty = 2 * (dimension + 2) / 3 * math.log(max(total, 2)) * np.arange(len(distances))
    # In several dimensions a distance is the worst of many directions.
    margin = (1.04 if dimension == 1 else 1.5) / math.sqrt(cells)
    return Verdict(int(np.argmin(misfit + penalty)) + 1, distances, (0.5 + margin) * noise)


def _nested(distances: Any) -> np.ndarray:
    """An order is at least as near as those within it, and rounding error is no distance."""
    return np.minimum.accumulate(np.round(distances, 9))


def trimmed_share(contamination: float) -> float:
    """A little more than the share of outliers, whose number in a sample varies."""
    return contamination + 0.02 if contamination else 0.0


def least_kept(total: int, trimmed: float) -> float:
    return total * (1 - trimmed) - 2 * math.sqrt(total * trimmed)


class Split(NamedTuple):
    """The published threshold. Without a generator, the halves are the first and the second."""

    scheme: Cubic
    random: np.random.Generator | None

    def on(self, points: Points, most_cubes: int) -> tuple[Cubes, np.ndarray, np.ndarray, float]:
        """The cubes, the keys and counts of the occupied ones, and the distance between the halves."""
        half = points.total // 2
        if not half:
            raise ValueError("rule='split' needs at least two observations")
        cubes = self.scheme.place(points, Need(False, points.total / 4))
        check_dimension(cubes, points.dimension)
        keys, index = distinct_rows(cubes.locate(points.values))
        if len(keys) > most_cubes:
            raise ValueError(
                f"the data occupy {len(keys):,} cubes; the limit is {most_cubes:,}: pass a larger width"
            )
        counts = np.bincount(index, points.counts).astype(np.int64)

        def among_first(size: int) -> np.ndarray:
            return np.bincount(index, np.diff(np.minimum(np.cumsum(points.counts), size), prepend=0))

        if self.random is None:
            both, first = among_first(2 * half), among_first(half)
        else:
            both = random_splits(self.random, counts, 2 * half, 1)[0]
            first = random_splits(self.random, both, half, 1)[0]
        return cubes, keys, counts, float(np.abs(2 * first - both).sum() / half)
