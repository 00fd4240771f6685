"""Optax moves a swarm of challengers up a smoothed T, and the estimate towards the strongest of them.

That direction is the expected gradient of the criterion. The sample's own gradient vanishes wherever no
observation is about to change its vote, which is where plain descent-ascent stalls.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps
from jax_ell.numerics.linear import directions, lengths

# A challenger lives for one round at each of these softnesses, which also set the length of its steps.
_SOFTNESS = (0.6, 0.25, 0.1, 0.04)
_ASCENT_STEPS = 3
# The points kept: the best so far, the best of this descent, and where the descent is.
_INCUMBENT, _BEST, _CURRENT = range(3)


class Arena(NamedTuple):
    """The game at one estimate. A challenger is a move from it, of length 1 for one standard deviation.

    Attributes:
        statistic: T per unit of weight for each move.
        slopes: the gradient in each move of T, smoothed with that move's softness.
        heading: the step of the estimate for a weighted sum of moves.
        moved: the estimate after a step.
        local: whether T is its limit for short moves, so that only their direction counts.
        sweep: the best move in the plane of two, if that can be found exactly.
    """

    statistic: Callable[[Array], Array]
    slopes: Callable[[Array, Array], Array]
    heading: Callable[[Array, Array], Array]
    moved: Callable[[Array], Any]
    local: bool
    sweep: Callable[[Array, Array], Array] | None = None


class _State(NamedTuple):
    points: Any
    criteria: Array
    champions: Array
    swarm: Array
    memory: Array
    descent: Any


class _Round(NamedTuple):
    """A round challenges the point in `slot`, and then moves it at `pace` if that is not 0."""

    slot: Array
    pace: Array
    restarts: Array


def find_estimate(
    arena_at: Callable[[Any], Arena], starts: Any, live: Array, rows: int, optimizer: Any, moves: bool
) -> Any:
    """The estimate, and the move to its strongest challenger.

    `starts` stacks one point or two, the more trusted first. `live` masks the coordinates of a move.
    Unless the estimate `moves`, it is only challenged.
    """
    count = len(jax.tree.leaves(starts)[0])
    brood, plan = _plan(rows, len(live), count > 1, moves)
    softness = np.repeat(_SOFTNESS, brood)[:, None]
    ascent = optax.sgd(1.0, momentum=0.3)
    optimizer = optax.with_extra_args_support(
        optax.sgd(1.0, momentum=0.3) if optimizer is None else optimizer
    )

    def fresh(noise: Array) -> Array:
        return directions(noise[:, 1:] * live) * 2 * jnp.exp(-3 * jnp.abs(noise[:, :1]))

    def climb(arena: Arena, swarm: Array) -> Array:
        def step(carry: tuple[Array, Any], _: None) -> tuple[tuple[Array, Any], None]:
            swarm, state = carry
            slopes = -arena.slopes(swarm, softness)
            updates, state = ascent.update(
                directions(jnp.nan_to_num(slopes, posinf=0, neginf=0) * live), state
            )
            swarm = optax.apply_updates(swarm, updates * softness * lengths(swarm))
            return (swarm * jnp.minimum(4 / lengths(swarm), 1), state), None

        return lax.scan(step, (swarm, ascent.init(swarm)), length=_ASCENT_STEPS)[0][0]

    def play(state: _State, turn: tuple[_Round, Array]) -> tuple[_State, None]:
        now, noise = turn
        # Each descent starts from the winner so far.
        order = jnp.where(now.restarts, jnp.argmin(state.criteria), np.arange(3))
        points, criteria, champions = take(state[:3], order)
        criteria = jnp.where(now.restarts & (np.arange(3) != _INCUMBENT), jnp.inf, criteria)
        point, champion = take((points, champions), now.slot)
        arena = arena_at(point)

        # The young are strangers and variations on the champion, and one of the old is the champion itself.
        strangers = fresh(noise)
        variations = champion + strangers * lengths(champion)
        young = jnp.where(np.arange(brood)[:, None] % 2, variations, strangers[:brood])
        swarm = climb(arena, jnp.concatenate([young, state.swarm[: -brood - 1], champion[None]]))
        pool = jnp.concatenate([swarm, state.memory, champions])
        if arena.sweep is not None:
            pool = jnp.concatenate([pool, arena.sweep(champion, strangers[-1])[None]])
        values = arena.statistic(pool)
        broken, values = jnp.isnan(values).all(), jnp.where(jnp.isnan(values), -1.0, values)
        champion, value = pool[jnp.argmax(values)], jnp.where(broken, jnp.inf, jnp.maximum(values.max(), 0.0))

        # TV falls by 0.4 for each standard deviation moved. The other losses are quadratic.
        reach = now.pace * jnp.minimum(value / 0.4 if arena.local else 2 * jnp.sqrt(value), 1.0)
        shares = jax.nn.softmax(values / (0.25 * now.pace * value + eps()))
        slope = jnp.where(now.pace > 0, -arena.heading(directions(pool), shares), 0.0)
        step, descent = optimizer.update(
            slope,
            state.descent,
            0 * slope,
            value=value,
            grad=slope,
            value_fn=lambda step: value + _bowl(step, slope),
        )
        following = _where(broken, take(points, _INCUMBENT), arena.moved(reach * jnp.nan_to_num(step)))

        descending, slots = now.pace > 0, np.arange(3)
        record = descending & (value < criteria[_BEST]) & (slots == _BEST)
        known = jnp.where(criteria < jnp.inf, jnp.maximum(criteria, value), value)
        points = _where(descending & (slots == _CURRENT), following, _where(record, point, points))
        return _State(
            points,
            jnp.where(record, value, jnp.where(~descending & (slots == now.slot), known, criteria)),
            _where(record | (slots == now.slot), champion, champions),
            swarm,
            jnp.concatenate([champion[None], state.memory[:-1]]),
            _where(descending, descent, state.descent),
        ), None

    random = np.random.default_rng(0)
    noise = jnp.asarray(
        random.normal(size=(len(plan.slot) + 8, brood, len(live) + 1)).astype(np.float32), float
    )
    swarm, memory = (fresh(part.reshape(4 * brood, -1)) for part in (noise[-4:], noise[-8:-4]))
    step = jax.eval_shape(lambda: arena_at(take(starts, 0)).heading(swarm, swarm[:, 0]))
    state = _State(
        take(starts, np.array([0, count - 1, 0])),
        jnp.full(3, jnp.inf),
        swarm[:3],
        swarm,
        memory,
        optimizer.init(jnp.zeros(step.shape)),
    )
    state, _ = lax.scan(play, state, (plan, noise[:-8]))
    return take((state.points, state.champions), jnp.argmin(state.criteria))


def strongest(arena: Arena, move: Array, other: Any, statistic: Callable[[Any], Array], rows: int) -> Any:
    """Of the challengers along `move` and the point `other`, that with the greatest exact T, and its T."""
    shortest = max(0.003 / rows, eps() ** 0.5)
    radii = [0.4, 0.1, 0.02, 30 * shortest, shortest] if rows <= 2048 else [0.1, shortest]
    unit = directions(move) if arena.local else move
    sizes = np.array(radii if arena.local else [2, 1.25, 1, 0.8] if rows <= 2048 else [1.0])
    rivals = jax.vmap(lambda size: arena.moved(arena.heading(size * unit[None], jnp.ones(1))))(sizes)
    rivals = jax.tree.map(lambda many, one: jnp.concatenate([many, one[None]]), rivals, other)
    values = lax.map(statistic, rivals)
    best = jnp.argmax(jnp.where(jnp.isnan(values), -jnp.inf, values))
    return take((rivals, values), best)


def _plan(rows: int, size: int, second: bool, moves: bool) -> tuple[int, _Round]:
    """The challengers born in each round, and the rounds. Small problems can afford more of both."""
    brood, cycles, steps = (8, 3, 20) if rows <= 512 else (4, 2, 20) if rows <= 4096 else (4, 1, 12)
    cycles, judging = cycles * (3 if size <= 2 else 1), 3 if rows <= 4096 else 2
    rounds = [(_INCUMBENT, 0.0, False)] * (4 if moves else 16) + [(_BEST, 0.0, False)] * (4 if second else 0)
    for cycle in range(cycles * moves):
        paces = np.geomspace((0.7, 0.3, 1.5)[cycle % 3], 0.06, steps)
        rounds += [(_CURRENT, pace, k == 0) for k, pace in enumerate(paces)]
        rounds += [(slot, 0.0, False) for slot in (_CURRENT, _BEST, _INCUMBENT) for _ in range(judging)]
    slots, paces, restarts = map(np.array, zip(*rounds, strict=True))
    return brood, _Round(slots, paces, restarts)


def _bowl(step: Array, slope: Array) -> Array:
    """A local model of the criterion, for an optimiser that searches along a line."""
    return (step * (slope + step / 2)).sum()


def _where(condition: Array, chosen: Any, other: Any) -> Any:
    """Leaf by leaf, with the condition along the leading axes of `other`."""

    def choose(first: Array, second: Array) -> Array:
        axes = tuple(range(jnp.ndim(condition), jnp.ndim(second)))
        return jnp.where(jnp.expand_dims(condition, axes), first, second)

    return jax.tree.map(choose, chosen, other)
