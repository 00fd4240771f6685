"""Candidates of any sizes and families as one table of densities, on cells that they share."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.expansion import Expansion, is_orthonormal
from jax_ell.distributions.interval import Histogram
from jax_ell.numerics.batching import pad
from jax_ell.numerics.boundary import Array, array_module
from jax_ell.numerics.floats import just_above
from jax_ell.numerics.sample import graded_levels
from jax_ell.numerics.sparse import distinct_cells

MOST_ENTRIES = 2**26
_DRAWS = 2**15
_CHUNK = 2**13


class Table(NamedTuple):
    """`heights[i, k]` is candidate i on cell k: its density if `signed`, and otherwise the logarithm.

    `resolved` says whether the cells show each density's peaks.
    """

    heights: Array
    volumes: np.ndarray
    resolved: bool


def on_line(batches: list[Distribution], signed: bool, most: int | None) -> tuple[Table, np.ndarray]:
    """The table and its cells' edges. With `most` cells or fewer, each holds the densities' means."""
    if batches[0].discrete or batches[0].atomic:
        return _on_atoms(batches, signed)
    count = sum(map(len, batches))
    budget = most or max(2**19 // count, 2**13)
    parts: list[Any] = []
    for batch in batches:
        parts += (
            [each.steps(signed, budget) for each in batch]
            if isinstance(batch, Histogram | Expansion)
            else [batch]
        )
    smooth = [part for part in parts if isinstance(part, Distribution)]
    marks = [part[0] for part in parts if isinstance(part, tuple)]
    levels = max((2**14 if most is None else min(most // 8, 2**14)) // max(sum(map(len, smooth)), 1), 4)
    own = [_marks(batch, levels) for batch in smooth]
    edges = np.unique(np.concatenate(marks))
    if averaged := most is not None and len(edges) > most * 3 // 4:
        edges = np.append(edges[:: -(-len(edges) * 4 // (3 * most))], edges[-1])
    edges = np.unique(np.concatenate([edges, *own]))
    # Far outliers still vote by the tails of the smooth densities.
    beyond = np.ptp(edges) * 2.0 ** np.arange(-4, 60 if smooth else -3)
    edges = np.unique(np.concatenate([edges[0] - beyond, edges, edges[-1] + beyond]))
    within_limit(count, len(edges))

    def tabulated(edges: np.ndarray) -> np.ndarray:
        return np.vstack(
            [
                _step_heights(part[0], part[1], edges, signed, averaged)
                if isinstance(part, tuple)
                else _smooth_heights(part, edges, signed)
                for part in parts
            ]
        )

    heights = tabulated(edges)
    if most is None and smooth and count**2 * len(edges) <= MOST_ENTRIES:
        edges = np.union1d(edges, _crossings(parts, edges, heights if signed else np.exp(heights)))
        heights = tabulated(edges)
    return Table(heights, np.diff(edges), True), edges


def in_space(batches: list[Distribution], signed: bool, quadratic: bool) -> Table:
    """Exact on a shared grid, or for integrals that are `quadratic` in one basis. Otherwise from draws."""
    singles: list[Any] = [each for batch in batches for each in batch]
    if quadratic and _share_a_basis(singles):
        cells, places = distinct_cells(np.concatenate([each.cells for each in singles]))
        within_limit(len(singles), len(cells) * singles[0].coefficients.shape[1])
        owners = np.repeat(np.arange(len(singles)), [len(each.cells) for each in singles])
        terms, volume = (
            np.zeros((len(singles), len(cells), singles[0].coefficients.shape[1])),
            singles[0].width.prod(),
        )
        terms[owners, places] = np.concatenate([each.coefficients for each in singles]) / volume
        return Table(terms.reshape(len(singles), -1), np.full(terms[0].size, volume), False)

    grids: list[Any] = [each.grid() if each.nonparametric else None for each in singles]
    if None not in grids:
        axes = [np.unique(np.concatenate(edges)) for edges in zip(*grids, strict=True)]
        nodes = None
        if all(len(edges) == len(merged) for grid in grids for edges, merged in zip(grid, axes, strict=True)):
            middles, sizes = map(np.concatenate, zip(*(each.centres() for each in singles), strict=True))
            nodes, first = np.unique(middles, axis=0, return_index=True)
            volumes = sizes[first]
        elif math.prod(map(len, axes)) * len(singles) <= 2**22:
            nodes = np.stack(np.meshgrid(*(e[:-1] + np.diff(e) / 2 for e in axes), indexing="ij"), -1)
            volumes = functools.reduce(np.kron, map(np.diff, axes))
        if nodes is not None:
            return Table(at_points(batches, nodes.reshape(-1, len(axes)), signed), volumes, True)

    # An expansion's envelope also reaches where it is negative.
    sources: list[Any] = [
        each.envelope() if signed and isinstance(each, Expansion) else each for each in singles
    ]
    share = max(2 ** int(math.log2(_DRAWS / len(singles))), 4)
    within_limit(len(singles), share * len(singles))
    nodes = np.concatenate([source.sample(key, share) for key, source in enumerate(sources)])
    heights = at_points(batches, nodes, signed)
    logs = at_points([source[None] for source in sources], nodes, False) if signed else heights
    totals = share * np.exp(logs).sum(0)
    return Table(heights, np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0), False)


def at_points(batches: list[Distribution], points: Array, signed: bool) -> Array:
    """The heights of each candidate at each point."""
    within_limit(sum(map(len, batches)), len(points))
    xp, rows = array_module(points), []
    for batch in batches:
        for part in batch if batch.nonparametric else [batch]:
            linear = signed and isinstance(part, Expansion)
            values = _evaluated(part.density if linear else part.log_prob, points)  # type: ignore[attr-defined]
            rows.append(xp.exp(values) if signed and not linear else values)
    return xp.concatenate(rows)


def within_limit(candidates: int, cells: int) -> None:
    if candidates * cells > MOST_ENTRIES:
        raise ValueError(
            f"{candidates:,} candidates on {cells:,} cells or rows is over the limit of {MOST_ENTRIES:,} "
            "entries: choose within each family first, and compare the winners"
        )


def _evaluated(method: Any, points: Array) -> Array:
    """A method of a batch at many points, in chunks of one size so that it compiles once."""
    if array_module(points) is not np:
        return method(points[:, None]).T
    chunks = np.split(pad(points, len(points) + -len(points) % _CHUNK), -(-len(points) // _CHUNK))
    return np.concatenate([method(chunk[:, None]) for chunk in chunks])[: len(points)].T


def _marks(batch: Distribution, count: int) -> np.ndarray:
    """Quantiles of each candidate, and the points where its density jumps."""
    levels, tails = min(count, 256), np.geomspace(1e-9, 1e-3, np.clip(count // 32, 2, 16))
    quantiles = batch.quantile(np.sort(np.concatenate([tails, graded_levels(levels)[0], 1 - tails]))[:, None])
    if count >= 2 * levels:
        quantiles = np.linspace(quantiles[:-1], quantiles[1:], count // levels, endpoint=False)
    low, high = batch.support()
    with jax.enable_x64(True):
        jumps = jax.vmap(lambda each: jax.numpy.asarray(each.breakpoints(), float))(
            jax.tree.map(np.array, batch)
        )
    marks = np.concatenate(
        [np.ravel(np.asarray(part)) for part in (quantiles, low, jumps, just_above(np.asarray(high)))]
    )
    return marks[np.isfinite(marks)]


def _step_heights(
    own: np.ndarray, heights: np.ndarray, edges: np.ndarray, signed: bool, averaged: bool
) -> Array:
    values = np.pad(heights, 1)[np.searchsorted(own, edges[:-1], "right")]
    if averaged:
        masses = np.diff(np.interp(edges, own, np.append(0, np.cumsum(heights * np.diff(own)))))
        values = np.where(abs(masses) > 1e-11, masses / np.diff(edges), values)
    with np.errstate(divide="ignore"):
        return values if signed else np.log(values)


def _smooth_heights(batch: Distribution, edges: np.ndarray, signed: bool) -> Array:
    widths = np.diff(edges)
    logs = _evaluated(
        batch.log_prob, np.where(edges[:-1] + widths / 2 < edges[1:], edges[:-1] + widths / 2, edges[:-1])
    )
    if not batch.stepped:
        # A difference of CDFs has no digits left in a far tail or a very narrow cell.
        masses = np.diff(_evaluated(batch.cdf, edges))
        logs = np.where(
            masses > 1e-10,
            np.log(np.maximum(masses, 1e-10) / widths),
            np.minimum(logs, np.log(1e-9 / widths)),
        )
    if np.isnan(logs).any():
        raise ValueError(
            f"the density of {batch.family} is NaN: check its formula, its support and its constant"
        )
    return np.exp(logs) if signed else logs


def _crossings(parts: list[Any], edges: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Where a smooth density crosses another inside a cell, so that no indicator is averaged."""
    sides = [edges[:-1] + np.diff(edges) * share for share in (1e-6, 1 - 1e-6)]
    left, right, row = heights.copy(), heights.copy(), 0
    smooth: list[int] = []
    for part in parts:
        rows = slice(row, row := row + (1 if isinstance(part, tuple) else len(part)))
        if not isinstance(part, tuple):
            left[rows], right[rows] = (
                np.exp(np.minimum(_evaluated(part.log_prob, side), 600)) for side in sides
            )
            smooth += range(rows.start, rows.stop)
    found = []
    for row in smooth:
        before, after = left - left[row], right - right[row]
        cell = (crosses := np.sign(before) * np.sign(after) < 0).nonzero()[1]
        found.append(edges[cell] + np.diff(edges)[cell] * before[crosses] / (before - after)[crosses])
    return np.concatenate(found)


