"""A response against a predictor, with the fitted middle and a band around it."""

from typing import Any

import numpy as np

from jax_ell.plotting.densities import axes_or_new, draw_legend
from jax_ell.plotting.orders import draw_points


def draw_bands(
    against: np.ndarray, bands: dict[str, np.ndarray], points: np.ndarray, flagged: np.ndarray, ax: Any
) -> Any:
    """Each band has the low, middle and high values at the sorted places `against`."""
    ax = axes_or_new(ax)
    low, _, high = next(iter(bands.values()))
    reach = 4 * (np.nanmax(high) - np.nanmin(low))
    draw_points(
        points,
        flagged,
        (points[:, 1] > np.nanmin(low) - reach) & (points[:, 1] < np.nanmax(high) + reach),
        ax,
    )
    for k, (label, (low, middle, high)) in enumerate(bands.items()):
        ax.plot(
            against,
            middle,
            color=f"C{k}",
            linestyle="--" if k else "-",
            label=f"{label}, with its central 95%",
        )
        ax.fill_between(against, low, high, color=f"C{k}", alpha=0.12, linewidth=0)
    ax.spines[["top", "right"]].set_visible(False)
    draw_legend(ax)
    return ax
