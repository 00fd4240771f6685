"""The programs for a multivariate normal: the filtered estimate, and the ℓ-estimate that starts there."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.distributions.normal_pairs import Whitened, log_ratios
from jax_ell.engine.smoothing.common import held_criterion
from jax_ell.engine.smoothing.spatial import smoothed
from jax_ell.engine.spatial.cloud import Cloud, column_units, tamed, thinnest
from jax_ell.engine.spatial.filtering import filter_rows
from jax_ell.engine.spatial.game import arena_at, live_moves
from jax_ell.engine.swarm.search import find_estimate, strongest
from jax_ell.losses.base import Loss
from jax_ell.losses.joint import OverNormals
from jax_ell.losses.kl import KL
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.derivatives import differentiated_as
from jax_ell.numerics.linear import inverse_root, product
from jax_ell.numerics.rows import Rows
from jax_ell.numerics.sample import one_observation
from jax_ell.numerics.status import Status, first_fault, unless


class Known(NamedTuple):
    """`live` masks the real columns. `loc` counts only if `holds_loc`, and `cov` is None unless held."""

    live: Array
    loc: Array
    holds_loc: Array
    cov: Array | None


class Filtered(NamedTuple):
    """A row is `centre + axes @ z`, where z has the `mean` and `cov` among the rows that are `kept`."""

    centre: Array
    axes: Array
    mean: Array
    cov: Array
    kept: Array
    status: Array

    def in_units(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        cov = product(product(self.axes, cov), self.axes.T)
        return self.centre + product(self.axes, mean), (cov + cov.T) / 2


@compiled
def filtered(rows: Rows, known: Known) -> tuple[Filtered, tuple[Array, Array]]:
    """The filter's findings, and its estimate in the data's units."""
    # The estimates do not depend on the units, so those need no derivative.
    centre, spread = column_units(*lax.stop_gradient((rows.values, rows.weights, known.loc)), known.holds_loc)
    centre = jnp.where(known.holds_loc, known.loc, centre)
    axes = jnp.diag(spread) if known.cov is None else jnp.linalg.cholesky(known.cov)
    cloud = _cloud(rows, known, centre, axes)
    kept = filter_rows(lax.stop_gradient(cloud), known.cov is not None)
    mean, cov = cloud.moments(kept) if known.cov is None else (cloud.mean(kept), jnp.eye(len(centre)))
    status = first_fault(
        rows.status,
        unless(jnp.isfinite(axes).all() & jnp.isfinite(centre).all(), Status.BAD_PARAMETER),
        unless((inverse_root(cov) ** 2).sum() * thinnest() < 1e-3, Status.EXACT_FIT),
    )
    found = Filtered(centre, axes, mean, cov, kept, status)
    return found, found.in_units(mean, cov)


@functools.partial(compiled, static=("optimizer",))
def saddle(
    rows: Rows, known: Known, start: Filtered, loss: Loss, smoothing: Any, draws: Array, optimizer: Any
) -> Any:
    """The mean and covariance of the ℓ-estimate, its criterion, and those of its challenger."""
    cloud, known_cov = _cloud(rows, known, start.centre, start.axes), known.cov is not None
    if isinstance(loss, KL):
        everything = jnp.ones(len(rows.weights), bool)
        likeliest = (cloud.mean(everything), start.cov) if known_cov else cloud.moments(everything)
        return start.in_units(*likeliest), jnp.zeros(()), start.in_units(*likeliest)

    def smooth(found: Any, cloud: Cloud, weights: Array, loss: Loss, smoothing: Any, draws: Array) -> Any:
        own, criterion, rival = found
        moving = smoothed(cloud, own, loss, smoothing, known_cov, draws[2])
        ratios = log_ratios(Whitened.of(*own), Whitened.of(*rival), cloud.points)
        return moving, held_criterion(criterion, ratios, weights, loss), moving

    found = _search(
        *lax.stop_gradient((cloud, rows.weights, start, loss, smoothing)), draws, known_cov, optimizer
    )
    own, criterion, rival = differentiated_as(smooth, found, cloud, rows.weights, loss, smoothing, draws)
    return start.in_units(*own), criterion, start.in_units(*rival)


def _search(
    cloud: Cloud,
    weights: Array,
    start: Filtered,
    loss: Loss,
    smoothing: Any,
    draws: Array,
    known_cov: bool,
    optimizer: Any,
) -> Any:
    # The origin is the median of each column, which is the deepest point if most rows are there.
    means = jnp.stack([start.mean, jnp.where(start.status == Status.EXACT_FIT, start.mean, 0.0)])
    starts = jax.vmap(Whitened.of, (0, None))(means, start.cov)
    first, size = take(starts, 0), len(weights)
    if smoothing is not None:
        root = Whitened.of(*smoothed(cloud, (start.mean, start.cov), loss, smoothing, known_cov, draws[2]))
        starts = jax.tree.map(lambda leaf: leaf[None], root)
    arena = functools.partial(arena_at, cloud=cloud, loss=loss, known_cov=known_cov, draws=draws)
    point, move = find_estimate(
        arena, starts, live_moves(cloud, known_cov), size, optimizer, smoothing is None
    )
    standard, test = Rows(cloud.points, weights, Status.OK), OverNormals(loss, known_cov)
    rival, value = strongest(
        arena(point), move, first, lambda rival: test.between(point, rival, standard), size
    )
    rival = jax.tree.map(lambda far, own: jnp.where(value > 0, far, own), rival, point)
    estimate, challenger = ((each.loc, product(each.root, each.root.T)) for each in (point, rival))
    return estimate, jnp.maximum(value, 0.0), challenger


def _cloud(rows: Rows, known: Known, centre: Array, axes: Array) -> Cloud:
    offsets = rows.values - centre
    points = offsets / jnp.diag(axes) if known.cov is None else product(offsets, inverse_root(known.cov).T)
    return Cloud(
        tamed(points),
        rows.weights / lax.stop_gradient(one_observation(rows.weights)),
        known.live,
        ~known.holds_loc,
    )
