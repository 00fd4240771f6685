"""Where two distributions differ, cell by cell."""

from typing import Any

import numpy as np

from jax_ell.plotting.densities import axes_or_new, draw_legend

_MORE, _FEWER = "#b2182b", "#2166ac"


def draw_cells(
    low: np.ndarray,
    high: np.ndarray,
    scores: np.ndarray,
    extent: np.ndarray | None,
    axes: tuple[str, ...],
    labels: tuple[str, str],
    title: str,
    ax: Any,
) -> Any:
    """A positive score means more of the first label. Unbounded cells are drawn a little past `extent`."""
    ax = axes_or_new(ax)
    placed = ~np.isnan(low[:, 0])
    if not placed.all():
        title += "\n(impossible values add to the distance, and are not drawn)"
    low, high, scores = low[placed], high[placed], scores[placed]
    # The axes that the cells cut most often.
    shown = np.sort(np.argsort(-np.isfinite([low, high]).sum((0, 1)), kind="stable")[:2])
    spans = [_spans(low[:, k], high[:, k], None if extent is None else extent[:, k]) for k in shown]
    if len(shown) == 1:
        _draw_bars(ax, *spans[0], scores, labels)
    else:
        _draw_boxes(ax, spans, scores, labels)
        ax.set_ylabel(axes[shown[1]], parse_math=False)
    ax.set_xlabel(axes[shown[0]], parse_math=False)
    ax.set_title(title, loc="right", fontsize="medium")
    return ax


def _spans(low: np.ndarray, high: np.ndarray, extent: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if (low == high).all():
        half = 0.4 * np.diff(np.unique(low)).min(initial=1.0)
        return low - half, high + half
    ends = np.append(low, high)
    ends = ends[np.isfinite(ends)]
    if extent is not None:
        # A cell far out in a tail would squeeze the others together.
        ends = np.append(extent, ends[np.abs(ends - extent.mean()) <= 1.5 * np.ptp(extent)])
    first, last = (ends.min(), ends.max()) if len(ends) else (0.0, 0.0)
    margin = (last - first) / 12 or 1.0
    return np.clip(low, first - margin, last + margin), np.clip(high, first - margin, last + margin)


def _draw_bars(
    ax: Any, left: np.ndarray, right: np.ndarray, scores: np.ndarray, labels: tuple[str, str]
) -> None:
    outline = {"edgecolor": "white", "linewidth": 0.5 * (len(scores) <= 64)}
    for side, colour, label in (scores > 0, _MORE, labels[0]), (scores <= 0, _FEWER, labels[1]):
        widths = (right - left)[side]
        if side.any():
            ax.bar(
                left[side],
                scores[side],
                widths,
                align="edge",
                color=colour,
                label=f"more in {label}",
                **outline,
            )
    ax.axhspan(-2, 2, color="0.92", zorder=0, label="within chance, for one cell")
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.set_ylabel("difference, in standard errors")
    ax.spines[["top", "right"]].set_visible(False)
    draw_legend(ax)


def _draw_boxes(
    ax: Any, spans: list[tuple[np.ndarray, np.ndarray]], scores: np.ndarray, labels: tuple[str, str]
) -> None:
    """Where boxes overlap in this projection, the one that differs most is on top."""
    from matplotlib.collections import PolyCollection

    (left, right), (bottom, top) = spans
    order, limit = np.argsort(np.abs(scores)), max(np.abs(scores).max(), 4.0)
    corners = np.transpose([[left, bottom], [right, bottom], [right, top], [left, top]], (2, 0, 1))
    boxes = PolyCollection(
        list(corners[order]),
        array=scores[order],
        cmap="RdBu_r",
        clim=(-limit, limit),
        edgecolor="0.6",
        linewidth=0.3,
    )
    ax.add_collection(boxes)
    ax.margins(0)
    ax.autoscale_view()
    bar = ax.figure.colorbar(boxes, ax=ax)
    bar.set_label(
        f"standard errors: blue is more in {labels[1]}, red in {labels[0]}",
        parse_math=False,
        fontsize="small",
    )
