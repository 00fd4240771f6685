"""The TV statistic against a near challenger: each observation votes by the side that its score is on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from jax_ell.engine.swarm.search import Arena
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps
from jax_ell.numerics.linear import directions, product
from jax_ell.numerics.rows import sum_rows


class Votes(NamedTuple):
    """2T = Σ mass · sign(score · move) − `pinned`, in shares of the total weight.

    Negative masses stand for what the model itself expects. `pinned` is the share of the observations that
    sit at their mode, and so vote against every move.
    """

    scores: Array
    masses: Array
    pinned: Array


def soft_sign(values: Array, softness: Array | None) -> Array:
    return (
        jnp.sign(values) if softness is None else values / (jnp.abs(values) + softness.astype(values.dtype))
    )


def summed_moves(moves: Array, shares: Array) -> Array:
    return product(shares, moves)


def voting_arena(votes: Votes, live: Array, moved: Callable[[Array], Any]) -> Arena:
    scores = directions(votes.scores) * jnp.sqrt(live.sum())
    # Small problems can tell neighbouring directions apart, and large ones need the speed.
    kind = scores.dtype if len(scores) <= 4096 else jnp.float32
    table = scores.astype(kind), votes.masses.astype(kind)

    def statistic(moves: Array, softness: Array | None) -> Array:
        units = directions(moves).astype(kind)

        def count(block: tuple[Array, Array]) -> Array:
            return (soft_sign(product(units, block[0].T), softness) * block[1]).sum(1)

        return (sum_rows(count, table, 2**15).astype(float) - votes.pinned) / 2

    def sweep(first: Array, second: Array) -> Array:
        """Turn from −second through first to second, adding up the votes as they change."""
        first = directions(first)
        second = directions(second - (second * first).sum() * first)
        along, across = product(jnp.stack([first, second]), scores.T)
        side = jnp.where(across == 0, jnp.sign(along), jnp.sign(across))
        angles, changes = lax.sort(
            (jnp.arctan2(-along * side, across * side), side * votes.masses), num_keys=1
        )
        totals = 2 * jnp.cumsum(changes) - changes.sum()
        gaps = jnp.diff(angles, append=angles[0] + jnp.pi)
        best = jnp.argmax(jnp.where(gaps > 64 * eps(), jnp.abs(totals) + 64 * eps() * gaps, -1.0))
        angle = angles[best] + gaps[best] / 2
        return (jnp.cos(angle) * first + jnp.sin(angle) * second) * jnp.where(totals[best] < 0, -1, 1)

    exact = len(scores) <= 4096 or len(live) <= 2
    return Arena(statistic, summed_moves, moved, True, sweep if exact else None)
