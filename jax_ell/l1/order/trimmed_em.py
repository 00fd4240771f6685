"""Normal mixtures in several dimensions, fitted by EM with the least likely points trimmed."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from jax_ell.l1.cells.points import Points
from jax_ell.l1.order.climbing import TAIL
from jax_ell.numerics.batching import bucket, pad
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.roots import least_true

# The starts compete on this many points.
_PILOT = 1024
_RANDOM_STARTS = 3


class Normals(NamedTuple):
    """A mixture with a fixed number of slots. An unused one has no weight."""

    weights: Array
    locs: Array
    covs: Array

    def radii(self, x: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance of each point from each component that is in use."""
        used = self.weights > 0
        whiteners = np.linalg.inv(np.linalg.cholesky(self.covs[used]))
        offsets = ((x - loc) @ whitener.T for loc, whitener in zip(self.locs[used], whiteners, strict=True))
        return np.stack([np.einsum("nd,nd->n", z, z) for z in offsets])


@compiled
def outer_radius(dimension: Array) -> Array:
    """The squared radius beyond which a normal has as little mass as beyond four deviations on a line."""
    return least_true(lambda r: special.gammaincc(dimension / 2, r / 2) <= 2 * TAIL, 0.0, 1e4)


def fit_orders(points: Points, most: int, trimmed: float, random: np.random.Generator) -> Iterator[Normals]:
    """The fit of each order to points in standard units. `trimmed` is the share that a fit may ignore."""
    pilot, whole = _padded(points.thinned(_PILOT, random)), _padded(points)
    dimension = points.dimension
    fit = Normals(np.zeros(most), np.zeros((most, dimension)), np.tile(np.eye(dimension), (most, 1, 1)))
    for order in range(1, most + 1):
        starts = list(_starts(fit, order, pilot[0][: min(len(points.values), _PILOT)], random))
        trials = [_improve(start, *pilot, trimmed, 25, np.inf) for start in starts]
        # A component that is lighter than the trimmed share may be a cluster of outliers.
        fit = max(trials, key=lambda trial: (trial[0].weights[:order].min() > trimmed / 1.4, trial[1]))[0]
        yield polished(fit, whole, trimmed, 60)


def polished(fit: Normals, points: Points | tuple[Array, Array], trimmed: float, iterations: int) -> Normals:
    """Maximum likelihood on the points within a component's outer radius, or on all if none are trimmed."""
    data = _padded(points) if isinstance(points, Points) else points
    radius = outer_radius(np.float64(fit.locs.shape[1])) if trimmed else np.inf
    return _improve(fit, *data, 0.0, iterations, radius)[0]


def _padded(points: Points) -> tuple[np.ndarray, np.ndarray]:
    size = bucket(len(points.values), _PILOT)
    return pad(points.values, size), np.pad(points.counts / points.total, (0, size - len(points.values)))


def _starts(last: Normals, order: int, x: np.ndarray, random: np.random.Generator) -> Iterator[Normals]:
    """Each component split on its longest axis, a new one among ill-fitted points, and fresh clusters."""
    new, slots = order - 1, np.arange(len(last.weights))
    if order == 1:
        yield last._replace(weights=(slots == 0) * 1.0)
        return
    for old in range(new):
        weights, locs, covs = (part.copy() for part in last)
        spreads, axes = np.linalg.eigh(covs[old])
        step = 0.8 * np.sqrt(spreads[-1]) * axes[:, -1]
        weights[[old, new]], covs[[old, new]] = weights[old] / 2, covs[old] - np.outer(step, step)
        locs[[old, new]] = locs[old] + [step, -step]
        yield Normals(weights, locs, covs)
    radii = last.radii(x)
    far = np.argsort(radii.min(0))[int(0.75 * len(x)) : int(0.97 * len(x)) + 1]
    for seed in random.choice(far, 2):
        weights, locs, covs = (part.copy() for part in last)
        weights[new], locs[new], covs[new] = 1 / order, x[seed], covs[radii[:, seed].argmin()] / 2
        yield Normals(weights / weights.sum(), locs, covs)
    for _ in range(_RANDOM_STARTS):
        locs = x[random.integers(len(x), size=1)]
        while len(locs) < len(slots):
            gaps = ((x[:, None] - locs) ** 2).sum(-1).min(1)
            # Seeds spread out as in k-means++, but no outlier is more attractive than a distant cluster.
            gaps = np.minimum(gaps, np.quantile(gaps, 0.85)) + 1e-12
            locs = np.append(locs, x[random.choice(len(x), 1, p=gaps / gaps.sum())], 0)
        variance = np.median(((x[:, None] - locs[:order]) ** 2).sum(-1).min(1)) / x.shape[1] + 1e-6
        yield Normals(
            (slots < order) / order, locs, np.tile(variance * np.eye(x.shape[1]), (len(slots), 1, 1))
        )


