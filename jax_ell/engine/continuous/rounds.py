"""What the rounds of the search share. Each proposes a block of pairs, and learns from their statistics.

A block has one estimate in each row, and `COLUMNS` challengers for it. Challengers are kept as offsets from
the estimate, so that they move with it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jax_ell.engine.continuous import patterns
from jax_ell.engine.continuous.start import Start
from jax_ell.numerics.boundary import Array

COLUMNS = 16
# The finalists, in the order that settles a tie.
CENTRED, GRID, GUESS, REFINED = 0, 1, 7, 2
FINALISTS = 8


class State(NamedTuple):
    point: Array
    radius: Array
    axes: Array
    moves: Array
    # Each column's strongest challenger; its other offset, had it moved with the estimate or stayed; which
    # way it should climb; and the optimiser's step for it.
    offsets: Array
    alternates: Array
    ascents: Array
    climbs: Array
    # The offsets of earlier rounds, newest first.
    met: Array
    # Each finalist, the most that any challenger has scored against it, and that challenger.
    finalists: Array
    scores: Array
    rivals: Array
    # Which finalist `point` is, and which have had a round to themselves.
    current: Array
    probed: Array
    # Along each ray from the point, the furthest found on the flat minimum and the nearest found off it.
    flat: Array
    # The last step, and how many in a row have gone on to the rim.
    heading: Array
    journey: Array
    # The error that rounding may put in T.
    rounding: Array

    def ties(self, values: Array, least: Array) -> Array:
        return values <= least + self.rounding


class Cue(NamedTuple):
    """What the schedule tells a round: a number whose meaning depends on its kind, and fixed noise."""

    setting: Array
    noise: Array


Block = tuple[Array, Array]


def along(steps: Array, axes: Array) -> Array:
    return (steps[..., None] * axes).sum(-2)


def length_of(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(-1, keepdims=True))


@dataclasses.dataclass(frozen=True)
class Round:
    start: Start
    clip: Callable[[Array], Array]
    optimizer: Any
    rows: int

    @property
    def dimension(self) -> int:
        return len(self.start.axes)

    @property
    def ball(self) -> np.ndarray:
        return patterns.ball(self.rows, self.dimension)

    def propose(self, state: State, cue: Cue) -> Block:
        raise NotImplementedError

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        raise NotImplementedError

    def grid(self, state: State) -> Array:
        return state.point + along(state.radius * self.ball, state.moves)

    def challenged(self, state: State, estimates: Array, offsets: Array) -> Block:
        estimates = self.clip(jnp.broadcast_to(estimates, (self.rows, len(state.point))))
        return estimates, estimates[:, None] + along(offsets, state.axes)

    def moved(self, state: State, point: Array, step: Array, shrink: Array, finalist: Array) -> State:
        """Zoom in on `point`, unless the `step` to it went on to the rim of the grid."""
        onward = (step * state.heading).sum() >= 0.3 * length_of(state.heading)[0]
        travelling = (length_of(step)[0] > 0.9) & onward & (point != state.point).any()
        growth = jnp.where((state.journey > 0) & (state.radius < self.start.span), 2.0, 1.0)
        radius = jnp.maximum(state.radius * jnp.where(travelling, growth, shrink), 16 * self.start.shortest)
        return self.entered(state, point, finalist)._replace(
            radius=radius, heading=step, journey=(state.journey + 1) * travelling
        )

    def vacancy(self, state: State) -> Array:
        """The refined finalist that can best be spared."""
        return REFINED + jnp.argmax(state.scores[REFINED:GUESS])

    def entered(self, state: State, point: Array, finalist: Array) -> State:
        return state._replace(
            point=point,
            current=jnp.asarray(finalist, jnp.int32),
            finalists=state.finalists.at[finalist].set(point),
            scores=state.scores.at[finalist].set(0.0),
            rivals=state.rivals.at[finalist].set(point),
            probed=state.probed.at[finalist].set(False),
        )
