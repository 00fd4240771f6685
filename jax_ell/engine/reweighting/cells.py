"""Cells that a fit and the data place together."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.candidate import Candidate
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, tiny, ulp
from jax_ell.numerics.ordering import count_below
from jax_ell.numerics.sample import Mass, Sample

_BY_FIT, _BY_DATA, _BEYOND = 42, 12, 8


class Cells(NamedTuple):
    """Cell k is [edges[k − 1], edges[k]). The first and the last are unbounded.

    `masses` is the share of the data in each, and `upper_ranks` the share up to its end.
    """

    edges: Array
    masses: Array
    upper_ranks: Array

    @property
    def gaps(self) -> Array:
        """The cells that have some width and no data, but data on both sides."""
        filled = jnp.cumsum(self.masses > 0)
        return (
            jnp.pad(jnp.diff(self.edges) > 0, 1) & (self.masses == 0) & (filled > 0) & (filled < filled[-1])
        )

    def mass_outside(self, low: Array, high: Array) -> Array:
        """About what share of the data lies outside [low, high], continuously in its ends."""
        left, right = self.edges[:-1], self.edges[1:]
        inside = divide(jnp.clip(high, left, right) - jnp.clip(low, left, right), right - left)
        return (self.masses[1:-1] * (1 - inside)).sum()


class Run(NamedTuple):
    """The entries of the sorted sample that equal one value."""

    value: Array
    weight: Array
    previous: Array
    following: Array


def place_cells(fit: Candidate, sample: Sample, unit: Array) -> Cells:
    """The fit's edges reach into its tails, and the data's close in on spikes. `unit` is one observation."""
    first, last, knots = fit.layout.first, fit.layout.last, fit.layout.edges
    panels = jnp.pad(jnp.cumsum(jnp.diff(knots) > 4 * ulp(knots[1:]), dtype=float), (1, 0))
    by_fit = jnp.interp(np.linspace(0, 1, max(_BY_FIT, len(knots)) + 1) * panels[-1], panels, knots)
    # Past the end of a support lie good points at distances of order 1/n, and outliers at any.
    quarters = jnp.diff(sample.quantile(np.array([0.25, 0.5, 0.75])))
    nearest = (
        jnp.minimum(jnp.where(quarters > 0, quarters, jnp.inf).min(), last - first) * 6 * unit / sample.total
    )
    beyond = nearest * divide(4 * (last - first), nearest) ** np.linspace(0, 1, _BEYOND)

    levels = (np.arange(_BY_DATA) + 0.5) / _BY_DATA
    runs = runs_at(sample, jnp.where(levels < 0.5, *sample.ranks(levels)))
    # A tied value gets an edge on each side. Any other gets the outer one twice, which makes an empty cell.
    sides = jnp.stack([runs.previous, runs.following])
    sides = jnp.where(runs.weight > 1.5 * unit, sides, jnp.where(levels < 0.5, sides[0], sides[1]))
    by_data = jnp.clip(runs.value / 2 + sides / 2, first - beyond[-1], last + beyond[-1]).ravel()

    edges = jnp.concatenate([first - beyond, by_fit, last + beyond, by_data])
    if fit.dist.discrete:
        edges = jnp.concatenate([jnp.stack([first - 0.5, last + 0.5]), jnp.floor(edges) + 0.5])
    else:
        edges = _between_values(edges, sample, unit, *fit.dist.support())
    edges = jnp.sort(edges)
    below = jnp.pad(count_below(sample.values, edges), 1, constant_values=(0, len(sample.values)))
    running = take(sample.running, below)
    return Cells(
        edges,
        sample.weigh(Mass(*map(jnp.diff, running))) / sample.total,
        sample.weigh(running)[1:] / sample.total,
    )


def runs_at(sample: Sample, index: Array) -> Run:
    size = len(sample.values)
    value = take(sample.values, jnp.clip(index, 0, size - 1))
    start, stop = count_below(sample.values, jnp.stack([value, value + ulp(value) + tiny()]))
    masses = zip(take(sample.running, stop), take(sample.running, start), strict=True)
    return Run(
        value,
        sample.weigh(Mass(*(through - under for through, under in masses))),
        jnp.where(start > 0, take(sample.values, jnp.maximum(start - 1, 0)), -jnp.inf),
        jnp.where(stop < size, take(sample.values, jnp.minimum(stop, size - 1)), jnp.inf),
    )


def _between_values(edges: Array, sample: Sample, unit: Array, low: Array, high: Array) -> Array:
    """Move edges clear of rounded values, each of which stands for an interval around it."""
    runs = runs_at(sample, count_below(sample.values, edges) - np.array([[1], [0]]))
    rounded = (runs.weight > 1.5 * unit) | (runs.value == low) | (runs.value == high)
    half = jnp.minimum(runs.value - runs.previous, runs.following - runs.value) / 2
    half = jnp.where(half < jnp.inf, rounded * half, (edges.max() - edges.min()) / 4)
    (under, over), (under_half, over_half) = runs.value, half
    edges = jnp.where(under < edges, jnp.maximum(edges, under + under_half), edges)
    return jnp.where(over >= edges, jnp.minimum(edges, over - over_half), edges)
