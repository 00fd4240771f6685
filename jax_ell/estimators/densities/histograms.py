"""The histogram, which is the ℓ-estimate on a partition under every loss that reads densities."""

import functools
import math
import numbers
import weakref
from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.boxes import MultivariateHistogram
from jax_ell.distributions.interval import Histogram
from jax_ell.distributions.parameters import increasing, whole_option
from jax_ell.estimators.densities import partitions
from jax_ell.estimators.densities.choice import Estimator, chosen
from jax_ell.estimators.densities.density import Density, common_fields
from jax_ell.estimators.densities.observations import BLOCK, Observations, as_observations
from jax_ell.losses.base import Loss
from jax_ell.losses.names import as_loss
from jax_ell.losses.tabulated import is_tabulated
from jax_ell.losses.tv import TV
from jax_ell.numerics.boundary import Array, array_module, as_floats, broadcasting, is_concrete
from jax_ell.numerics.floats import just_above
from jax_ell.numerics.rows import as_rows, axis_names, checked_rows
from jax_ell.numerics.sparse import distinct_cells
from jax_ell.numerics.status import Status, first_fault, unless, void_on_fault

MOST_BINS = 2**22


class HistogramEstimate(Density):
    """The result of `histogram`. `edges` and `heights` are as from `np.histogram` or `np.histogramdd`.

    No density on the same bins beats it, so its `criterion` is 0.
    """

    criterion: Array

    @property
    def edges(self) -> Any:
        dist: Any = self.dist
        return dist.grid() if dist.event_shape else dist.edges

    @property
    def heights(self) -> Array:
        dist: Any = self.dist
        if not dist.event_shape:
            return dist.heights
        if math.prod(shape := self._shape()) > 32 * MOST_BINS:
            raise ValueError(f"{shape} bins are too many for one array: read dist.cells and dist.heights")
        heights = np.zeros(shape)
        heights[tuple(np.asarray(dist.cells, int).T)] = dist.heights
        return heights

    @property
    def method(self) -> str:
        return f"histogram, {' × '.join(map(str, self._shape()))} bin{'s' * (self._shape() != (1,))}"

    def settings(self) -> dict[str, Any]:
        return {"criterion": self.criterion}

    def _shape(self) -> tuple[int, ...]:
        if not self.dist.event_shape:
            return self.heights.shape[-1:]
        return tuple(len(axis) - 1 for axis in self.edges)


@broadcasting
def histogram(
    x: Any,
    *,
    bins: Any = None,
    range: Any = None,
    pieces: int | None = None,
    loss: str | Loss = "tv",
    weights: Any = None,
    nan_policy: str = "raise",
) -> Any:
    """The ℓ-estimate among the densities that are constant on each bin.

    Args:
        bins: a number of equal bins or their edges, or for several columns one of those for each. By default
            hold-out selection places them, and on the line they may differ in width.
        range: (low, high), or one pair for each column. Observations beyond it are left out. By default a
            number of bins spans the data, apart from gross outliers.
        pieces: in place of bins, the TV ℓ-estimate with at most this many pieces on free breakpoints.
        loss: the loss that chooses the bins. On given bins, every loss but Wasserstein has this estimate.

    >>> ell.histogram([0.1, 0.2, 0.3, 0.9], bins=[0, 0.5, 1], loss="l2").dist
    Histogram(edges=[0, 0.5, 1], heights=[1.5, 0.5])
    """
    if not is_tabulated(as_loss(loss)):
        raise ValueError(f"a histogram's loss must be TV, Hellinger, ρ, KL or Lⱼ, got {loss!r}")
    if pieces is not None:
        from jax_ell.estimators.densities.pieces import free_pieces

        if bins is not None or range is not None or not isinstance(as_loss(loss), TV):
            raise ValueError(
                "pieces places its own breakpoints under the TV loss: leave out bins, range and loss"
            )
        return free_pieces(as_observations(x, weights, nan_policy, "pieces"), whole_option("pieces", pieces))
    if bins is not None and not is_concrete(x, weights, bins, range):
        return _traced(x, bins, range, weights, nan_policy)
    data = as_observations(x, weights, nan_policy, "histogram without bins")
    span = _as_range(range, data.dimension)
    if bins is not None:
        return counted(data, _as_edges(bins, data.dimension, lambda: data.span(10) if span is None else span))
    usable = data.ordinary() if span is None else data.between(*span)
    if not len(usable.values):
        raise ValueError(f"no observation is in the range {range!r}")
    best = chosen(usable, histogram_menu(usable, span), loss)
    return HistogramEstimate(**common_fields(best.dist, data, best.n), criterion=best.criterion)


