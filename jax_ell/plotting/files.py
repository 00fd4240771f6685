"""Figures written to files, with no window."""

import contextlib
import io
from collections.abc import Callable, Iterator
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


def figure_suffixes() -> list[str]:
    from matplotlib.backend_bases import FigureCanvasBase

    return [f".{suffix}" for suffix in FigureCanvasBase.get_supported_filetypes()]


def inline_svg(draw: Callable[[Any], object]) -> str:
    """An <svg> element for a web page, holding what `draw` puts on its axes."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, text = Figure(**FIGURE), io.StringIO()
    # Smaller than a file's figure, so that its text can be read on a phone.
    figure.set_size_inches(5.6, 3.8)
    draw(figure.subplots())
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "jax-ell"}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
