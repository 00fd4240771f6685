"""The round that moves the challengers."""

import jax.numpy as jnp
import numpy as np

from jax_ell.engine.continuous import patterns
from jax_ell.engine.continuous.rounds import COLUMNS, FINALISTS, Block, Cue, Round, State, length_of
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, snapped

# The longest offset that is tried afresh.
REACH = 3.0


class Challenge(Round):
    """Seek stronger challengers, a sector for each column. The setting is the least offset."""

    @property
    def local(self) -> slice:
        """The rows that try opposite pairs of small changes. The later rows start afresh."""
        return slice(3, self.rows // 2 + 1 if self.dimension <= 3 else self.rows - 5)

    def nudges(self, cue: Cue) -> Array:
        noise = cue.noise[self.local][::2, :, 1:]
        return jnp.stack([noise, -noise], 1).reshape(-1, *noise.shape[1:])

    def offsets(self, state: State, cue: Cue) -> Array:
        nearest = jnp.maximum(state.radius * cue.setting, self.start.shortest)
        size, sector = length_of(state.offsets), 0.1 if self.dimension <= 2 else 0.3
        nudges = self.nudges(cue)
        widths = np.geomspace(0.2, 0.004 if self.dimension <= 2 else 0.05, len(nudges) // 2).repeat(2)
        nearby = state.offsets + size * nudges * widths[:, None, None]
        climbed = state.offsets + size * sector * state.climbs
        kept = jnp.concatenate([jnp.stack([state.offsets, state.alternates, climbed]), nearby])
        # Scaling a challenger towards the estimate keeps its direction, which for TV is what matters.
        kept = kept.at[-2:].set(state.offsets * np.array([1e-9, 0.3])[:, None, None])
        kept *= jnp.maximum(divide(nearest, length_of(kept)), 1.0)

        noise = cue.noise[self.local.stop :]
        # Along an axis itself, T may differ by every gross outlier from its value at any angle.
        spreads = np.append([0.0, 0.1], np.ones(len(noise) - 2))
        fresh = patterns.sphere(COLUMNS, self.dimension) + sector * spreads[:, None, None] * noise[..., 1:]
        share = jnp.clip(noise[..., :1], 0, 1) * (spreads > 0)[:, None, None]
        lengths = jnp.where(share > 0, REACH * jnp.maximum(nearest / REACH, self.floor) ** share**2, nearest)
        return jnp.concatenate([kept, fresh * divide(lengths, length_of(fresh))])

    @property
    def floor(self) -> float:
        return 0.0 if self.dimension == 1 else 1e-3

    def propose(self, state: State, cue: Cue) -> Block:
        return self.challenged(state, state.point, self.offsets(state, cue))

    def absorb(self, state: State, cue: Cue, block: Block, values: Array) -> State:
        tried, columns = self.offsets(state, cue), np.arange(COLUMNS)
        # Of equally strong challengers the nearest is kept, since it finds the edge of a flat minimum.
        strongest = jnp.argmin(
            jnp.where(state.ties(values.max(0), values), length_of(tried)[..., 0], jnp.inf), 0
        )
        offsets, scores = tried[strongest, columns], values[strongest, columns]
        rises = values[self.local][:-2:2] - values[self.local][1:-2:2]
        rises = jnp.where(jnp.isfinite(rises) & (jnp.abs(rises) > state.rounding), rises, 0.0)
        ascents = (rises[..., None] * self.nudges(cue)[:-2:2]).sum(0)
        column = jnp.argmax(scores)
        raised = (np.arange(FINALISTS) == state.current) & (scores[column] > state.scores)
        return state._replace(
            offsets=offsets,
            ascents=snapped(divide(ascents, length_of(ascents))),
            met=jnp.concatenate([offsets, state.met[:-COLUMNS]]),
            scores=jnp.where(raised, scores[column], state.scores),
            rivals=jnp.where(raised[:, None], block[1][strongest[column], column], state.rivals),
            probed=state.probed | (np.arange(FINALISTS) == state.current),
        )
