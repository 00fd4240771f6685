"""Two samples on one partition. Permuting their labels then comes down to drawing cell counts."""

import numpy as np

from jax_ell.l1.cells.counts import CellCounts, aligned, gaps_by_level, nest, sums_by_level
from jax_ell.l1.cells.partitions import Partition
from jax_ell.l1.testing.draws import in_batches, random_splits
from jax_ell.l1.testing.result import Cells, Finding
from jax_ell.l1.testing.rules import Rule
from jax_ell.numerics.boundary import Array


class Contrast:
    """The occupied cells of a partition at each resolution, with the two samples' counts."""

    def __init__(self, partition: Partition, keys: np.ndarray, counts: np.ndarray) -> None:
        self.partition = partition
        self.order, self.levels = nest(keys, partition.levels)
        self.counts = counts[:, self.order]
        self.pooled = self.counts.sum(0)
        self.first, self.second = map(int, counts.sum(1))

    def gaps(self, rows: np.ndarray) -> np.ndarray:
        """n₁n₂·T for each row of the first sample's counts. These are whole numbers, so ties stay ties."""
        excess = rows * float(self.first + self.second) - self.pooled * float(self.first)
        return gaps_by_level(excess, self.levels)

    def distances(self, gaps: Array) -> Array:
        return gaps / (self.first * self.second)

    def cells(self, steps: int) -> Cells:
        first, second = list(sums_by_level(self.counts, self.levels))[steps]
        low, high = self.partition.bounds(self.levels[steps].keys, steps)
        axes = ("label",) if self.partition.name == "labels" else ()
        return Cells(self.partition.name, low, high, first, second, axes=axes)


def compare_counts(x: CellCounts, y: CellCounts, rule: Rule, random: np.random.Generator) -> Finding:
    contrast = Contrast(x.partition, *aligned(x, y))
    gaps = contrast.gaps(contrast.counts[:1])
    if rule.resampling:

        def draw(random: np.random.Generator, rows: int) -> np.ndarray:
            return contrast.gaps(random_splits(random, contrast.pooled, x.total, rows))

        resampled = in_batches(draw, random, rule.count(9999), len(contrast.pooled))
        decision = rule.by_ranks(contrast.distances(np.concatenate([gaps, resampled])))
    else:
        size = effective_size(x.total, y.total)
        steps = level_for([len(level.keys) for level in contrast.levels], size)
        distance = contrast.distances(gaps[0, steps])
        decision = rule.by_formula(distance, len(contrast.levels[steps].keys), size)._replace(column=steps)
    return Finding(decision, contrast.cells(decision.column), (x.total, y.total))


def effective_size(first: int, second: int) -> float:
    return first * second / (first + second)


def level_for(cells: list[int], size: float) -> int:
    """Of nested resolutions, the one for a published threshold: that with about √n cells."""
    return int(np.argmin(np.abs(np.log(cells) - np.log(2 * size) / 2)))
