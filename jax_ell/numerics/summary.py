"""Robust summaries of a sample, from which a fit takes its start and its units."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps, ulp
from jax_ell.numerics.sample import Sample

# The median absolute deviation of a standard normal.
NORMAL_MAD = 0.6744897501960817


class Summary(NamedTuple):
    """`nodes` are observations at evenly spaced ranks. `copies` of them share one value and its `widths`.

    `spread` is the median absolute deviation, or the nearest positive thing where that is 0. `skew` is −1 or
    1, changes sign with the data, and is 0 if they are symmetric.
    """

    sample: Sample
    median: Array
    spread: Array
    skew: Array
    nodes: Array
    widths: Array
    copies: Array

    def quantile(self, level: Array) -> Array:
        return self.sample.quantile(level)

    def moved(self, shift: Array) -> "Summary":
        sample = self.sample._replace(values=self.sample.values + shift)
        return self._replace(sample=sample, median=self.median + shift, nodes=self.nodes + shift)

    def log_ratios(self, log_density: Array) -> Array:
        """At each node, a density over the data's own. No value can claim more than the whole mass."""
        log_mass = jnp.where(log_density < jnp.inf, log_density, -jnp.inf) + jnp.log(self.widths)
        return jnp.minimum(log_mass, 0.0) - jnp.log(self.copies / len(self.nodes))

    @property
    def mostly_tied(self) -> Array:
        below, through = self.sample.split(self.median, ulp(self.median))
        return self.sample.weigh(through) - self.sample.weigh(below) > self.sample.total * (0.5 + 4 * eps())


def summarise(sample: Sample, size: int) -> Summary:
    """The summary on an even number of nodes."""
    levels = np.append((np.arange(size) + 0.5) / size, 0.5)
    lower, upper = take(sample.values, sample.ranks(levels))
    median = (lower[-1] + upper[-1]) / 2
    # Ties in rank go outwards, so that mirrored data give mirrored nodes.
    nodes = jnp.where(levels < 0.5, lower, upper)[:-1]

    deviations = jnp.abs(nodes - median)
    at_most = (deviations[None] <= deviations[:, None]).sum(1)
    spread = jnp.where((at_most > size // 2) & (deviations > 0), deviations, jnp.inf).min()
    spread = jnp.where(spread < jnp.inf, spread, jnp.where(median == 0, 1.0, jnp.abs(median)) / 1024)

    def lean(x: Array, weights: Array) -> Array:
        return jnp.sum(weights * (x - median) / (spread + jnp.abs(x - median)))

    skew = sample.sum_blocks(lean) / sample.total
    skew = jnp.where(jnp.abs(skew) <= 4 * eps() * (2 + jnp.abs(median) / spread), 0.0, jnp.sign(skew))

    gaps = nodes[None] - nodes[:, None]
    left, right = (jnp.where(side * gaps > 0, side * gaps, jnp.inf).min(1) for side in (-1, 1))
    # The geometric mean suits a pole, and is little moved by the gap before a cluster of outliers.
    nearer = jnp.minimum(left, right)
    farther = jnp.where(jnp.isinf(left + right), nearer, jnp.maximum(left, right))
    widths = jnp.where(jnp.isinf(nearer), spread, jnp.sqrt(nearer) * jnp.sqrt(farther))
    return Summary(sample, median, spread, skew, nodes, widths, (gaps == 0).sum(1).astype(float))
