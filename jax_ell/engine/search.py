"""The row of an antisymmetric matrix with the least maximum, from few of its entries.

Any entry T(i,j) bounds the maximum of row i from below, and −T(i,j) that of row j. One full row bounds
the answer from above, and every row already known to exceed it leaves the pool. The search ends when
the pool is empty, so its answer is the dense one however well or badly it chose its pairs.

It works in passes of three kinds. They share one loop and one call of T, which keeps compilation short,
and no `cond`, which keeps `vmap` fast:

- WALK moves one leader towards a good start, by challengers at every distance.
- ROW computes the leader's full row.
- SIFT tries a few challengers against everyone in the pool, nearest first.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jax_ell.engine.lattice import MOVES, Lattice
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array

WALK, ROW, SIFT, DONE = range(4)
_NOBODY = 2**31 - 1
_VETERANS = 16


class Minimax(NamedTuple):
    """`contenders` marks the rows not shown to exceed the least maximum by more than ε."""

    index: Array
    criterion: Array
    challenger: Array
    contenders: Array
    pairs: Array
    sound: Array


class _Evidence(NamedTuple):
    """For each position, a lower bound on its criterion and the challenger that gave it."""

    bound: Array
    rival: Array
    pairs: Array
    sound: Array


class _Pick(NamedTuple):
    """A running maximum, with the lowest index that attains it and that candidate's position."""

    value: Array
    index: Array
    position: Array

    def updated(self, values: Array, indices: Array, positions: Array) -> "_Pick":
        values, indices, positions = (
            jnp.append(new, old) for new, old in zip((values, indices, positions), self, strict=True)
        )
        k = jnp.argmin(jnp.where(values == values.max(), indices, _NOBODY))
        return _Pick(values[k], indices[k], positions[k])


