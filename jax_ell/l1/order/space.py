"""The two rules for choosing the order of a normal mixture, in several dimensions."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.mixture import Mixture
from jax_ell.distributions.multivariate import MultivariateNormal, check_full_rank
from jax_ell.distributions.real_line import normal_cdf
from jax_ell.l1.cells.cuts import quantile_edges
from jax_ell.l1.cells.points import Line, Points
from jax_ell.l1.order.climbing import CANDIDATES
from jax_ell.l1.order.descent import Space, Target, nearest
from jax_ell.l1.order.trimmed_em import Normals, fit_orders, outer_radius, polished
from jax_ell.l1.order.verdicts import Choice, Split, Verdict, by_penalty, least_kept, trimmed_share
from jax_ell.l1.rates import mean_split_distance
from jax_ell.l1.yatracos.finite import best_of_masses
from jax_ell.numerics.batching import bucket, pad
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.quadrature import gauss

MOST_DIMENSIONS, MOST_CUBIC_DIMENSIONS, MOST_CUBES = 20, 3, 2**13
# The order is chosen on a random subset of a larger sample, and the estimate polished on a larger one.
MOST_COMPARED, _MOST_MONOMIALS = 2**14, 2**24
_SLABS = 32


class _Units(NamedTuple):
    centre: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(points: Points, random: np.random.Generator) -> "_Units":
        if points.dimension > MOST_DIMENSIONS:
            raise ValueError(f"x has {points.dimension} columns; the limit is {MOST_DIMENSIONS}")
        some = points.thinned(MOST_COMPARED, random)
        check_full_rank(some.values, 5 * points.dimension)
        return _Units(*some.standard_units())

    def standard(self, points: Points) -> Points:
        with np.errstate(over="ignore"):
            return points._replace(values=np.clip((points.values - self.centre) / self.spread, -1e100, 1e100))


def robust_order(points: Points, most: int, contamination: float, random: np.random.Generator) -> Choice:
    """An order's distance is its largest over slabs in many directions, without the points it sets aside."""
    units, trimmed = _Units.of(points, random), trimmed_share(contamination)
    points = units.standard(points)
    some = points.thinned(MOST_COMPARED, random)
    fits = list(fit_orders(some, most, trimmed, random))
    directions, cells = _directions(fits), min(_SLABS, max(some.total // 10, 4))
    edges, index = _slabs(some, directions, cells)

    distances = []
    for fit in fits:
        counts = _slab_counts(index, some.counts * _explained(fit, some, trimmed))
        distances.append(np.abs(_slab_masses(fit, directions, edges) - counts / counts[0].sum()).sum(1).max())
    noise = mean_split_distance(np.full(cells, max(some.total // cells, 1)))
    verdict = by_penalty(distances, noise, cells, some.total, points.dimension)

    fit = fits[verdict.order - 1]
    if len(points.values) > MOST_COMPARED:
        fit = polished(
            fit, points.thinned(_MOST_MONOMIALS // (points.dimension + 2) ** 2, random), trimmed, 8
        )
    kept = _explained(fit, points, trimmed)
    return Choice(verdict, *_finished(fit, points.where(kept), units, random), kept)


def published_order(points: Points, most: int, split: Split, random: np.random.Generator) -> Choice:
    dimension = points.dimension
    if dimension > MOST_CUBIC_DIMENSIONS:
        raise ValueError(
            f"rule='split' integrates over cubes, in at most {MOST_CUBIC_DIMENSIONS} dimensions, and x has "
            f"{dimension}: use the default rule"
        )
    units = _Units.of(points, random)
    cubes, keys, counts, threshold = split.on(points, MOST_CUBES)
    size = bucket(len(keys) + 1, 128)
    # The last cell is all the space outside the occupied cubes, and padding has no volume.
    corners = pad(np.clip((cubes.bounds(keys, 0)[0] - units.centre) / units.spread, -1e9, 1e9), size - 1)
    sides, real = cubes.width / units.spread, np.arange(size - 1) < len(keys)
    target = Target(np.pad(counts / points.total, (0, size - len(keys))), np.zeros(size), 0.0, 1.0)

    points = units.standard(points)
    fits = list(fit_orders(points.thinned(MOST_COMPARED, random), most, 0.02, random))
    verdict = Verdict.first_within(
        [_distance_on_cubes(fit, corners, sides, real, target) for fit in fits], threshold
    )
    return Choice(
        verdict, *_finished(fits[verdict.order - 1], points, units, random), np.ones(len(points.values), bool)
    )


def _explained(fit: Normals, points: Points, trimmed: float) -> np.ndarray:
    """The points near some component. A fit that leaves too many out must answer for them all."""
    everything = np.ones(len(points.values), bool)
    if not trimmed:
        return everything
    near = fit.radii(points.values).min(0) <= outer_radius(np.float64(points.dimension))
    return near if points.counts[near].sum() >= max(least_kept(points.total, trimmed), 1) else everything


def _directions(fits: list[Normals]) -> np.ndarray:
    """Those that best separate two components of any of the fits, then the components' own axes."""
    separating, own = [], []
    for weights, locs, covs in fits:
        used = np.flatnonzero(weights)
        separating += [
            np.linalg.solve(covs[i] + covs[j], locs[i] - locs[j]) for i, j in itertools.combinations(used, 2)
        ]
        own += list(np.linalg.eigh(covs[used])[1][..., [0, -1]].mT.reshape(-1, locs.shape[1]))
    directions = np.array(separating + own)
    directions = directions[np.linalg.norm(directions, axis=1) > 0]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _slabs(points: Points, directions: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Along each direction, the edges of quantile cells and each point's cell."""
    edges, index = [], []
    for direction in directions:
        x = points.values @ direction
        inner = quantile_edges(Line.of(x, points.counts), cells)
        edges.append(pad(np.concatenate([[-np.inf], inner, [np.inf]]), _SLABS + 1))
        index.append(np.searchsorted(inner, x, "right").astype(np.int8))
    return np.array(edges), np.array(index)


def _slab_counts(index: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(each, counts, _SLABS) for each in index])


def _masses_on_slabs(fit: Normals, directions: Array, edges: Array) -> Array:
    means = jnp.matmul(directions, fit.locs.T, precision="highest")
    deviations = jnp.sqrt(jnp.einsum("ad,kde,ae->ak", directions, fit.covs, directions, precision="highest"))
    return jnp.diff(
        (fit.weights[:, None] * normal_cdf((edges[:, None] - means[..., None]) / deviations[..., None])).sum(
            1
        )
    )


_slab_masses = compiled(_masses_on_slabs)


@compiled
def _best_on_slabs(candidates: Normals, directions: Array, edges: Array, observed: Array) -> Any:
    masses = jax.vmap(lambda fit: _masses_on_slabs(fit, directions, edges))(candidates)
    return best_of_masses(masses.reshape(len(masses), -1) / len(edges), observed.ravel() / observed.sum())


def _finished(
    fit: Normals, points: Points, units: _Units, random: np.random.Generator
) -> tuple[Mixture, float]:
    """The minimum distance estimate among the fit and its perturbations, on slabs in eight directions."""
    (slots, dimension), used = fit.locs.shape, fit.weights > 0
    size = 1.5 / np.sqrt(
        used.sum() * (dimension + 1) * (dimension + 2) / 2 * (fit.weights * points.total + 25)
    )
    noise = random.normal(size=(CANDIDATES, slots, dimension + 1, dimension + 1)) * size[:, None, None]
    noise[0] = 0
    roots = np.linalg.cholesky(fit.covs)
    weights, stretched = fit.weights * np.exp(noise[..., -1, -1]), roots + roots @ noise[..., :-1, :-1] / 2
    candidates = Normals(
        weights / weights.sum(1, keepdims=True),
        fit.locs + (roots @ noise[..., :-1, -1:])[..., 0],
        stretched @ stretched.mT,
    )
    directions = np.resize(_directions([fit]), (8, dimension))
    edges, index = _slabs(points, directions, _SLABS)
    found = _best_on_slabs(candidates, directions, edges, _slab_counts(index, points.counts))
    weights, locs, covs = (part[found.index, used] for part in candidates)
    order = np.argsort(locs[:, 0])
    components = MultivariateNormal(
        units.centre + units.spread * locs, covs * np.outer(units.spread, units.spread)
    )
    return Mixture(weights[order], components[order]), found.criterion


@compiled
def _distance_on_cubes(start: Normals, corners: Array, sides: Array, real: Array, target: Target) -> Array:
    """A component's coordinates are its mean and its precision's Cholesky factor, with a log diagonal."""
    dimension = corners.shape[1]
    lower, diagonal = np.tril_indices(dimension), np.eye(dimension, dtype=bool)
    rule = gauss(3)
    offsets = np.array(list(itertools.product(rule.nodes[:, 0], repeat=dimension)))
    volumes = (
        functools.reduce(np.outer, [rule.weights[:, 0]] * dimension).reshape(-1, 1) * sides.prod() * real
    )
    nodes = corners.T[:, None] + (offsets * sides).T[..., None]

    def factor(coordinates: Array) -> Array:
        entries = jnp.zeros((dimension, dimension)).at[lower].set(coordinates[dimension:])
        return jnp.where(diagonal, jnp.exp(entries), entries)

    def masses(coordinates: Array) -> Array:
        root = factor(coordinates)
        squares = sum(
            sum(root[i, j] * (nodes[i] - coordinates[i]) for i in range(j, dimension)) ** 2
            for j in range(dimension)
        )
        inside = (
            (volumes * jnp.exp(-squares / 2)).sum(0) * jnp.diag(root).prod() / (2 * np.pi) ** (dimension / 2)
        )
        # Quadrature misjudges a component far narrower than a cube, which must not gain mass by it.
        inside /= jnp.maximum(inside.sum(), 1.0)
        return jnp.append(inside, 1 - inside.sum())

    # Blurring by a fraction of a cube keeps each start within reach of the quadrature.
    roots = jnp.linalg.cholesky(jnp.linalg.inv(start.covs + jnp.diag(sides**2) / 100))
    entries = jnp.where(diagonal, jnp.log(jnp.abs(roots)), roots)[:, *lower]
    point = jnp.concatenate([jnp.log(start.weights + 1e-9)[:, None], start.locs, entries], 1)
    longest = np.concatenate([np.full(1 + dimension, 1.5), np.where(diagonal[lower], 1.5, 10.0)])
    space = Space(masses, lambda coordinates: coordinates, (start.weights > 0).sum(), longest, 1.0)
    return nearest(space, target, point[None], 1).distance
