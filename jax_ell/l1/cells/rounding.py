"""Rounded data in the L1 methods."""

import numpy as np

from jax_ell.l1.cells.points import Line, Points
from jax_ell.numerics.rounding import Rounding


def rounding_of(line: Line) -> Rounding:
    """Tied data of five values or more may be rounded, to half their interquartile range at most."""
    if not 5 <= len(line.values) < line.total:
        return Rounding()
    origin, spread = line.standard_units()
    found = Rounding.of(line.values, origin, spread, 3)
    return found if found.step <= 0.51 * spread else Rounding()


def blurred(points: Points, size: int, random: np.random.Generator) -> Points:
    """At most `size` of the points. Rounded coordinates get normal noise, just enough to hide their grid."""
    steps = np.array([rounding_of(points.line(axis)).step for axis in range(points.dimension)])
    if not steps.any():
        return points.thinned(size, random)
    some = points.drawn(size, random)
    return some._replace(values=some.values + 0.6 * steps * random.normal(size=some.values.shape))
