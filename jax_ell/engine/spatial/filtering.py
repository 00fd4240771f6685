"""Set aside the rows that are too far out, overall or along a direction, and estimate from the rest.

In many dimensions a cluster can sit at an ordinary distance from the centre. It still skews, stretches or
splits the projection on its own direction, which a pursuit of those three finds.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.real_line import normal_cdf
from jax_ell.engine.excess import best_cut, beyond, chi_squared, cut_scores, distance_cuts
from jax_ell.engine.spatial.cloud import Cloud, least_outlying
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, eps
from jax_ell.numerics.linear import directions, inverse_root, product
from jax_ell.numerics.quantiles import average, rough_quantile
from jax_ell.numerics.rows import some_rows
from jax_ell.numerics.summary import NORMAL_MAD

_HELD = 8
_MOST_PASSES = 30


class _Filter(NamedTuple):
    """`clusters` are the means of the rows that each direction set aside, or NaN where a place is free.

    `owners` says which direction set each row aside, or is −1.
    """

    kept: Array
    clusters: Array
    owners: Array
    settled: Array
    passes: Array


def filter_rows(cloud: Cloud, known_cov: bool) -> Array:
    """A mask of the rows that a normal explains. If `known_cov`, that is the identity."""
    size = len(cloud.live)
    some = cloud.thinned(max(2**14, 2**9 * size))
    if known_cov:
        squares = (some.points**2).sum(1)
        kept = squares <= rough_quantile(squares, some.counts, 0.5)
    else:
        kept = least_outlying(some)
    found = _settle(some, kept, jnp.full((_HELD, size), jnp.nan), known_cov, True)
    if len(some.counts) == len(cloud.counts):
        return found.kept
    # The other rows start as kept if they are within the reach of those that were.
    mean, cov = some.moments(found.kept)
    whitening = inverse_root(cov)
    axes = product(jnp.nan_to_num(found.clusters - mean), whitening.T)

    def reaches(points: Array) -> Array:
        z = product(points - mean, whitening.T)
        return jnp.concatenate([(z**2).sum(1)[None], product(axes, z.T)])

    near = (reaches(cloud.points) <= jnp.where(found.kept, reaches(some.points), 0).max(1)[:, None]).all(0)
    return _settle(cloud, near, found.clusters, known_cov, False).kept


def _settle(cloud: Cloud, kept: Array, clusters: Array, known_cov: bool, pursues: bool) -> _Filter:
    counts, size = cloud.counts, len(cloud.live)

    def one_pass(state: _Filter) -> _Filter:
        opening = (state.passes == 0) & pursues
        mean, cov = cloud.moments(state.kept)
        whitening = jnp.eye(size) if known_cov else inverse_root(cov)
        z = cloud.points - mean if known_cov else product(cloud.points - mean, whitening.T)
        loose = ~_clumped(cloud, z)
        unclaimed = counts * loose * (state.owners < 0)
        ordinary = loose & _near_enough(cloud, (z**2).sum(1), state.kept, unclaimed, known_cov, opening)

        axes = directions(product(jnp.nan_to_num(state.clusters - mean), whitening.T))
        suspects = ordinary & ((state.owners < 0) | (state.owners == np.arange(_HELD)[:, None]))
        if pursues:
            fresh = _pursue(
                z, counts * (state.kept & ordinary), cov * jnp.outer(cloud.live, cloud.live), whitening
            )
            axes = jnp.concatenate([axes, fresh * ~opening])
            suspects = jnp.concatenate(
                [suspects, jnp.broadcast_to(state.kept & ordinary, (len(fresh), len(counts)))]
            )
        excess, evidence = _excess_along(
            product(axes, z.T), counts * state.kept * loose, counts * suspects, cloud.dimension, known_cov
        )
        # A direction that was sought among many must show more than chance would in the best of them.
        evidence = jnp.where(evidence > cloud.dimension + 8, evidence, 0.0)
        # Many directions find the same cluster, and each would cut off a tail of good rows too.
        ranks = jnp.argsort(jnp.argsort(-evidence))
        repeated = ((product(axes, axes.T) > 0.6) & (ranks < ranks[:, None])).any(1)
        evidence, best = lax.top_k(jnp.where(repeated, 0.0, evidence), _HELD)
        excess = jnp.where(evidence[:, None] > 0, excess[best], 0.0)

        owners = jnp.where(excess.any(0), jnp.argmax(excess, 0), -1).astype(jnp.int32)
        owned = counts * ordinary * (owners == np.arange(_HELD)[:, None])
        clusters = divide(product(owned, cloud.points), owned.sum(1, keepdims=True), jnp.nan)
        kept = ordinary & (excess <= 0).all(0)
        enough = average(kept, counts * loose) >= (0.5 if known_cov else cloud.majority) - 1e-6
        kept = jnp.where(enough, kept, state.kept | (loose & ~loose.all() & ordinary))
        settled = ~opening & (average(kept != state.kept, counts) <= 2e-4)
        return _Filter(kept, clusters, owners, settled, state.passes + 1)

    start = _Filter(kept, clusters, jnp.full(len(counts), -1, jnp.int32), jnp.asarray(False), jnp.int32(0))
    most = _MOST_PASSES if pursues else 3
    return lax.while_loop(lambda state: ~state.settled & (state.passes < most), one_pass, start)


def _clumped(cloud: Cloud, z: Array) -> Array:
    """The rows of a lone clump that is far denser than any normal. Rounded data have many, and keep them."""
    counts, total = cloud.counts, cloud.counts.sum()
    probes, _ = some_rows(z, counts, 48)
    # This ball holds at most 1% of a normal.
    radius = jnp.maximum(chi_squared(-2.33, cloud.dimension), 1e-4)
    gaps = (probes**2).sum(1, keepdims=True) - 2 * product(probes, z.T) + (z**2).sum(1)
    within = (gaps < radius) & ((probes**2).sum(1, keepdims=True) < 1e-2 * radius / eps())
    masses = (within * counts).sum(1)
    best = jnp.argmax(masses)
    others = jnp.where(((probes - probes[best]) ** 2).sum(1) < radius, 0.0, masses).max()
    return (
        within[best]
        & (masses[best] > jnp.maximum(5 + total / 20, 4 * others))
        & (masses[best] < 0.45 * total)
    )


def _near_enough(
    cloud: Cloud, squares: Array, kept: Array, unclaimed: Array, known_cov: bool, opening: Array
) -> Array:
    """Whether each squared distance could be a normal's, to judge by the rows that no other test claims."""
    counts, size = cloud.counts, cloud.dimension
    held = (counts * kept).sum()
    freedom = jnp.inf if known_cov else jnp.maximum(held - size, 1.0)
    if not known_cov:
        # Hotelling's statistic for each row against the other kept rows.
        inside = divide(squares * (freedom - 1), jnp.maximum(held - 1 - squares, 1e-6 * held))
        squares = jnp.where(kept, inside, squares * freedom / (held + 1))
    # A central half is too narrow, and a covariance that the user gave may be.
    middle = rough_quantile(squares, unclaimed, 0.5) / chi_squared(0.0, size)
    typical = jnp.where(opening, middle, average(squares, counts * kept) / size if known_cov else 1.0)
    squares = squares / jnp.maximum(typical, 1.0)

    thresholds, chances = distance_cuts(size, freedom)
    cut, _ = best_cut(beyond(squares, unclaimed, thresholds), chances * unclaimed.sum(), thresholds)
    return squares <= jnp.minimum(cut, thresholds[-1])