def counted(data: Observations, edges: list[np.ndarray]) -> HistogramEstimate:
    if data.dimension == 1:
        counts = np.diff(np.append(data.below(edges[0][:-1]), data.below(edges[0][-1], "right")))
    else:
        cells, counts = _count_boxes(data, edges)
    if not (total := counts.sum()):
        raise ValueError(
            f"no observation is in the bins: the data lie from {data.extremes[0]} to {data.extremes[1]}"
        )
    if data.dimension == 1:
        dist: Distribution = Histogram(edges[0], counts / total / np.diff(edges[0]))
    else:
        volumes = np.prod([np.diff(axis)[column] for axis, column in zip(edges, cells.T, strict=True)], 0)
        dist = MultivariateHistogram(edges, counts / total / volumes, cells)
    return HistogramEstimate(**common_fields(dist, data, total), criterion=np.float64(0))


def histogram_menu(data: Observations, span: np.ndarray | None = None) -> list[Estimator]:
    """Equal bins over the core of the data, and on the line the likeliest unequal ones, in many numbers."""
    roundings, size, dimension = data.roundings, data.size, data.dimension
    ends = np.transpose([partitions.outer_edges(*each) for each in zip(data.axes, roundings, strict=True)])
    ends = np.stack([np.minimum(ends[0], data.extremes[0]), np.maximum(ends[1], data.extremes[1])])
    ends = ends if span is None else span
    core = np.where((core := data.span(1)) == data.extremes, ends, core)

    def regular(count: int) -> list[np.ndarray]:
        return [
            partitions.regular_edges(ends[:, k], core[:, k], count, roundings[k]) for k in range(dimension)
        ]

    most = min(size / 2, 8 * size**0.4) if dimension == 1 else 3 * size ** (1 / (dimension + 1))
    grids = {tuple(map(len, edges)): edges for edges in map(regular, partitions.ladder(most))}
    menu: list[Estimator] = [functools.partial(counted, edges=edges) for edges in grids.values()]
    if dimension > 1:
        return menu
    counts = partitions.ladder(min(2.5 * size ** (1 / 3), 128))[1:]
    known: Any = weakref.WeakKeyDictionary()

    def likeliest(pieces: int, part: Observations) -> HistogramEstimate:
        if part not in known:
            fine = int(np.clip(size / 6, 2, 128 if size < 10**4 else 384))
            edges = partitions.possible_cuts(part, ends[:, 0], fine, roundings[0])
            below = np.append(part.below(edges[:-1]), part.total)
            costs = partitions.likelihood_costs(edges, below)
            known[part] = [
                edges[cuts]
                for cuts in partitions.cheapest_cuts(costs, counts[-1], *partitions.whole_span(len(edges)))
            ]
        return counted(part, [known[part][pieces - 1]])

    return menu + [functools.partial(likeliest, pieces) for pieces in counts]


