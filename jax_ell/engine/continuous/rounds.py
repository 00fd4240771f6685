"""The kinds of round in the search. Each proposes a block of pairs, and learns from their statistics.

A block has one estimate in each row, and `COLUMNS` challengers for it. Challengers are kept as offsets from
the estimate, so that they move with it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.engine.continuous import patterns
from jax_ell.engine.continuous.refinement import refine
from jax_ell.engine.continuous.start import Start
from jax_ell.numerics.batching import pad
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, eps, snapped

COLUMNS = 16
# The finalists, in the order that settles a tie.
CENTRED, GRID, GUESS, REFINED = 0, 1, 7, 2
FINALISTS = 8
REACH = 3.0


class State(NamedTuple):
    point: Array
    radius: Array
    axes: Array
    moves: Array
    # Each column's strongest challenger; where it would be had it moved with the estimate or not, whichever it
    # did not; which way it should climb; and the optimiser's step for it.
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


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(-1, keepdims=True))


@dataclasses.dataclass(frozen=True)
class Round:
    """The radius never falls below `smoothing`, if that is given."""

    start: Start
    clip: Callable[[Array], Array]
    optimizer: Any
    rows: int
    smoothing: Array | None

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
        onward = (step * state.heading).sum() >= 0.3 * _length(state.heading)[0]
        travelling = (_length(step)[0] > 0.9) & onward & (point != state.point).any()
        growth = jnp.where((state.journey > 0) & (state.radius < self.start.span), 2.0, 1.0)
        least = 16 * self.start.shortest if self.smoothing is None else self.smoothing
        radius = jnp.maximum(state.radius * jnp.where(travelling, growth, shrink), least)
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


class Measure(Round):
    """Space the axes evenly in the loss's own distance, which this round gets in place of T."""

    def propose(self, state: State, cue: Cue) -> Block:
        steps = np.resize(np.eye(self.dimension), (self.rows, self.dimension))
        return self.challenged(
            state, state.point, steps[:, None] * np.resize([0.1, -0.1, 0.2, -0.2], COLUMNS)[:, None]
        )

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        near, far = jnp.log(values[: self.dimension, :4].reshape(-1, 2, 2).max(2)).T
        # A distance grows as the step to some power: 1 for TV, and 2 for a squared one.
        stretch = jnp.exp((near.mean() - near) * np.log(2) / (far - near).mean())
        stretch = jnp.where(jnp.isfinite(stretch), snapped(jnp.clip(stretch, 0.5, 2)), 1.0)[:, None]
        return state._replace(axes=state.axes * stretch, moves=state.moves * stretch)


class Tournament(Round):
    """Test every two points of an ε-grid, and zoom in on the exact winner. The setting is the zoom."""

    @property
    def ball(self) -> np.ndarray:
        """As many points as one block can pair off."""
        return patterns.ball(2 * COLUMNS, self.dimension)

    def opponents(self, direction: int) -> np.ndarray:
        return (np.arange(2 * COLUMNS)[:, None] + direction * np.arange(1, COLUMNS + 1)) % (2 * COLUMNS)

    def propose(self, state: State, cue: Cue) -> Block:
        grid, others = self.grid(state), self.start.points[1:]
        # The other starts take the place of the grid's inner points, until a round has chosen among them.
        entrants = grid.at[1 : 1 + len(others)].set(others)
        grid = self.clip(jnp.where(state.current == GUESS, entrants, grid))
        return pad((grid, grid[self.opponents(1)]), self.rows)

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        values = values[: 2 * COLUMNS]
        against = jnp.maximum(values, -values[self.opponents(-1), np.arange(COLUMNS)])
        criteria = jnp.maximum(against.max(1), 0.0)
        # Close candidates cross at a point that is known to few digits. No tie is as wide as an observation.
        size = jnp.where(jnp.isfinite(values), jnp.abs(values), 0.0).max()
        rounding = jnp.minimum(size * min(eps() ** 0.39, 1e-4), 0.2)
        state = state._replace(rounding=jnp.where(state.current == GUESS, rounding, state.rounding))
        tied = state.ties(criteria, criteria.min())
        middle = (self.ball * tied[:, None]).sum(0) / tied.sum()
        off_centre = _length(self.ball - middle)[:, 0] + 1e-6 * np.arange(2 * COLUMNS)
        winner = jnp.argmin(jnp.where(tied, off_centre, jnp.inf))
        return self.moved(state, block[0][winner], jnp.asarray(self.ball)[winner], cue.setting, GRID)