class _State(NamedTuple):
    evidence: _Evidence
    pool: Array
    pool_size: Array
    kind: Array
    leader: Array
    # The next move of this kind of pass, and how many each row tries.
    turn: Array
    width: Array
    # Pairs sifted since the pool last halved, and its size then.
    stalled: Array
    stalled_at: Array
    # The walk's best stop, and the best full row with its strongest challenger. Values are negated.
    start: _Pick
    best: _Pick
    challenger: _Pick
    # The strongest challengers of recent passes, newest first.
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
    size, order = len(lattice.order), lattice.order
    slots = jnp.arange(step, dtype=jnp.int32)
    count = jnp.asarray(count, jnp.int32)
    walk_width = jnp.minimum(count // 8, max(step // 2, 64))
    walk_moves = jnp.clip(count // 2, 2 * walk_width, 16 * walk_width)
    nothing = _Pick(jnp.asarray(-jnp.inf, float), jnp.int32(_NOBODY), jnp.int32(0))

    def choose_pairs(state: _State, rival: Array, slot: Array) -> tuple[Array, Array, Array]:
        sifting = state.kind == SIFT
        row = jnp.where(
            sifting, take(state.pool, jnp.minimum(lax.div(slot, state.width), size - 1)), state.leader
        )
        attempt = lax.rem(slot, state.width)
        turn = state.turn + attempt
        family = (lattice.starts[1:] <= row[:, None]).sum(1, dtype=jnp.int32) * MOVES
        move = family + (turn & (MOVES - 1))
        far = take(lattice.far.ravel(), move)
        near = take(lattice.near.ravel(), family + (jnp.where(turn < 4, turn, 3 + (turn >> 2)) & (MOVES - 1)))
        veteran = take(state.veterans, (attempt >> 2) & (_VETERANS - 1))
        # After the four closest neighbours, sifting takes turns with places that have done well.
        styles = (
            row + near,
            jnp.where(attempt < 4 * _VETERANS, veteran, veteran + far),
            take(rival, row) + far,
            row + far,
        )
        style = jnp.where(sifting, jnp.where(turn < 4, 0, turn & 3), 3)
        column = lax.select_n(style, *styles) % count
        # For TV the strongest challenger is next door, so the walk favours long strides.
        emphasis = jnp.where(state.kind == WALK, jnp.sqrt(take(lattice.lengths.ravel(), move)), 1.0)
        # Each step of a row samples all of it, so that a losing leader is found out early.
        steps = -(-count // step)
        scattered = ((slot & (step - 1) & -8) * steps) + 8 * (slot // step) + (slot & 7)
        return (
            row,
            jnp.where(state.kind == ROW, jnp.where(scattered < count, scattered, row), column),
            emphasis,
        )

    def evaluate(state: _State, total: Array) -> tuple[_Evidence, _Pick]:
        def advance(carry: tuple[Array, _Evidence, _Pick]) -> tuple[Array, _Evidence, _Pick]:
            done, known, strongest = carry
            wanted = (done + slots < total) | (state.kind == ROW)
            row, column, emphasis = choose_pairs(state, known.rival, done + slots)
            column = jnp.where(wanted, column, row)
            index = take(order, column)
            values = statistic(take(order, row), index)
            sound = known.sound & ~jnp.isnan(values).any()

            sides, rivals, lows = (
                jnp.append(row, column),
                jnp.append(column, row),
                jnp.append(values, -values),
            )
            bound = known.bound.at[sides].max(lows, mode="promise_in_bounds")
            raised = (lows > 0) & (lows == take(bound, sides))
            rival = known.rival.at[jnp.where(raised, sides, size)].set(rivals, mode="drop")
            known = _Evidence(bound, rival, known.pairs + (row != column).sum(), sound)
            return done + step, known, strongest.updated(values * emphasis, index, column)

        def unfinished(carry: tuple[Array, _Evidence, _Pick]) -> Array:
            lost = (state.kind == ROW) & (take(carry[1].bound, state.leader) > epsilon - state.best.value)
            return (carry[0] < total) & ~lost

        return lax.while_loop(unfinished, advance, (jnp.int32(0), state.evidence, nothing))[1:]

    def prune(state: _State, total: Array) -> tuple[Array, Array, _Pick]:
        """Drop who can no longer win from the first `total` of the pool, and find the lowest bound left."""
        limit = epsilon - state.best.value

        def advance(carry: tuple[Array, Array, Array, _Pick]) -> tuple[Array, Array, Array, _Pick]:
            done, kept, pool, lowest = carry
            member = take(pool, jnp.minimum(done + slots, size - 1))
            bound, index = take(state.evidence.bound, member), take(order, member)
            alive = (bound < limit) | ((bound == limit) & (all_ties | (index < state.best.index)))
            alive &= (done + slots < total) & ~((state.kind == ROW) & (member == state.leader))
            place = kept + jnp.cumsum(alive, dtype=jnp.int32)
            pool = pool.at[jnp.where(alive, place - 1, size)].set(member, mode="drop")
            lowest = lowest.updated(
                jnp.where(alive, -bound, -jnp.inf), jnp.where(alive, index, _NOBODY), member
            )
            return done + step, place[-1], pool, lowest

        start = jnp.int32(0), jnp.int32(0), state.pool, nothing
        return lax.while_loop(lambda carry: carry[0] < total, advance, start)[1:]

    def one_pass(state: _State, due: Array) -> _State:
        walking, in_row, sifting = (state.kind == kind for kind in (WALK, ROW, SIFT))
        total = jnp.where(sifting, state.pool_size * state.width, jnp.where(in_row, count, state.width))
        evidence, strongest = evaluate(state, total * due)

        leader = _Pick(-take(evidence.bound, state.leader), take(order, state.leader), state.leader)
        start = _either(walking & (leader.value >= state.start.value), leader, state.start)
        improved = in_row & (
            (leader.value > state.best.value)
            | ((leader.value == state.best.value) & (leader.index < state.best.index))
        )
        state = state._replace(
            evidence=evidence,
            best=_either(improved, leader, state.best),
            challenger=_either(improved, strongest, state.challenger),
        )
        kept, pool, lowest = prune(state, jnp.where(walking | ~due, 0, state.pool_size))
        pool_size = jnp.where(walking, state.pool_size, kept)

        turn = state.turn + jnp.where(in_row, 0, state.width)
        walks_on = walking & (strongest.value > 0) & (turn < walk_moves)
        turn = jnp.where(walking & ~walks_on, 0, turn)
        # A full row costs `count` pairs, so it is due once sifting has spent a like amount in vain.
        progress = ~sifting | (2 * pool_size <= state.stalled_at)
        stalled = jnp.where(progress, 0, state.stalled + total)
        patience = jnp.minimum(count // 2, 256 * jnp.minimum(pool_size, 2**20))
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
    evidence = _Evidence(jnp.zeros(size), positions, jnp.zeros((), int), jnp.asarray(True))
    kind = jnp.where(count > 0, jnp.where(walk_width > 0, WALK, ROW), DONE).astype(jnp.int32)
    width = jnp.maximum(walk_width, 1)
    state = _State(
        evidence,
        positions,
        count,
        kind,
        lattice.centre,
        zero,
        width,
        zero,
        count,
        nothing,
        nothing,
        nothing,
        jnp.full(_VETERANS, lattice.centre),
    )

    # Under `vmap` a pass takes as long as its longest member, even one whose result is discarded. So the
    # searches wait to do their rows together, and those that wait are given no pairs.
    def phase(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, rows = carry

        def due(state: _State) -> Array:
            return (state.kind != DONE) & ((state.kind == ROW) == rows)

        return lax.while_loop(due, lambda state: one_pass(state, due(state)), state), ~rows

    state, _ = lax.while_loop(lambda carry: carry[0].kind != DONE, phase, (state, jnp.asarray(False)))

    criterion = 0.0 - state.best.value
    within = state.evidence.bound <= criterion + epsilon
    contenders = jnp.zeros(size, bool).at[jnp.where(positions < count, order, size)].set(within, mode="drop")
    return Minimax(state.best.index, criterion, state.challenger.index, contenders, *state.evidence[2:])


def _either(condition: Array, chosen: _Pick, otherwise: _Pick) -> _Pick:
    return _Pick(
        *(jnp.where(condition, first, second) for first, second in zip(chosen, otherwise, strict=True))
    )