def _on_atoms(batches: list[Distribution], signed: bool) -> tuple[Table, np.ndarray]:
    """A cell for each atom, and an empty one on either side of it."""
    atoms = []
    for batch in batches:
        if batch.discrete:
            low, high = batch.quantile(np.array([[1e-12], [1 - 1e-12]]))
            within_limit(len(batch), int(high.max() - low.min()))
        atoms.append(np.arange(low.min(), high.max() + 1) if batch.discrete else _marks(batch, 1))
    points = np.unique(np.concatenate(atoms))
    edges = np.union1d(points, just_above(points))
    edges = np.concatenate([[-np.inf], edges, [np.inf]])
    heights = at_points(batches, edges[:-1], signed)
    if not np.allclose((heights if signed else np.exp(heights)).sum(1), 1, atol=1e-6):
        raise ValueError("a candidate has both point masses and a density: use the Wasserstein loss")
    return Table(heights, np.ones(len(edges) - 1), True), edges


def _share_a_basis(singles: list[Any]) -> bool:
    first = singles[0]
    return all(
        isinstance(each, Expansion)
        and each.signed
        and all(
            np.array_equal(getattr(each, name), getattr(first, name)) for name in ("basis", "origin", "width")
        )
        for each in singles
    ) and is_orthonormal(first.basis)
