"""Distributions as the plain arrays that `plotting` draws."""

from typing import Any

import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.numerics.sample import as_sample
from jax_ell.plotting.densities import draw_densities
from jax_ell.plotting.orders import draw_ellipses


def plot_densities(dists: dict[str, Distribution], x: Any, weights: Any, ax: Any) -> Any:
    """Draw labelled distributions over the data, in a window that an outlier cannot stretch far."""
    first = next(iter(dists.values()))
    low, lower, upper, high = first.quantile([0.002, 0.25, 0.75, 0.998])
    spread = max(upper - lower, float(first.discrete))
    low, high = max(low, lower - 6 * spread), min(high, upper + 6 * spread)
    values = masses = np.zeros(0)
    if x is not None:
        values, masses, *_ = as_sample(x, weights, "omit")
        near = values[(values >= lower - 12 * spread) & (values <= upper + 12 * spread)]
        low, high = near.min(initial=low), near.max(initial=high)
    low, high = low - (high - low) / 20, high + (high - low) / 20

    points = np.linspace(low, high, 801)
    points = np.round(points) if first.discrete else points
    # Repeats go after the evaluation, so that every figure finds the same compiled program.
    distinct, kept = np.unique(points, return_index=True)
    curves = {f"{label}: {dist}": np.exp(dist.log_prob(points))[kept] for label, dist in dists.items()}
    return draw_densities(distinct, curves, values, masses, spread, first.discrete, ax)


def plot_ellipses(
    dist: Distribution, values: np.ndarray, flagged: np.ndarray, axes: tuple[str, ...], ax: Any
) -> Any:
    """Draw a multivariate normal, or a mixture of them, over the data."""
    normals = getattr(dist, "components", dist[None]).parameters
    return draw_ellipses(normals["loc"], normals["cov"], values, flagged, axes, ax)