class Challenge(Round):
    """Seek stronger challengers, a sector for each column. The setting is the least offset."""

    @property
    def local(self) -> slice:
        """The rows that try opposite pairs of small changes. The rest, after the first three, start afresh."""
        return slice(3, self.rows // 2 + 1 if self.dimension <= 3 else self.rows - 5)

    def nudges(self, cue: Cue) -> Array:
        noise = cue.noise[self.local][::2, :, 1:]
        return jnp.stack([noise, -noise], 1).reshape(-1, *noise.shape[1:])

    def offsets(self, state: State, cue: Cue) -> Array:
        nearest = jnp.maximum(state.radius * cue.setting, self.start.shortest)
        size, sector = _length(state.offsets), 0.1 if self.dimension <= 2 else 0.3
        nudges = self.nudges(cue)
        widths = np.geomspace(0.2, 0.004 if self.dimension <= 2 else 0.05, len(nudges) // 2).repeat(2)
        nearby = state.offsets + size * nudges * widths[:, None, None]
        climbed = state.offsets + size * sector * state.climbs
        kept = jnp.concatenate([jnp.stack([state.offsets, state.alternates, climbed]), nearby])
        # Scaling a challenger towards the estimate keeps its direction, which for TV is what matters.
        kept = kept.at[-2:].set(state.offsets * np.array([1e-9, 0.3])[:, None, None])
        kept *= jnp.maximum(divide(nearest, _length(kept)), 1.0)

        noise = cue.noise[self.local.stop :]
        # Along an axis itself, T may differ by every gross outlier from its value at any angle.
        spreads = np.append([0.0, 0.1], np.ones(len(noise) - 2))
        fresh = patterns.sphere(COLUMNS, self.dimension) + sector * spreads[:, None, None] * noise[..., 1:]
        share = jnp.clip(noise[..., :1], 0, 1) * (spreads > 0)[:, None, None]
        lengths = jnp.where(share > 0, REACH * jnp.maximum(nearest / REACH, self.floor) ** share**2, nearest)
        return jnp.concatenate([kept, fresh * divide(lengths, _length(fresh))])

    @property
    def floor(self) -> float:
        return 0.0 if self.dimension == 1 else 1e-3

    def propose(self, state: State, cue: Cue) -> Block:
        return self.challenged(state, state.point, self.offsets(state, cue))

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        tried, columns = self.offsets(state, cue), np.arange(COLUMNS)
        # Of equally strong challengers the nearest is kept, since it finds the edge of a flat minimum.
        strongest = jnp.argmin(
            jnp.where(state.ties(values.max(0), values), _length(tried)[..., 0], jnp.inf), 0
        )
        offsets, scores = tried[strongest, columns], values[strongest, columns]
        rises = values[self.local][:-2:2] - values[self.local][1:-2:2]
        rises = jnp.where(jnp.isfinite(rises) & (jnp.abs(rises) > state.rounding), rises, 0.0)
        ascents = (rises[..., None] * self.nudges(cue)[:-2:2]).sum(0)
        column = jnp.argmax(scores)
        raised = (np.arange(FINALISTS) == state.current) & (scores[column] > state.scores)
        return state._replace(
            offsets=offsets,
            ascents=snapped(divide(ascents, _length(ascents))),
            met=jnp.concatenate([offsets, state.met[:-COLUMNS]]),
            scores=jnp.where(raised, scores[column], state.scores),
            rivals=jnp.where(raised[:, None], block[1][strongest[column], column], state.rivals),
            probed=state.probed | (np.arange(FINALISTS) == state.current),
        )


class Refine(Round):
    """Test an ε-grid against the challengers, and let the optimiser move. The setting is the zoom."""

    def propose(self, state: State, cue: Cue) -> Block:
        estimates, moving = self.challenged(state, self.grid(state), state.offsets[None])
        return estimates, jnp.where(self.stays(state), moving[0], moving)

    def stays(self, state: State) -> Array:
        """A challenger well outside the grid owes its strength to its place, and not to its direction."""
        return _length(state.offsets) > 2 * state.radius

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        finite = jnp.isfinite(values)
        ends = jnp.where(finite, values, 0.0).min(), jnp.where(finite, values, 0.0).max()
        step, climbs = refine(
            self.optimizer,
            self.ball,
            jnp.clip(values, *ends),
            state.ascents,
            0.75 if self.smoothing is None else 0.0,
        )
        point = self.clip(state.point + along(state.radius * step, state.moves))
        stays, left = self.stays(state), state.offsets - state.radius * step
        return self.moved(state, point, step, cue.setting, self.vacancy(state))._replace(
            offsets=jnp.where(stays, left, state.offsets),
            alternates=jnp.where(stays, state.offsets, left),
            climbs=climbs,
        )


class Centre(Round):
    """Find how far the criterion stays flat along each axis. The setting is 0 first, and 2 last."""

    @property
    def reach(self) -> Array:
        return 2 * self.start.span

    def distances(self, state: State, cue: Cue) -> Array:
        """For each ray, increasing distances to try."""
        count = self.rows // (2 * self.dimension)
        inside, outside = state.flat[..., None]
        even = inside + (outside - inside) * np.arange(1, count + 1) / (count + 1)
        return jnp.where(cue.setting == 0, self.reach * 3.5 ** np.arange(1.0 - count, 1), even)

    def propose(self, state: State, cue: Cue) -> Block:
        rays = np.concatenate([np.eye(self.dimension), -np.eye(self.dimension)])
        steps = (self.distances(state, cue)[..., None] * rays[:, None]).reshape(-1, self.dimension)
        steps = jnp.pad(steps, ((0, self.rows - len(steps)), (0, 0)))
        estimates, challengers = self.challenged(
            state, state.point + along(steps, state.moves), state.offsets[None]
        )
        # The edge of the flat minimum is set by a near challenger, which moves, or by a far one, which stays.
        placed = state.point + along(state.offsets, state.axes)
        challengers = jnp.where(_length(state.offsets) > 0.02, placed, challengers)
        return estimates, challengers.at[:, 0].set(state.point)

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        distances = self.distances(state, cue)
        level = state.ties(values.max(1), state.scores[state.current])[: distances.size].reshape(
            distances.shape
        )
        known = jnp.where(cue.setting == 0, self.reach * np.array([[0.0], [1.0]]), state.flat)
        outside = jnp.minimum(jnp.where(level, jnp.inf, distances).min(1), known[1])
        inside = jnp.maximum(jnp.where(distances < outside[:, None], distances, 0.0).max(1), known[0])
        state = state._replace(flat=jnp.stack([inside, outside]))

        ahead, behind = inside.reshape(2, -1)
        resolution, bounded = (
            (outside - inside).reshape(2, -1).max(0),
            (outside < self.reach).reshape(2, -1).all(0),
        )
        # A minimum that is flat out of reach has no centre, and a centre within the resolution is no news.
        news = bounded & (jnp.abs(ahead - behind) > resolution)
        centre = self.clip(state.point + along(jnp.where(news, (ahead - behind) / 2, 0.0), state.moves))
        # A guess such as the median may be the very centre, which bisection can only approach.
        exact = (
            bounded.all()
            & (jnp.abs(self.start.guess - centre) <= 2 * along(resolution, jnp.abs(state.moves))).all()
        )
        exact &= state.ties(state.scores[GUESS], state.scores[state.current])
        centred = self.entered(state, jnp.where(exact, self.start.guess, centre), CENTRED)
        moves = (cue.setting == 2) & (news.any() | exact)
        return jax.tree.map(lambda new, old: jnp.where(moves, new, old), centred, state)


class Judge(Round):
    """Test every finalist against the challengers met, and go to the best. A setting of 1 is final."""

    def propose(self, state: State, cue: Cue) -> Block:
        placed = jnp.concatenate([state.finalists, state.rivals, self.start.points[1:]])
        moving = state.finalists[:, None] + along(state.met, state.axes)
        challengers = jnp.concatenate([jnp.broadcast_to(placed, (FINALISTS, *placed.shape)), moving], 1)
        rows = self.rows // FINALISTS
        challengers = challengers[:, : rows * COLUMNS].reshape(self.rows, COLUMNS, -1)
        return jnp.repeat(state.finalists, rows, 0), challengers

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        values, challengers = values.reshape(FINALISTS, -1), block[1].reshape(FINALISTS, -1, len(state.point))
        raised = values.max(1) > state.scores
        scores = jnp.where(raised, values.max(1), state.scores)
        rivals = jnp.where(raised[:, None], challengers[np.arange(FINALISTS), values.argmax(1)], state.rivals)
        eligible = jnp.where(state.probed | (cue.setting == 0), scores, jnp.inf)
        best = jnp.argmax(state.ties(eligible, eligible.min())).astype(jnp.int32)
        return state._replace(scores=scores, rivals=rivals, current=best, point=state.finalists[best])
