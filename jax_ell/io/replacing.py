"""Writing a file so that a failure leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    target = real_path(path)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, path.name)
        write(draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))
