"""A density in the plane."""

from typing import Any

import numpy as np

from jax_ell.plotting.densities import axes_or_new, draw_legend
from jax_ell.plotting.orders import draw_points


def draw_plane(
    edges: np.ndarray, heights: np.ndarray, values: np.ndarray, axes: tuple[str, ...], ax: Any
) -> Any:
    """`edges` has a row for each axis, and `values` two columns of data, possibly none."""
    ax = axes_or_new(ax)
    mesh = ax.pcolormesh(*edges, heights.T, cmap="Blues", vmin=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="density")
    if len(values):
        visible: Any = ((values >= edges[:, 0]) & (values <= edges[:, -1])).all(1)
        draw_points(values, np.zeros(len(values), bool), visible, ax)
        ax.lines[-1].set(color="0.2", alpha=0.4, markersize=1.5)
        draw_legend(ax)
    ax.set_xlabel(axes[0], parse_math=False)
    ax.set_ylabel(axes[1], parse_math=False)
    return ax
