"""The game between multivariate normals.

A challenger has any mean, and a covariance that differs in size and along one axis. In two dimensions that is
every normal. In more, a round costs n·d for each, and the estimate's steps add up to any covariance.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jax_ell.distributions.normal_pairs import Whitened
from jax_ell.engine.spatial.cloud import Cloud
from jax_ell.engine.swarm.search import Arena
from jax_ell.engine.swarm.votes import BLOCK, Votes, summed_moves, voting_arena
from jax_ell.losses.base import Loss
from jax_ell.losses.ratio import RatioLoss
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps
from jax_ell.numerics.linear import damped, directions, lengths, product, row_totals
from jax_ell.numerics.rows import sum_rows

# The length at which a move stands for its limit.
_NEAR = 1e-4


class _Challengers(NamedTuple):
    """In standard units: the mean, an axis, the log of its stretch, and the log of the overall size."""

    shift: Array
    axis: Array
    stretch: Array
    size: Array

    @staticmethod
    def of(moves: Array, cloud: Cloud) -> "_Challengers":
        width = len(cloud.live)
        shift, spike, sign, size = jnp.split(
            jnp.pad(moves, ((0, 0), (0, 2 * width + 2 - moves.shape[1]))),
            [width, 2 * width, 2 * width + 1],
            1,
        )
        stretch = jnp.tanh(16 * sign / lengths(moves)) * lengths(spike) / 2**0.5
        return _Challengers(shift, directions(spike), stretch, size / jnp.sqrt(2 * cloud.dimension))

    @property
    def shift_on_axis(self) -> Array:
        return (self.shift * self.axis).sum(1, keepdims=True)

    def log_ratios(self, on_shift: Array, on_axis: Array, squares: Array, dimension: Array) -> Array:
        """log(q/p) at points z, from z·shift, z·axis and |z|²."""
        moved = (self.shift**2).sum(1, keepdims=True) - 2 * on_shift
        stretched = jnp.expm1(-2 * self.stretch) * (on_axis - self.shift_on_axis) ** 2
        quadratic = jnp.expm1(-2 * self.size) * squares + jnp.exp(-2 * self.size) * (moved + stretched)
        return -quadratic / 2 - (dimension * self.size + self.stretch)


def standard_draws(dimension: int) -> np.ndarray:
    """Evenly spread values of two coordinates of a standard normal, and of its squared length."""
    levels = (0.5 + np.arange(1, 1025) * 1.2207440846 ** -np.arange(1.0, 4)[:, None]) % 1
    first, second = special.ndtri(0.5 + levels[0] / 2), special.ndtri(levels[1]) * (dimension > 1)
    rest = 2 * special.gammaincinv(dimension / 2 - 1, levels[2]) if dimension > 2 else 0.0
    squares = first**2 + second**2 + rest
    return np.concatenate([[first, second, squares], [-first, -second, squares]], 1)


def live_moves(cloud: Cloud, known_cov: bool) -> Array:
    shifts = cloud.live & cloud.centred
    return shifts if known_cov else jnp.concatenate([shifts, cloud.live, jnp.ones(2, bool)])


def arena_at(point: Whitened, cloud: Cloud, loss: Loss, known_cov: bool, draws: Array) -> Arena:
    width, shares = len(cloud.live), cloud.counts / cloud.counts.sum()
    z = cloud.points - point.loc if known_cov else product(cloud.points - point.loc, point.inverse_root.T)
    local = not isinstance(loss, RatioLoss)

    def moved(step: Array) -> Whitened:
        mean = point.loc + product(point.root, step[:width])
        if known_cov:
            return point._replace(loc=mean)
        change = step[width:].reshape(width, width)
        root = product(point.root, jnp.eye(width) + change + product(change, change) / 2)
        return Whitened.of(mean, damped(product(root, root.T)))

    if known_cov and local:
        central = (z**2).sum(1) < eps() ** 1.5
        return voting_arena(Votes(z, shares * ~central, (shares * central).sum()), cloud.live, moved)

    z = z * jnp.minimum(1e8 / lengths(z), 1.0)
    table = tuple(each.astype(jnp.float32) for each in (z, (z**2).sum(1), shares))
    dimension = cloud.dimension.astype(jnp.float32)

    def challengers(moves: Array) -> _Challengers:
        rivals = _Challengers.of(directions(moves) * _NEAR if local else moves, cloud)
        return _Challengers(*(each.astype(jnp.float32) for each in rivals))

    def vote(
        rivals: _Challengers, on_shift: Array, on_axis: Array, squares: Array, softness: Array | None
    ) -> Array:
        ratios = rivals.log_ratios(on_shift, on_axis, squares, dimension)
        if isinstance(loss, RatioLoss):
            return loss.vote(ratios) / 2
        if softness is None:
            return jnp.where(ratios > 0, 0.5, -0.5).astype(ratios.dtype)
        # Scaled so that a far row still feels the boundary come near.
        sharpness = (0.4 / (_NEAR * softness)).astype(ratios.dtype) * (
            1 / jnp.maximum(squares / (2 * dimension), 1.0)
        )
        scaled = jnp.clip(ratios * sharpness, -1, 1)
        return scaled * (1 - jnp.abs(scaled) / 2)

    def count(moves: Array, softness: Array | None, block: tuple[Array, Array, Array]) -> Array:
        rivals, (z, squares, shares) = challengers(moves), block
        votes = vote(rivals, product(rivals.shift, z.T), product(rivals.axis, z.T), squares, softness)
        return product(votes, shares).astype(float)

    def unexpected(moves: Array, softness: Array | None) -> Array:
        rivals, (first, second, squares) = challengers(moves), draws.astype(jnp.float32)
        across = lengths(rivals.shift - rivals.shift_on_axis * rivals.axis)
        votes = vote(rivals, rivals.shift_on_axis * first + across * second, first, squares, softness)
        return -row_totals(votes).astype(float) / len(first) if local else jnp.zeros(len(moves))

    def statistic(moves: Array) -> Array:
        return sum_rows(lambda block: count(moves, None, block), table, BLOCK) + unexpected(moves, None)

    def slopes(moves: Array, softness: Array) -> Array:
        def gradient(part: Callable[..., Array], *block: Any) -> Array:
            return jax.grad(lambda moves: part(moves, softness, *block).sum())(moves)

        return sum_rows(lambda block: gradient(count, block), table, BLOCK) + gradient(unexpected)

    def heading(moves: Array, shares: Array) -> Array:
        rivals = _Challengers.of(moves, cloud)
        change = product(rivals.axis.T * shares * rivals.stretch[:, 0], rivals.axis)
        change += jnp.diag(cloud.live * summed_moves(rivals.size, shares))
        return jnp.append(summed_moves(rivals.shift, shares), change)

    return Arena(statistic, slopes, summed_moves if known_cov else heading, moved, local)
