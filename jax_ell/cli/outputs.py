"""The files that a command writes: checked before the work, and replaced only when complete."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jax_ell.io.flagged import SUFFIXES
from jax_ell.io.replacing import real_path, replace_file
from jax_ell.plotting.files import figure_file, figure_suffixes


def check_outputs(data: str, outputs: Mapping[str, Path]) -> None:
    """Refuse paths, given by option, that cannot be written or that would destroy the data or each other."""
    taken = {"the data": Path("/dev/stdin" if data == "-" else data)}
    for option, path in outputs.items():
        for owner, other in taken.items():
            if _same_file(path, other):
                raise ValueError(f"{option} {path} would overwrite {owner}: choose another name")
        folder = real_path(path).parent
        if not folder.is_dir():
            raise ValueError(f"{option} {path}: there is no folder {folder}")
        if path.exists() and not path.is_file():
            raise ValueError(f"{option} {path}: this is a folder or a device, not a file")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"{option} {path}: there is no permission to write there")
        taken[f"the output of {option}"] = path


def check_suffix(option: str, path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{option} {path}: the name must end in one of {', '.join(suffixes)}")


def write_outputs(outputs: Mapping[str, Path], writers: Mapping[str, Callable[[Path], object]]) -> list[str]:
    """Write each output that can be written, and return a sentence on each that cannot."""
    failures = []
    for option, path in outputs.items():
        try:
            replace_file(path, writers[option])
        except (ValueError, OSError) as error:
            failures.append(f"{option} {path} was not written: {error}")
    return failures


def check_plot(data: str, plot: Path | None) -> None:
    if plot is not None:
        check_outputs(data, {"--plot": plot})
        check_suffix("--plot", plot, figure_suffixes())


def checked_outputs(data: str, **paths: Path | None) -> dict[str, Path]:
    """The paths that were given, by option."""
    outputs = {f"--{name}": path for name, path in paths.items() if path is not None}
    check_outputs(data, outputs)
    if "--flagged" in outputs:
        check_suffix("--flagged", outputs["--flagged"], SUFFIXES)
    check_plot(data, outputs.get("--plot"))
    return outputs


def plot_writer(draw: Callable[[Any], object]) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with figure_file(path) as ax:
            draw(ax)

    return write


def deliver(text: str, outputs: Mapping[str, Path], writers: Mapping[str, Callable[[Path], object]]) -> None:
    # Files come first, since printing ends the process if a pipe has closed.
    failures = write_outputs(outputs, writers)
    print(text)
    if failures:
        raise OSError("; ".join(failures))


def conclude(
    record: dict[str, Any], text: str, as_json: bool, plot: Path | None, draw: Callable[[Any], object]
) -> None:
    """`deliver`, for a command whose only file is a plot."""
    text = json.dumps(record, indent=2, allow_nan=False) if as_json else text
    deliver(text, {} if plot is None else {"--plot": plot}, {"--plot": plot_writer(draw)})


def _same_file(first: Path, second: Path) -> bool:
    return (
        first.samefile(second)
        if first.exists() and second.exists()
        else real_path(first) == real_path(second)
    )
