"""The rounds that move the estimate."""

import jax.numpy as jnp
import numpy as np

from jax_ell.engine.continuous import patterns
from jax_ell.engine.continuous.refinement import refine
from jax_ell.engine.continuous.rounds import COLUMNS, GRID, GUESS, Block, Cue, Round, State, along, length_of
from jax_ell.numerics.batching import pad
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps, snapped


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
        off_centre = length_of(self.ball - middle)[:, 0] + 1e-6 * np.arange(2 * COLUMNS)
        winner = jnp.argmin(jnp.where(tied, off_centre, jnp.inf))
        return self.moved(state, block[0][winner], jnp.asarray(self.ball)[winner], cue.setting, GRID)


class Refine(Round):
    """Test an ε-grid against the challengers, and let the optimiser move. The setting is the zoom."""

    def propose(self, state: State, cue: Cue) -> Block:
        estimates, moving = self.challenged(state, self.grid(state), state.offsets[None])
        return estimates, jnp.where(self.stays(state), moving[0], moving)

    def stays(self, state: State) -> Array:
        """A challenger well outside the grid owes its strength to its place, and not to its direction."""
        return length_of(state.offsets) > 2 * state.radius

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        finite = jnp.isfinite(values)
        ends = jnp.where(finite, values, 0.0).min(), jnp.where(finite, values, 0.0).max()
        step, climbs = refine(
            self.optimizer,
            self.ball,
            jnp.clip(values, *ends),
            state.ascents,
            0.75,
        )
        point = self.clip(state.point + along(state.radius * step, state.moves))
        stays, left = self.stays(state), state.offsets - state.radius * step
        return self.moved(state, point, step, cue.setting, self.vacancy(state))._replace(
            offsets=jnp.where(stays, left, state.offsets),
            alternates=jnp.where(stays, state.offsets, left),
            climbs=climbs,
        )