def _pursue(z: Array, weights: Array, cov: Array, whitening: Array) -> Array:
    """Directions of great variance, of great skewness and of extreme kurtosis."""
    shares = (weights / weights.sum()).astype(jnp.float32)
    z = jnp.where(weights[:, None] > 0, z, 0.0).astype(jnp.float32)
    size, squares = z.shape[1], (z**2).sum(1)
    leading = jnp.linalg.eigh(cov)[1].T[np.arange(-1, -3, -1) % size]
    widest = directions(product(product(leading, cov), whitening.T)).astype(jnp.float32)
    lean = product(shares * (squares - (shares * squares).sum()), z)
    strays = product(np.random.default_rng(0).normal(size=(1, len(z))).astype(np.float32) * shares, z)
    seeds = jnp.concatenate(
        [
            widest,
            lean[None],
            product(shares * jnp.exp(-8 * squares / size), z)[None],
            z[jnp.argmax(squares)][None],
            strays,
        ]
    )
    cubic = np.arange(2 * len(seeds))[:, None] >= len(seeds)

    def iterate(axes: Array, _: None) -> tuple[Array, None]:
        t = product(axes, z.T)
        t = t * lax.rsqrt((shares * t**2).sum(1, keepdims=True) + 1e-30)
        return directions(product(shares * jnp.where(cubic, t * (t**2 - 3), t**2 - 1), z)), None

    found, _ = lax.scan(iterate, directions(jnp.concatenate([seeds, seeds])), length=8)
    axes = jnp.concatenate([widest, found])
    skew = (shares * product(axes, z.T) ** 3).sum(1, keepdims=True)
    return jnp.where(skew < 0, -axes, axes).astype(float)


def _excess_along(
    t: Array, kept: Array, suspects: Array, dimension: Array, known_cov: bool
) -> tuple[Array, Array]:
    """For each row of projections `t`, how far each is past the cut in the upper tail, and the evidence."""
    outer, lower, centre = rough_quantile(t, kept, np.array([[0.1], [0.25], [0.5]]), 18)
    # The lower side is free of the cluster. The floor is for rounded data, whose quartiles may coincide.
    deviation = jnp.sqrt(average((t - average(t, kept)[:, None]) ** 2, kept))
    scale = jnp.maximum(
        (centre - lower) / NORMAL_MAD, jnp.minimum((centre - outer) / 1.28, 2.6 * (centre - lower))
    )
    scale = jnp.maximum(scale, jnp.maximum(deviation / 2, 1.0 * known_cov))
    # The pursuit favours directions in which chance has made those quantiles close.
    scores = divide(t - centre[:, None], scale[:, None]) / (
        1 + (1.5 + jnp.sqrt(dimension) / 2) / jnp.sqrt(kept.sum())
    )
    expected = normal_cdf(-cut_scores()) * kept.sum()
    cut, evidence = best_cut(beyond(scores, suspects, cut_scores()), expected, cut_scores())
    return jnp.maximum(scores - cut[:, None], 0.0), evidence
