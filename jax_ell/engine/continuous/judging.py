"""The rounds that settle on the answer."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.engine.continuous.rounds import (
    CENTRED,
    COLUMNS,
    FINALISTS,
    GUESS,
    Block,
    Cue,
    Round,
    State,
    along,
    length_of,
)
from jax_ell.numerics.boundary import Array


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
        challengers = jnp.where(length_of(state.offsets) > 0.02, placed, challengers)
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
