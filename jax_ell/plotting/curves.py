"""Measured curves, beside theoretical ones."""

from typing import Any, NamedTuple

import numpy as np

from jax_ell.plotting.densities import axes_or_new, draw_legend


class Curve(NamedTuple):
    label: str
    x: np.ndarray
    y: np.ndarray
    errors: np.ndarray | None = None


def draw_curves(
    measured: list[Curve], theory: list[Curve], x_label: str, y_label: str, log: str, ax: Any
) -> Any:
    """Bars reach two standard errors each way. `log` names the logarithmic axes."""
    ax = axes_or_new(ax)
    for label, x, y, errors in measured:
        shown = ((x > 0) | ("x" not in log)) & ((y > 0) | ("y" not in log))
        bars = None if errors is None else 2 * errors[shown]
        ax.errorbar(x[shown], y[shown], bars, marker="o", markersize=4, label=f" {label}")
    for k, (label, x, y, _) in enumerate(theory):
        ax.plot(x, y, color="0.3", linewidth=1, linestyle=("--", ":", "-.")[k % 3], label=f" {label}")
    ax.set(**{f"{axis}scale": "log" for axis in log})
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    draw_legend(ax, columns=2)
    return ax
