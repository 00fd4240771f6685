"""Measurements are rounded, and fine cells would take that alone for a feature of their density."""

from typing import NamedTuple

import numpy as np


class Rounding(NamedTuple):
    """The values are `origin` plus multiples of `step`. A step of 0 stands for no rounding."""

    origin: float = 0.0
    step: float = 0.0

    @staticmethod
    def of(distinct: np.ndarray, origin: float, spread: float, least: int) -> "Rounding":
        """The grid of the sorted values near `origin`, which is one of them, if `least` or more make one."""
        step = np.diff(distinct).min()
        offsets = distinct[np.abs(distinct - origin) <= min(8 * spread, 2**12 * step)] - origin
        if len(offsets) < least:
            return Rounding()
        step = np.ptp(offsets) / round(np.ptp(offsets) / step)
        on_grid = np.abs(offsets / step - np.round(offsets / step)).max() < 0.02
        return Rounding(origin, step) if on_grid else Rounding()

    def values(self, x: np.ndarray) -> np.ndarray:
        return self.origin + self.step * ((x - self.origin) / self.step).round() if self.step else x

    def edges(self, x: np.ndarray) -> np.ndarray:
        """The nearest points at which the rounded value changes."""
        return self.values(x - self.step / 2) + self.step / 2

    def widths(self, width: float) -> float:
        """The nearest width that holds a whole number of steps."""
        return self.step * max(round(width / self.step), 1) if self.step else width

    def described(self, name: str) -> str:
        return f"{name}, for values rounded to {self.step:.6g}" if self.step else name
