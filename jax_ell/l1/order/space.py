"""The two rules for choosing the order of a normal mixture, in several dimensions."""

from typing import NamedTuple

import numpy as np

from jax_ell.distributions.mixture import Mixture
from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.l1.cells.points import Points
from jax_ell.l1.cells.rounding import blurred
from jax_ell.l1.order.climbing import CANDIDATES
from jax_ell.l1.order.cubes import distance_on_cubes
from jax_ell.l1.order.descent import Target
from jax_ell.l1.order.slabs import (
    SLABS,
    best_on_slabs,
    place_slabs,
    slab_counts,
    slab_masses,
    telling_directions,
)
from jax_ell.l1.order.trimmed_em import Normals, fit_orders, outer_radius, polished
from jax_ell.l1.order.verdicts import Choice, Split, Verdict, by_penalty, least_kept, trimmed_share
from jax_ell.l1.rates import mean_split_distance
from jax_ell.numerics.batching import bucket, pad
from jax_ell.numerics.rank import check_full_rank

MOST_DIMENSIONS, MOST_CUBIC_DIMENSIONS, MOST_CUBES = 20, 3, 2**13
# The order is chosen on a random subset of a larger sample, and the estimate polished on a larger one.
MOST_COMPARED, _MOST_MONOMIALS = 2**14, 2**24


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
    some = blurred(points, MOST_COMPARED, random)
    fits = list(fit_orders(some, most, trimmed, random))
    directions, cells = telling_directions(fits), min(SLABS, max(some.total // 10, 4))
    edges, index = place_slabs(some, directions, cells)

    distances = []
    for fit in fits:
        counts = slab_counts(index, some.counts * _explained(fit, some, trimmed))
        distances.append(np.abs(slab_masses(fit, directions, edges) - counts / counts[0].sum()).sum(1).max())
    noise = mean_split_distance(np.full(cells, max(some.total // cells, 1)))
    verdict = by_penalty(distances, noise, cells, some.total, points.dimension)

    fit = fits[verdict.order - 1]
    if some is not points:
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
        [distance_on_cubes(fit, corners, sides, real, target) for fit in fits], threshold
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
    directions = np.resize(telling_directions([fit]), (8, dimension))
    edges, index = place_slabs(points, directions, SLABS)
    found = best_on_slabs(candidates, directions, edges, slab_counts(index, points.counts))
    weights, locs, covs = (part[found.index, used] for part in candidates)
    order = np.argsort(locs[:, 0])
    components = MultivariateNormal(
        units.centre + units.spread * locs, covs * np.outer(units.spread, units.spread)
    )
    return Mixture(weights[order], components[order]), found.criterion
