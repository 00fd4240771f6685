"""What a slow command is doing, for a person who is watching."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def progress(step: str) -> Iterator[None]:
    """Show `step` on a terminal's standard error while the block runs."""
    line = f"{step}..."
    _show(line)
    try:
        yield
    finally:
        _show(f"\r{' ' * len(line)}\r")


def _show(text: str) -> None:
    if sys.stderr.isatty():
        print(text, end="", file=sys.stderr, flush=True)
