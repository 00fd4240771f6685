"""An independent check of a two-parameter fit: a fine grid of challengers, and a tiny ring."""

import jax
import numpy as np

import jax_ell as ell

SIDE, RING = 31, 720


def _around(dist, steps, offsets):
    values = np.array(list(dist.parameters.values())) + offsets @ steps
    return type(dist)(*values.T)


def judge(x, result, steps, loss="tv"):
    """The criterion of the estimate as judged, and the least of any grid point judged in the same way.

    `steps` is a 2×2 matrix whose rows are moves of the parameters. The grid reaches one of each, either way.
    """
    side = np.linspace(-1, 1, SIDE)
    grid = _around(result.dist, steps, np.stack(np.meshgrid(side, side), -1).reshape(-1, 2) + 0.4 / SIDE)
    angles = 2 * np.pi * (np.arange(RING) + 0.3) / RING
    ring = 1e-4 * np.stack([np.cos(angles), np.sin(angles)], 1)

    def criterion(dist):
        pool = [dist[None], grid, _around(dist, steps, ring)]
        return ell.criterion(x, jax.tree.map(lambda *parts: np.concatenate(parts), *pool), loss=loss, at=[0])[
            0
        ]

    # The grid alone bounds each point's criterion from below, so only the lowest need the ring.
    own, bounds = criterion(result.dist), ell.criterion(x, grid, loss=loss)
    best = own
    for index in np.argsort(bounds):
        if bounds[index] >= min(best, own - 0.5):
            break
        best = min(best, criterion(grid[index]))
    return own, best
