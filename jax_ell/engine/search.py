"""The row of an antisymmetric matrix with the least maximum, from few of its entries.

Any entry T(i,j) bounds the maximum of row i from below, and −T(i,j) that of row j. One full row bounds
the answer from above, and every row already known to exceed it leaves the pool. The search ends when
the pool is empty, so its answer is the dense one however well or badly it chose its pairs. Without the
second kind of bound, the same search serves any non-negative matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jax_ell.engine.lattice import Lattice
from jax_ell.engine.passes import (
    DONE,
    ROW,
    SIFT,
    VETERANS,
    WALK,
    Evidence,
    OneSidedPasses,
    Passes,
    Pick,
    State,
)
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array


class Minimax(NamedTuple):
    """`contenders` marks the rows not shown to exceed the least maximum by more than ε.

    `veterans` are the positions of the strongest challengers of the last few passes.
    """

    index: Array
    criterion: Array
    challenger: Array
    contenders: Array
    pairs: Array
    sound: Array
    veterans: Array


def minimax(
    statistic: Callable[[Array, Array], Array],
    lattice: Lattice,
    count: Array,
    epsilon: Array,
    all_ties: Array,
    step: int,
) -> Minimax:
    """Search the first `count` rows, `step` pairs at a time.

    With `all_ties`, every row within `epsilon` of the best is confirmed. Without, a row that could only
    tie with an earlier one is left among the contenders.
    """
    count = jnp.asarray(count, jnp.int32)
    return _search(Passes(statistic, lattice, count, epsilon, all_ties, step, count))


def one_sided_minimax(
    statistic: Callable[[Array, Array], Array], size: int, count: Array, columns: Array, step: int
) -> Minimax:
    """The first of `count` rows, out of `size`, with the least maximum over the `columns`."""
    rows = Lattice(jnp.arange(size, dtype=jnp.int32), None, None, None, None, jnp.int32(0))
    count, columns = jnp.asarray(count, jnp.int32), jnp.asarray(columns, jnp.int32)
    return _search(OneSidedPasses(statistic, rows, count, 0.0, False, step, columns))


def _search(passes: Passes) -> Minimax:
    lattice, count, columns, step = passes.lattice, passes.count, passes.columns, passes.step
    size, order = len(lattice.order), lattice.order
    opening, walk_width = passes.opening()
    walk_moves = jnp.clip(count // 2, 2 * walk_width, 16 * walk_width)

    def one_pass(state: State, due: Array) -> State:
        walking, in_row, sifting = (state.kind == kind for kind in (WALK, ROW, SIFT))
        total = jnp.where(sifting, state.pool_size * state.width, jnp.where(in_row, columns, state.width))
        evidence, strongest = passes.evaluate(state, total * due)

        leader = Pick(-take(evidence.bound, state.leader), take(order, state.leader), state.leader)
        start = leader.where(walking & (leader.value >= state.start.value), state.start)
        improved = in_row & (
            (leader.value > state.best.value)
            | ((leader.value == state.best.value) & (leader.index < state.best.index))
        )
        state = state._replace(
            evidence=evidence,
            best=leader.where(improved, state.best),
            challenger=strongest.where(improved, state.challenger),
        )
        kept, pool, lowest = passes.prune(state, jnp.where(walking | ~due, 0, state.pool_size))
        pool_size = jnp.where(walking, state.pool_size, kept)

        turn = state.turn + jnp.where(in_row, 0, state.width)
        walks_on = walking & (strongest.value > 0) & (turn < walk_moves)
        turn = jnp.where(walking & ~walks_on, 0, turn)
        # A full row costs `columns` pairs, so it is due once sifting has spent a like amount in vain.
        progress = ~sifting | (2 * pool_size <= state.stalled_at)
        stalled = jnp.where(progress, 0, state.stalled + total)
        patience = jnp.minimum(columns // 2, 256 * jnp.minimum(pool_size, 2**20))
        kind = jnp.where(walks_on, WALK, jnp.where(walking | (stalled >= patience), ROW, SIFT))
        members = jnp.maximum(pool_size, 1)
        width = jnp.clip(jnp.maximum(turn // 4, step // members), 1, jnp.maximum(patience // members, 1))
        return state._replace(
            pool=pool,
            pool_size=pool_size,
            kind=jnp.where((pool_size == 0) | ~evidence.sound, DONE, kind).astype(jnp.int32),
            leader=jnp.where(
                walks_on, strongest.position, jnp.where(walking, start.position, lowest.position)
            ),
            turn=turn & (2**20 - 1),
            width=jnp.where(walks_on, walk_width, width),
            stalled=stalled,
            stalled_at=jnp.where(progress, pool_size, state.stalled_at),
            start=start,
            veterans=jnp.where(
                (state.veterans == strongest.position).any(),
                state.veterans,
                jnp.append(strongest.position, state.veterans[:-1]),
            ),
        )

    positions, zero = jnp.arange(size, dtype=jnp.int32), jnp.int32(0)
    state = State(
        evidence=Evidence(jnp.zeros(size), positions, jnp.zeros((), int), jnp.asarray(True)),
        pool=positions,
        pool_size=count,
        kind=jnp.where(count > 0, opening, DONE).astype(jnp.int32),
        leader=lattice.centre,
        turn=zero,
        width=jnp.maximum(walk_width, 1),
        stalled=zero,
        stalled_at=count,
        start=Pick.nothing(),
        best=Pick.nothing(),
        challenger=Pick.nothing(),
        veterans=jnp.full(VETERANS, lattice.centre),
    )

    # Under `vmap` a pass takes as long as its longest member, even one whose result is discarded. So the
    # searches wait to do their rows together, and those that wait are given no pairs.
    def phase(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, rows = carry

        def due(state: State) -> Array:
            return (state.kind != DONE) & ((state.kind == ROW) == rows)

        return lax.while_loop(due, lambda state: one_pass(state, due(state)), state), ~rows

    state, _ = lax.while_loop(lambda carry: carry[0].kind != DONE, phase, (state, jnp.asarray(False)))

    criterion = 0.0 - state.best.value
    within = state.evidence.bound <= criterion + passes.epsilon
    contenders = jnp.zeros(size, bool).at[jnp.where(positions < count, order, size)].set(within, mode="drop")
    return Minimax(
        state.best.index, criterion, state.challenger.index, contenders, *state.evidence[2:], state.veterans
    )
