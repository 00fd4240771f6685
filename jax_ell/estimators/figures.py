"""Distributions as the plain arrays that `plotting` draws."""

from typing import Any

import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.empirical import Empirical
from jax_ell.distributions.independent import Independent
from jax_ell.distributions.real_line import Normal
from jax_ell.numerics.rows import as_rows, axis_names
from jax_ell.numerics.sample import as_sample, as_vector
from jax_ell.plotting.densities import draw_densities
from jax_ell.plotting.marginals import draw_bands
from jax_ell.plotting.orders import draw_ellipses
from jax_ell.plotting.planes import draw_plane


def plot_densities(
    dists: dict[str, Distribution], x: Any, weights: Any, ax: Any, described: bool = True
) -> Any:
    """Draw labelled distributions over the data, in a window that an outlier cannot stretch far."""
    first = next(iter(dists.values()))
    if isinstance(first, Independent):
        return plot_marginals(dists, x, None, None, ax)
    if first.event_shape:
        values = np.zeros((0, *first.event_shape)) if x is None else as_rows(x, "x")
        if first.nonparametric:
            return plot_plane(first, values, axis_names(x, values.shape[1]), ax)
        return plot_ellipses(first, values, np.zeros(len(values), bool), axis_names(x, values.shape[1]), ax)
    if any(dist.atomic for dist in dists.values()):
        return _plot_cdfs(dists, x, weights, ax)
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
    curves = {
        f"{label}: {dist}" if described else label: np.exp(dist.log_prob(points))[kept]
        for label, dist in dists.items()
    }
    return draw_densities(distinct, curves, values, masses, spread, first.discrete, ax)


def plot_ellipses(
    dist: Distribution, values: np.ndarray, flagged: np.ndarray, axes: tuple[str, ...], ax: Any
) -> Any:
    """Draw a multivariate normal, or a mixture of them, over the data."""
    if dist.event_shape == (1,):
        line: dict[str, Distribution] = {"estimate": Normal(dist.mean()[0], dist.std()[0])}
        return plot_densities(line, values if len(values) else None, None, ax)
    normals = getattr(dist, "components", dist[None]).parameters
    return draw_ellipses(normals["loc"], normals["cov"], values, flagged, axes, ax)


def plot_plane(dist: Distribution, values: np.ndarray | None, axes: tuple[str, ...], ax: Any) -> Any:
    """Draw a density on its first two axes: in more dimensions their marginal, from draws."""
    draws = dist.sample(0, 2**17 if dist.event_shape[0] > 2 else 2**12)[:, :2]
    low, lower, upper, high = np.quantile(draws, [0.002, 0.25, 0.75, 0.998], 0)
    low, high = np.maximum(low, lower - 6 * (upper - lower)), np.minimum(high, upper + 6 * (upper - lower))
    edges = np.linspace(
        low - (high - low) / 20, high + (high - low) / 20, 257 if dist.event_shape[0] == 2 else 49
    ).T
    if dist.event_shape[0] == 2:
        middles = np.meshgrid(*(edges[:, 1:] + edges[:, :-1]) / 2, indexing="ij")
        heights = np.exp(dist.log_prob(np.stack(middles, -1)))
    else:
        heights = np.histogramdd(draws, edges)[0] / len(draws) / (edges[:, 1] - edges[:, 0]).prod()
    return draw_plane(edges, heights, np.zeros((0, 2)) if values is None else values[:, :2], axes, ax)


def plot_marginals(dists: dict[str, Any], y: Any, against: Any, flagged: Any, ax: Any) -> Any:
    """Draw `Independent` marginals against a predictor, or else in their order, over the data."""
    (size,) = next(iter(dists.values())).event_shape
    against = np.arange(size) if against is None else as_vector(against, "against")
    y = np.zeros(0) if y is None else as_vector(y, "y")
    if len(against) != size or len(y) not in (0, size):
        raise ValueError(f"there are {size} marginals, but {len(y) or len(against)} values to draw them with")
    shown = np.argsort(against)[np.linspace(0, size - 1, 256).astype(int)]
    bands = {}
    for label, dist in dists.items():
        marginals = dist.dist[shown]
        low, middle, high = marginals.quantile(np.array([[0.025], [0.5], [0.975]]))
        bands[label] = np.stack([low, marginals.mean() if marginals.discrete else middle, high])
    flagged = (
        np.asarray(flagged) if flagged is not None and len(flagged) == len(y) else np.zeros(len(y), bool)
    )
    return draw_bands(against[shown], bands, np.column_stack([against[: len(y)], y]), flagged, ax)


def _plot_cdfs(dists: dict[str, Distribution], x: Any, weights: Any, ax: Any) -> Any:
    """Point masses have no density to draw."""
    low, high = np.quantile([dist.quantile([0.002, 0.998]) for dist in dists.values()], [0, 1])
    points = np.linspace(-0.05, 1.05, 801) * ((high - low) or 1) + low
    curves = {f"{label}: {dist.family}": dist.cdf(points) for label, dist in dists.items()}
    if x is not None:
        curves["data"] = Empirical(*as_sample(x, weights, "omit")[:2]).cdf(points)
    ax = draw_densities(points, curves, np.zeros(0), np.zeros(0), 0, False, ax)
    ax.set_ylabel("cumulative probability")
    return ax