@compiled
def _improve(
    fit: Normals, x: Array, shares: Array, trimmed: Array, iterations: Array, radius: Array
) -> tuple[Normals, Array]:
    """The fit and its trimmed log-likelihood. A flat background rises until it takes the share `trimmed`."""
    used, dimension = fit.weights > 0, x.shape[1]
    count = 1 / (shares**2).sum()
    rows, columns = np.triu_indices(dimension + 1)
    # Both steps are then one product with the monomials of degree up to two.
    lifted = jnp.pad(jnp.clip(x, -1e5, 1e5), ((0, 0), (0, 1)), constant_values=1).T
    monomials = lifted[rows] * lifted[columns]

    def step(state: tuple[Normals, Array, Array, Array, Array]) -> tuple[Normals, Array, Array, Array, Array]:
        (weights, locs, covs), level, value, _, iteration = state
        roots = jnp.linalg.cholesky(covs)
        offsets = jnp.concatenate([jnp.broadcast_to(np.eye(dimension), covs.shape), -locs[..., None]], -1)
        whiteners = jax.scipy.linalg.solve_triangular(roots, offsets, lower=True)
        forms = jnp.matmul(whiteners.mT, whiteners, precision="highest")[:, rows, columns] * (
            2 - (rows == columns)
        )
        radii = jnp.matmul(forms, monomials, precision="highest")
        constants = jnp.log(weights) - jnp.log(jnp.diagonal(roots, axis1=1, axis2=2)).sum(1)
        heights = constants[:, None] - radii / 2
        top = heights.max(0)
        inside = (used[:, None] & (radii <= radius)).any(0)

        def balanced(_: Array, level: Array) -> Array:
            taken = (shares * jax.nn.sigmoid(level - top)).sum()
            return level + jnp.clip(1.5 * jnp.log(trimmed / taken), -4, 4)

        level = jnp.where(iteration == 0, constants.max() - dimension - 2, level)
        level = jnp.where(trimmed > 0, lax.fori_loop(0, 3 * (trimmed > 0), balanced, level), -jnp.inf)
        scale = jnp.maximum(top, level)
        parts = jnp.exp(heights - scale)
        total = parts.sum(0) + jnp.exp(level - scale)
        likelihood = (shares * inside * (scale + jnp.log(total))).sum() - jnp.where(
            trimmed > 0, trimmed * level, 0.0
        )

        sums = jnp.matmul(parts * (shares * inside / total), monomials.T, precision="highest")
        moments = (
            jnp.zeros((len(sums), dimension + 1, dimension + 1))
            .at[:, rows, columns]
            .set(sums)
            .at[:, columns, rows]
            .set(sums)
        )
        masses = moments[:, -1, -1] + 1e-12
        means = moments[:, -1, :-1] / masses[:, None]
        scatters = moments[:, :-1, :-1] - masses[:, None, None] * means[..., None] * means[:, None]
        # One observation's worth of the pooled covariance keeps a component from collapsing.
        prior = (scatters.sum(0) + 1e-10 * np.eye(dimension)) / count
        covs = (scatters + prior) / (masses + 1 / count)[:, None, None] + 1e-12 * np.eye(dimension)
        fit = Normals(used * masses / masses.sum(), means, covs)
        return fit, level, likelihood, jnp.abs(likelihood - value) * count, iteration + 1

    start = fit, jnp.zeros(()), jnp.asarray(-np.inf, float), jnp.asarray(np.inf, float), jnp.int32(0)
    fit, _, value, *_ = lax.while_loop(lambda state: (state[3] > 0.1) & (state[4] < iterations), step, start)
    return fit, jnp.nan_to_num(value, nan=-jnp.inf)
