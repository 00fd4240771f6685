"""A histogram in several dimensions."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.model import replaced
from jax_ell.distributions.parameters import SUM_TOLERANCE, increasing, non_negative, parameter
from jax_ell.numerics.batching import pad, power_of_two
from jax_ell.numerics.boundary import Array, array_module, as_floats, is_concrete
from jax_ell.numerics.ordering import count_below, count_through
from jax_ell.numerics.sparse import cells_before, distinct_cells, lengthened


class MultivariateHistogram(Distribution):
    """A density that is constant on boxes, from each axis's `edges` and `heights` as in `np.histogramdd`.

    With `cells`, which has a row of bin numbers for each box, `heights` is a vector for those boxes alone.
    That is how it keeps them, and a shorter row of `edges` repeats its last entry.

    >>> halves = ell.MultivariateHistogram([[0, 1, 2], [0, 1]], [[0.25], [0.75]])
    >>> halves.mean()
    array([1.25, 0.5 ])
    """

    edges: Array = parameter(rank=2)
    heights: Array = parameter(non_negative, rank=1)
    cells: Array = parameter(non_negative, rank=2)
    nonparametric: ClassVar[bool] = True

    def __init__(self, edges: Any, heights: Any, cells: Any = None) -> None:
        axes = [as_floats(axis, "MultivariateHistogram: edges") for axis in edges]
        heights, shape = (
            as_floats(heights, "MultivariateHistogram: heights"),
            [axis.size - 1 for axis in axes],
        )
        for axis in axes:
            if axis.ndim != 1 or len(axis) < 2 or (is_concrete(axis) and not increasing.holds(axis)):
                raise ValueError(
                    f"MultivariateHistogram: each axis's edges must be {increasing.text}, got {axis}"
                )
        if cells is None:
            if list(heights.shape) != shape:
                raise ValueError(
                    f"MultivariateHistogram: heights must have shape {shape}, got {heights.shape}"
                )
            cells, heights = np.indices(shape).reshape(len(shape), -1).T, heights.ravel()
        else:
            cells = np.asarray(cells)
            if cells.shape != (heights.size, len(axes)) or not ((cells >= 0) & (cells < shape)).all():
                raise ValueError(
                    "MultivariateHistogram: cells must have a row of bin numbers for each height"
                )
            cells, places = distinct_cells(cells)
            heights = np.bincount(places, heights)
        self.edges = array_module(axes).stack([pad(axis, max(shape) + 1) for axis in axes])
        self.heights, self.cells = heights, cells

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.cells.shape[-1:]

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        total = (self.heights * self._boxes()[1].prod(-1)).sum(-1)
        return [("heights", abs(total - 1) <= SUM_TOLERANCE, "a density that integrates to 1")]

    def log_prob(self, x: Array) -> Array:
        def bin_of(edges: Array, value: Array) -> Array:
            through = count_through(edges, value)
            return jnp.where(value == edges[-1], count_below(edges, value), through) - 1

        cell = jax.vmap(bin_of)(self.edges, x)
        row = jnp.minimum(cells_before(self.cells, cell), len(self.cells) - 1)
        height = jnp.where(
            (self.cells[row] == cell).all() & (x <= self.edges[:, -1]).all(), self.heights[row], 0
        )
        return jnp.where(jnp.isnan(x).any(), jnp.nan, jnp.log(height))

    def mean(self) -> Array:
        low, sides = self._boxes()
        return ((self.heights * sides.prod(1))[:, None] * (low + sides / 2)).sum(0)

    def std(self) -> Array:
        low, sides = self._boxes()
        squares = (low + sides / 2 - self.mean()) ** 2 + sides**2 / 12
        return jnp.sqrt(((self.heights * sides.prod(1))[:, None] * squares).sum(0))

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        (low, sides), (box_key, place_key) = self._boxes(), jax.random.split(key)
        box = jax.random.choice(box_key, len(low), shape, p=self.heights * sides.prod(1))
        return low[box] + sides[box] * jax.random.uniform(place_key, (*shape, *self.event_shape))

    def bucketed(self) -> Self:
        cells, heights = lengthened(self.cells, self.heights, 1024)
        edges = pad(self.edges.T, max(power_of_two(self.edges.shape[1]), 256)).T
        return replaced(self, {"edges": edges, "cells": cells, "heights": heights})  # type: ignore[return-value]

    def grid(self) -> list[np.ndarray]:
        """Each axis's own edges."""
        return [np.unique(axis) for axis in self.edges]

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle and the volume of each box."""
        low, sides = self._boxes()
        return low + sides / 2, sides.prod(1)

    @classmethod
    def outline(cls, sample: Any, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        raise ValueError("ell.histogram estimates a MultivariateHistogram")

    def _boxes(self) -> tuple[Array, Array]:
        """The lower corner and the sides of each box."""
        xp = array_module(self)
        bins = xp.minimum(self.cells.astype(int), self.edges.shape[-1] - 2).mT
        low, high = (xp.take_along_axis(self.edges, bins + side, -1).mT for side in (0, 1))
        return low, high - low
