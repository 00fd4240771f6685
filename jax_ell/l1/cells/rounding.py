"""Measurements are rounded, and fine cells would take that alone for a departure from any density."""

from typing import NamedTuple

import numpy as np

from jax_ell.l1.cells.points import Line, Points


class Rounding(NamedTuple):
    """The values are `origin` plus multiples of `step`. A step of 0 stands for no rounding."""

    origin: float = 0.0
    step: float = 0.0

    @staticmethod
    def of(line: Line) -> "Rounding":
        """Tied data of five values or more may be rounded, to half their interquartile range at most."""
        if not 5 <= len(line.values) < line.total:
            return Rounding()
        (origin, spread), step = line.standard_units(), np.diff(line.values).min()
        offsets = line.values[np.abs(line.values - origin) <= min(8 * spread, 2**12 * step)] - origin
        if step > 0.51 * spread or len(offsets) < 3:
            return Rounding()
        step = np.ptp(offsets) / round(np.ptp(offsets) / step)
        on_grid = np.abs(offsets / step - np.round(offsets / step)).max() < 0.02
        return Rounding(origin, step) if on_grid else Rounding()

    def values(self, x: np.ndarray) -> np.ndarray:
        return self.origin + self.step * ((x - self.origin) / self.step).round() if self.step else x

    def edges(self, x: np.ndarray) -> np.ndarray:
        """The nearest points at which the rounded value changes."""
        return self.values(x - self.step / 2) + self.step / 2

    def described(self, name: str) -> str:
        return f"{name}, for values rounded to {self.step:.6g}" if self.step else name


def blurred(points: Points, size: int, random: np.random.Generator) -> Points:
    """At most `size` of the points. Rounded coordinates get normal noise, just enough to hide their grid."""
    steps = np.array([Rounding.of(points.line(axis)).step for axis in range(points.dimension)])
    if not steps.any():
        return points.thinned(size, random)
    some = points.drawn(size, random)
    return some._replace(values=some.values + 0.6 * steps * random.normal(size=some.values.shape))
