"""Quantile cells along a direction, on which a normal mixture has exact probabilities."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.real_line import normal_cdf
from jax_ell.l1.cells.cuts import quantile_edges
from jax_ell.l1.cells.partitions import open_ended
from jax_ell.l1.cells.points import Line, Points
from jax_ell.l1.order.trimmed_em import Normals
from jax_ell.l1.yatracos.finite import best_of_masses
from jax_ell.numerics.batching import pad
from jax_ell.numerics.boundary import Array, compiled

SLABS = 32


def telling_directions(fits: list[Normals]) -> np.ndarray:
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


def place_slabs(points: Points, directions: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Along each direction, the edges of quantile cells and each point's cell."""
    edges, index = [], []
    for direction in directions:
        x = points.values @ direction
        inner = quantile_edges(Line.of(x, points.counts), cells)
        edges.append(pad(open_ended(inner), SLABS + 1))
        index.append(np.searchsorted(inner, x, "right").astype(np.int8))
    return np.array(edges), np.array(index)


def slab_counts(index: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(each, counts, SLABS) for each in index])


def _masses_on_slabs(fit: Normals, directions: Array, edges: Array) -> Array:
    means = jnp.matmul(directions, fit.locs.T, precision="highest")
    deviations = jnp.sqrt(jnp.einsum("ad,kde,ae->ak", directions, fit.covs, directions, precision="highest"))
    below = normal_cdf((edges[:, None] - means[..., None]) / deviations[..., None])
    return jnp.diff((fit.weights[:, None] * below).sum(1))


slab_masses = compiled(_masses_on_slabs)


@compiled
def best_on_slabs(candidates: Normals, directions: Array, edges: Array, observed: Array) -> Any:
    masses = jax.vmap(lambda fit: _masses_on_slabs(fit, directions, edges))(candidates)
    return best_of_masses(masses.reshape(len(masses), -1) / len(edges), observed.ravel() / observed.sum())
