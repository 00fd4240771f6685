"""Figures written to files, with no window."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jax_ell.plotting.densities import FIGURE


@contextlib.contextmanager
def figure_file(path: Path) -> Iterator[Any]:
    """Axes to draw on, saved to `path` afterwards in the format of its suffix."""
    from matplotlib.figure import Figure

    figure = Figure(**FIGURE)
    yield figure.subplots()
    figure.savefig(path, dpi=150)