def _count_boxes(data: Observations, edges: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that hold data, and their weights."""
    shape = np.array([len(axis) + 1 for axis in edges])
    fences = [np.concatenate([[-np.inf], axis[:-1], [just_above(axis[-1]), np.inf]]) for axis in edges]
    blocks = (
        [_bin_numbers(*each) for each in zip(columns, fences, strict=True)] for columns in data.blocks()
    )
    if math.prod(shape.tolist()) > 4 * len(data.values):
        cells, places = distinct_cells(np.hstack(list(map(np.stack, blocks))).T)
        counts = np.bincount(places, data.weights)
    else:
        keys = np.empty(len(data.values), np.intp)
        for k, block in enumerate(blocks):
            keys[k * BLOCK :][:BLOCK] = np.ravel_multi_index(block, tuple(shape), "clip")
        counts = np.bincount(keys, data.weights)
        cells, counts = np.stack(np.unravel_index(np.flatnonzero(counts), shape), 1), counts[counts > 0]
    inside = ((cells > 0) & (cells < shape - 1)).all(1)
    return cells[inside] - 1, counts[inside]


def _bin_numbers(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Guessed as if the finite bins were equal, and searched for only where that is wrong."""
    count, (low, high) = len(edges) - 3, edges[[1, -2]]
    bins = ((values.clip(low, high) - low) * (count / (high - low)) + 1).astype(np.intp)
    wrong = np.flatnonzero((values < edges.take(bins)) | (values >= edges[1:].take(bins)))
    bins[wrong] = edges[1:-1].searchsorted(values[wrong], "right")
    return bins


def _traced(x: Any, bins: Any, span: Any, weights: Any, nan_policy: str) -> HistogramEstimate:
    rows = checked_rows({"x": as_rows(x, "x")}, weights, nan_policy)
    dimension = rows.values.shape[1]

    def given_span() -> Array:
        if span is None:
            raise ValueError(
                "under jit, vmap or grad, histogram needs edges, or a number of bins and a range"
            )
        return _as_range(span, dimension)

    edges = _as_edges(bins, dimension, given_span)
    counts, _ = jnp.histogramdd(rows.values, [jnp.asarray(axis) for axis in edges], weights=rows.weights)
    total = counts.sum()
    status = first_fault(rows.status, unless(total > 0, Status.OFF_SUPPORT))
    volumes = functools.reduce(jnp.kron, map(jnp.diff, edges)).reshape(counts.shape)
    heights = void_on_fault(status, counts / total / volumes)
    dist = Histogram(edges[0], heights) if dimension == 1 else MultivariateHistogram(edges, heights)
    names, criterion = axis_names(x, dimension), void_on_fault(status, jnp.zeros(()))
    return HistogramEstimate(dist, total, 1 - total / rows.total, status, names, criterion)


def _as_range(span: Any, dimension: int) -> Any:
    """The low ends and the high ends."""
    if span is None:
        return None
    ends = as_floats(span, "range")
    if ends.shape not in ((2,), (dimension, 2)) or (is_concrete(ends) and not increasing.holds(ends).all()):
        raise ValueError(
            f"range must be (low, high), finite and in order, or that for each column, got {span!r}"
        )
    return (ends + np.zeros((dimension, 2))).T


def _as_edges(bins: Any, dimension: int, span: Any) -> list[Array]:
    """`span()` gives the ends, and is called only if a number of bins needs them."""
    if isinstance(bins, str):
        raise ValueError(
            f"bins must be a number or edges, or left out for the automatic choice, got {bins!r}"
        )
    one_each = isinstance(bins, list | tuple) or np.ndim(bins) > 0
    if not one_each or (len(bins) != dimension and np.ndim(bins[0] if len(bins) else 0) == 0):
        bins = [bins] * dimension
    if len(bins) != dimension:
        raise ValueError(f"bins has entries for {len(bins)} columns, but x has {dimension}")
    span, edges = functools.cache(span), []
    for axis, entry in enumerate(bins):
        if isinstance(entry, numbers.Number):
            if (count := whole_option("bins", entry)) > MOST_BINS:
                raise ValueError(f"bins is {count:,}, and the limit is {MOST_BINS:,}")
            low, high = span()[:, axis]
            entry = array_module(low, high).linspace(low, high, count + 1)
        edges.append(entry := as_floats(entry, "bins"))
        if entry.ndim != 1 or len(entry) < 2 or (is_concrete(entry) and not increasing.holds(entry)):
            raise ValueError(f"the edges of the bins must be two or more, {increasing.text}, got {entry}")
    return edges
