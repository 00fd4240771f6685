"""Figures for mixtures: the distance of each order, and components in a plane."""

from typing import Any

import numpy as np

from jax_ell.plotting.densities import axes_or_new, draw_legend

_MOST_POINTS = 5000


def draw_distances(distances: np.ndarray, threshold: float, order: int, ax: Any) -> Any:
    ax = axes_or_new(ax)
    orders = np.arange(1, len(distances) + 1)
    ax.plot(orders, distances, marker="o", label="least L1 distance to the data")
    ax.axhline(threshold, color="0.4", linestyle="--", label="an order fits below this")
    ax.plot(
        order,
        distances[order - 1],
        "o",
        color="C3",
        fillstyle="none",
        markersize=13,
        label=f"chosen: {order}",
    )
    ax.set(xlabel="order", ylabel="L1 distance", xticks=orders)
    ax.set_ylim(bottom=0)
    ax.spines[["top", "right"]].set_visible(False)
    draw_legend(ax)
    return ax


def draw_ellipses(
    locs: np.ndarray,
    covs: np.ndarray,
    values: np.ndarray,
    flagged: np.ndarray,
    axes: tuple[str, ...],
    ax: Any,
) -> Any:
    """Normal components over the data, on the two axes that separate the components most."""
    ax = axes_or_new(ax)
    deviations = np.sqrt(np.diagonal(covs, axis1=1, axis2=2))
    shown = np.sort(np.argsort(-np.ptp(locs, axis=0) / deviations.mean(0), kind="stable")[:2])
    low, high = (locs - 6 * deviations).min(0)[shown], (locs + 6 * deviations).max(0)[shown]
    visible = ((values[:, shown] >= low) & (values[:, shown] <= high)).all(1)
    draw_points(values[:, shown], flagged, visible, ax)
    circle = 2 * np.exp(2j * np.pi * np.linspace(0, 1, 129)).view(float).reshape(-1, 2)
    for k, (loc, cov) in enumerate(zip(locs[:, shown], covs[:, shown][..., shown], strict=True)):
        ax.plot(
            *(loc + circle @ np.linalg.cholesky(cov).T).T,
            color="C0",
            label=None if k else "two standard deviations",
        )
    ax.set_xlabel(axes[shown[0]], parse_math=False)
    ax.set_ylabel(axes[shown[1]], parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    draw_legend(ax)
    return ax


def draw_points(values: np.ndarray, flagged: np.ndarray, visible: np.ndarray, ax: Any) -> None:
    """Two columns, with the flagged rows marked and those that are not `visible` counted in the legend."""
    for mask, label, style in (
        (~flagged, "data", {"color": "0.6", "marker": "."}),
        (flagged, "set aside", {"color": "C3", "marker": "x"}),
    ):
        if mask.any():
            points, hidden = values[mask & visible], np.count_nonzero(mask & ~visible)
            label += f" ({mask.sum():,}" + (f", {hidden:,} outside this view)" if hidden else ")")
            ax.plot(
                *points[:: len(points) // _MOST_POINTS + 1].T,
                linestyle="",
                markersize=4,
                label=label,
                **style,
            )
