"""Densities drawn over a histogram of the data."""

import textwrap
from typing import Any

import numpy as np

FIGURE: dict[str, Any] = {"figsize": (7.5, 4.5), "layout": "constrained"}


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(**FIGURE)[1]


def draw_densities(
    points: np.ndarray,
    curves: dict[str, np.ndarray],
    values: np.ndarray,
    weights: np.ndarray,
    spread: float,
    discrete: bool,
    ax: Any,
) -> Any:
    """`values` are sorted data, possibly none, and `spread` is their typical interquartile range."""
    ax = axes_or_new(ax)
    if len(values):
        total = weights.sum()
        edges = _bin_edges(points[0], points[-1], values, 2 * spread / total ** (1 / 3))
        masses, _ = np.histogram(values, edges, weights=weights)
        hidden = weights[(values < edges[0]) | (values > edges[-1])].sum()
        label = f"data (n = {total:,.10g}" + (f", {hidden:,.10g} outside this view)" if hidden else ")")
        ax.stairs(masses / (total * np.diff(edges)), edges, fill=True, color="0.8", label=label)
    letters = min(round(10.7 * ax.figure.bbox.width / ax.figure.dpi), 80)
    for k, (label, heights) in enumerate(curves.items()):
        style = {"linestyle": "--" if k else "-", "marker": "o" if discrete and len(points) < 100 else ""}
        ax.plot(points, heights, label=textwrap.fill(label, letters), markersize=4, **style)
    ax.set_ylabel("probability" if discrete else "density")
    ax.set_ylim(bottom=0)
    ax.spines[["top", "right"]].set_visible(False)
    draw_legend(ax)
    return ax


def mark_flagged(ax: Any, values: np.ndarray) -> None:
    """Mark `values` along the axis, with an arrowhead at each end that some lie beyond."""
    if not len(values):
        return
    low, high = ax.get_xlim()
    positions = (values - low) / (high - low)
    below, above = values < ax.dataLim.x0, values > ax.dataLim.x1
    style = {"color": "C3", "linestyle": "", "markersize": 6, "transform": ax.transAxes, "clip_on": False}
    # Marks closer than a pixel would only swell a vector file.
    inside = np.unique(positions[~below & ~above].round(3))
    beyond = np.count_nonzero(below | above)
    label = f"flagged ({len(values):,}" + (f", with {beyond:,} beyond the arrowheads)" if beyond else ")")
    ax.plot(inside, np.full(len(inside), 0.02), marker="x", label=label, **style)
    for end, marker, hidden in (0.01, "<", below), (0.99, ">", above):
        if hidden.any():
            ax.plot(end, 0.02, marker=marker, **style)
    draw_legend(ax)


def draw_legend(ax: Any, columns: int = 1) -> None:
    legend = ax.legend(
        frameon=False, loc="lower left", bbox_to_anchor=(0, 1), fontsize="small", ncols=columns
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _bin_edges(low: float, high: float, values: np.ndarray, width: float) -> np.ndarray:
    """Bins of about `width`. For rounded data each holds a whole number of steps, or the bars would alias."""
    width = max(width, (high - low) / 150)
    gaps = np.diff(np.unique(values))
    step = gaps.min() if len(gaps) and gaps.min() > width / 50 else width / 50
    step = min(step, 4 * width)
    width = step * max(round(width / step), 1)
    anchor = values[np.argmin(np.abs(values - low))] - step / 2
    return anchor + width * np.arange(np.floor((low - anchor) / width), np.ceil((high - anchor) / width) + 1)
