"""The schedule of rounds, and the one loop that runs them.

Every round evaluates one block of the same shape, so the statistic is compiled once, and the number of rounds
does not depend on the data, so no member of a `vmap` waits for another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.continuous import patterns
from jax_ell.engine.continuous.challenge import Challenge
from jax_ell.engine.continuous.judging import Centre, Judge
from jax_ell.engine.continuous.rounds import COLUMNS, FINALISTS, GUESS, Cue, Round, State
from jax_ell.engine.continuous.start import Start
from jax_ell.engine.continuous.zoom import Measure, Refine, Tournament
from jax_ell.numerics.boundary import Array

# From estimates, their challengers, and whether distances are wanted in place of T: the values, and any
# fault of the first estimate or of many challengers.
# A value is ∞ for an unusable estimate, and −∞ for such a challenger.
Evaluate = Callable[[Array, Array, Array], tuple[Array, Array]]
Plan = list[tuple[type[Round], float]]
# It leaves the start where it is.
CHALLENGES: Plan = [(Challenge, 0)] * 4


class Saddle(NamedTuple):
    estimate: Array
    criterion: Array
    challenger: Array
    converged: Array
    fault: Array


def plan(dimension: int, size: int, far_rivals: bool) -> Plan:
    """The rounds for a model of this dimension and about `size` observations.

    With `far_rivals` the estimate is held between a near challenger and a far one, which no one grid has.
    """
    grids: Plan = [(Measure, 0), (Tournament, 0.4), (Tournament, 0.5)]
    if dimension == 1 and far_rivals:
        grids = [(Tournament, 0.4), *[(Challenge, 0), (Refine, 0.65)] * 10, *[(Tournament, 0.2)] * 6]
    elif dimension == 1:
        grids = [(Tournament, 0.2)] * 9

    if dimension == 1:
        zooms, centring = [0.5], [0, 1, 1, 1, 2]
    elif dimension <= 3:
        # The minimum sharpens as the sample grows, so the zoom goes further.
        sharper = [0.5] * 2 * (size > 2048)
        zooms = [0.6, 0.6, 0.6, *[0.7] * (4 * dimension - 6), *sharper, 0.6, 0.7, 0.8, 0.8, 0.7]
        centring = [0, 2]
    else:
        zooms, centring = [0.7] * min(2 * dimension + 4, 32), []
    # Challengers keep their distance while the grid is coarse, as the neighbours in an ε-grid would.
    cycles = [step for k, zoom in enumerate(zooms) for step in ((Challenge, 0.25 * 0.7**k), (Refine, zoom))]
    judging = [(Challenge, 0), (Judge, 0)] * 2 + [(Challenge, 0)]
    centre = [(Centre, setting) for setting in centring] + [(Challenge, 0)]
    return [*grids, *cycles, *judging, *centre, (Judge, 1)]


def find_saddle(
    evaluate: Evaluate,
    start: Start,
    clip: Callable[[Array], Array],
    optimizer: Any,
    schedule: Plan,
    size: int,
) -> Saddle:
    """The point whose strongest challenger is weakest, as far as the search can tell."""
    dimension, rows = len(start.axes), _block_rows(start, size)
    classes = list(dict.fromkeys(kind for kind, _ in schedule))
    kinds = [kind(start, clip, optimizer, rows) for kind in classes]

    def play(state: State, step: tuple[Array, Array, Cue]) -> tuple[State, Array]:
        index, measuring, cue = step
        estimates, challengers = lax.switch(index, [kind.propose for kind in kinds], state, cue)
        block = estimates, clip(challengers)
        values, fault = evaluate(*block, measuring)
        return lax.switch(index, [kind.absorb for kind in kinds], state, cue, block, values), fault

    noise = np.random.default_rng(0).normal(size=(len(schedule), rows, COLUMNS, 1 + dimension))
    noise[..., 0] = np.random.default_rng(1).uniform(-1, 1, noise.shape[:-1])
    steps = (
        np.array([classes.index(kind) for kind, _ in schedule], np.int32),
        np.array([kind is Measure for kind, _ in schedule]),
        Cue(np.array([setting for _, setting in schedule], float), noise),
    )
    state, faults = lax.scan(play, _first_state(start, rows), steps)
    converged = (state.journey < 4) | (state.radius < 0.05)
    # The last round but one is given to the leader alone, so its fault is the estimate's.
    return Saddle(
        state.point, state.scores[state.current], state.rivals[state.current], converged, faults[-2]
    )


def _block_rows(start: Start, size: int) -> int:
    """More where challengers are hard to find: T peaks at an edge, or turns on single observations."""
    dimension = len(start.axes)
    if dimension > 8 or (dimension > 1 and start.edged):
        return 96
    return 64 if dimension == 2 and size <= 2048 else 32


def _first_state(start: Start, rows: int) -> State:
    offsets = jnp.asarray(0.1 * patterns.sphere(COLUMNS, len(start.axes)))
    finalists = jnp.tile(start.guess, (FINALISTS, 1))
    return State(
        point=start.points[0],
        radius=jnp.asarray(start.span, float),
        axes=start.axes,
        moves=start.moves,
        offsets=offsets,
        alternates=offsets,
        ascents=jnp.zeros_like(offsets),
        climbs=jnp.zeros_like(offsets),
        met=jnp.tile(offsets, (rows // FINALISTS, 1)),
        finalists=finalists,
        scores=jnp.full(FINALISTS, jnp.inf, float).at[GUESS].set(0.0),
        rivals=finalists,
        current=jnp.int32(GUESS),
        probed=jnp.zeros(FINALISTS, bool),
        flat=jnp.zeros((2, 2 * len(start.axes))),
        rounding=jnp.zeros(()),
        heading=jnp.zeros(len(start.axes)),
        journey=jnp.int32(0),
    )
