"""How much noisier than Poisson the counts in cells are. Overlooked, that noise would pass for outliers."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.reweighting.cells import runs_at
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, ulp
from jax_ell.numerics.sample import Sample

_PROBES = 64
# The median of χ² with one degree of freedom.
_CHI_MEDIAN = 0.455


def from_duplicates(sample: Sample, unit: Array) -> Array:
    """The usual size of the clump that an observation is in. Values tied by rounding are not clumps."""
    levels = (np.arange(_PROBES) + 0.5) / _PROBES
    runs = runs_at(sample, jnp.where(levels < 0.5, *sample.ranks(levels)))
    gaps = jnp.stack([runs.value - runs.previous, runs.following - runs.value])
    ratio = gaps.max(0) / gaps.min(0)
    # On a lattice, or its image under a smooth map, gaps are alike or whole multiples of each other.
    irregular = (ratio > 1.25) & (
        jnp.abs(ratio - jnp.round(ratio)) > 0.01 + 8 * ulp(runs.value) / gaps.min(0)
    )
    # A spike is not the usual clump.
    usual = runs.weight <= 5 * _quantile(runs.weight, jnp.ones(_PROBES, bool), 0.4)
    clump = (runs.weight * usual).sum() / (usual.sum() * unit)
    return jnp.where((irregular & usual).sum() > usual.sum() / 2, jnp.maximum(clump, 1.0), 1.0)


def from_roughness(counts: Array, expected: Array, slack: float) -> Array:
    """A cautious estimate from how neighbouring cells share their counts, which reveals heaping."""
    filled = expected > 0.2
    previous = jnp.pad(lax.cummax(jnp.where(filled, np.arange(len(counts)), 0))[:-1], (1, 0))
    other_counts, other_expected = take((counts, expected), previous)
    both, share = counts + other_counts, divide(expected, expected + other_expected)
    scores = divide((counts - both * share) ** 2, both * share * (1 - share) * (1 + slack**2 * both))
    usable = filled & (other_expected > 0.2) & (both > 0)
    return jnp.where(
        usable.sum() >= 12, jnp.maximum(_quantile(scores, usable, 0.5) / _CHI_MEDIAN - 1, 1.0), 1.0
    )


def _quantile(values: Array, usable: Array, level: float) -> Array:
    at_most = (usable & (values <= values[:, None])).sum(1)
    return jnp.where(usable & (at_most >= level * usable.sum()), values, jnp.inf).min()
