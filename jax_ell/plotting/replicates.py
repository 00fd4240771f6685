"""Bootstrap replicates, one strip for each number."""

from typing import Any

import numpy as np

from jax_ell.plotting.densities import axes_or_new


def draw_replicates(rows: dict[str, tuple[np.ndarray, float, float, float]], ax: Any) -> Any:
    """Each row holds the replicates, the estimate and the interval's ends. Each has its own scale."""
    ax = axes_or_new(ax)
    edges = np.linspace(-0.5, 1.5, 61)
    for k, (replicates, estimate, low, high) in enumerate(rows.values()):
        counts, _ = np.histogram((replicates[np.isfinite(replicates)] - low) / (high - low), edges)
        ax.stairs(0.6 * counts / max(counts.max(), 1) - k, edges, baseline=-k, fill=True, color="0.8")
        ax.plot([0, 1], [-k, -k], "|-", color="C0")
        ax.plot((estimate - low) / (high - low), -k, "o", color="C0")
        for place, value, side in (0, low, "right"), (1, high, "left"):
            ax.annotate(
                f"{value:.5g}", (place, -k), (0, -12), textcoords="offset points", ha=side, fontsize="small"
            )
    ax.set_yticks(-np.arange(len(rows)), list(rows), parse_math=False)
    ax.set_xticks([])
    ax.set_ylim(0.7 - len(rows), 0.7)
    ax.spines[:].set_visible(False)
    return ax
