"""The L₂ ℓ-estimate on a linear space, which is the projection of the data on an orthonormal basis."""

import functools
import math
from typing import Any

import equinox as eqx
import numpy as np

from jax_ell.estimators.densities import bases, partitions
from jax_ell.estimators.densities.choice import Estimator, chosen
from jax_ell.estimators.densities.density import Density, common_fields
from jax_ell.estimators.densities.observations import Observations, as_observations, per_axis
from jax_ell.estimators.densities.projection import project, width_ladder
from jax_ell.numerics.boundary import Array

MOST_DIMENSIONS = 3


class Projection(Density):
    """The result of `wavelet_density`. No function in its space beats it under L₂, so its `criterion` is 0.

    `level` and `origin` give the same space again.
    """

    criterion: Array
    level: Array
    basis: str = eqx.field(static=True)

    @property
    def origin(self) -> Array:
        return self.dist.origin.reshape(self.dist.event_shape)[()]  # type: ignore[attr-defined]

    @property
    def method(self) -> str:
        return f"{self.basis} projection, level {', '.join(f'{level:.3g}' for level in np.ravel(self.level))}"

    def settings(self) -> dict[str, Any]:
        return {"basis": self.basis, "level": self.level, "origin": self.origin, "criterion": self.criterion}


def wavelet_density(
    x: Any,
    *,
    level: Any = None,
    basis: Any = None,
    origin: Any = None,
    width: Any = None,
    smoothness: float | None = None,
    integrability: float = 2.0,
    radius: float | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
) -> Projection:
    """The projection of the data, in up to three dimensions, on a wavelet space or a series.

    Args:
        level: J, for cells of width 2^−J in the data's units, or for a series 2^J terms. It may be a
            fraction, and a wavelet may have one for each axis. By default hold-out selection chooses it.
        basis: "haar", an orthogonal wavelet of PyWavelets, "cosine", or a function that gives for (k, t) the
            k-th of some orthonormal functions on [0, 1]. By default "sym4", and in three dimensions "db2".
        origin: a corner of one cell. It is 0 if you give a wavelet's level, and otherwise follows the data.
        width: that of the interval of a series, which by default spans the bulk of the data.
        smoothness, integrability, radius: α, s and r of a Besov ball that holds the density, which give the
            level of Baraud's Corollary 5. Without a radius it is 1, in units of the interquartile range.

    >>> ell.wavelet_density([0.1, 0.2, 0.3, 0.9], basis="haar", level=1).dist.density([0.25, 0.75])
    array([1.5, 0.5])
    """
    data = as_observations(x, weights, nan_policy, "wavelet_density")
    dimension = check_dimension(data, "wavelet_density")
    if level is not None and smoothness is not None:
        raise ValueError("give level or smoothness, not both")
    if smoothness is None and (radius is not None or integrability != 2):
        raise ValueError("radius and integrability describe a Besov ball, which needs its smoothness")
    origin = None if origin is None else per_axis(origin, "origin", dimension)
    besov = None if smoothness is None else _besov_level(data, smoothness, integrability, radius)
    basis = default_basis(dimension) if basis is None else basis
    if callable(basis) or basis == "cosine":
        width = None if width is None else per_axis(width, "width", dimension, True)
        menu = _series_menu(
            data, basis, besov if level is None else per_axis(level, "level", 1)[0], origin, width
        )
    elif width is not None:
        raise ValueError("width is that of a series's interval: for a wavelet, the level sets it")
    elif level is None and besov is None:
        menu = wavelet_menu(data.ordinary(), basis, origin)
    else:
        centre, spread = (
            data.units if level is None and radius is None else np.outer([0.0, 1.0], np.ones(dimension))
        )
        levels = per_axis(besov if level is None else level, "level", dimension)
        if abs(levels).max() > 300:
            raise ValueError(f"level must lie between -300 and 300, got {level!r}")
        return _projected(
            basis,
            bases.scaling_function(basis),
            centre if origin is None else origin,
            spread * 2**-levels,
            data,
        )
    return chosen(data, menu)


def default_basis(dimension: int) -> str:
    return "sym4" if dimension < 3 else "db2"


def check_dimension(data: Observations, caller: str) -> int:
    if data.dimension > MOST_DIMENSIONS:
        raise ValueError(f"{caller} takes at most {MOST_DIMENSIONS} columns, but x has {data.dimension}")
    return data.dimension


def wavelet_menu(data: Observations, basis: Any, origin: np.ndarray | None = None) -> list[Estimator]:
    table = bases.scaling_function(basis)
    return [
        functools.partial(_projected, basis, table, centre if origin is None else origin, width)
        for centre, width in width_ladder(data, table, 2)
    ]


def _series_menu(data: Observations, basis: Any, level: Any, origin: Any, width: Any) -> list[Estimator]:
    steps = np.array([rounding.step for rounding in data.roundings]) if level is None else 0.0
    if origin is None or width is None:
        low, high = data.span(1)
        margin = np.maximum((high - low) / data.size, steps / 2)
        origin = low - margin if origin is None else origin
        width = abs(high + margin - origin) if width is None else width
    most = min(bases.MOST_TERMS / data.dimension**2, 4 * data.size ** (1 / (data.dimension + 1.5)))
    most = 1 / max(1 / most, (steps / width).max())
    counts = partitions.ladder(most) if level is None else [max(round(2 ** min(level, 60)), 1)]
    function = basis if callable(basis) else bases.cosine
    return [
        functools.partial(_projected, basis, bases.series(function, count), origin, width) for count in counts
    ]


def _projected(
    basis: Any, table: np.ndarray, origin: np.ndarray, width: np.ndarray, data: Observations
) -> Projection:
    dist, used = project(data, table, origin, width)
    is_series = callable(basis) or basis == "cosine"
    level = np.log2(table.shape[1]) if is_series else 0.0 - np.log2(dist.width).reshape(dist.event_shape)[()]
    name = basis if isinstance(basis, str) else "series" if is_series else basis.name or "wavelet"
    return Projection(**common_fields(dist, data, used), criterion=np.float64(0), level=level, basis=name)


def _besov_level(data: Observations, smoothness: Any, integrability: Any, radius: Any) -> int:
    alpha, r = (
        per_axis(value, name, 1, True)[0]
        for name, value in (("smoothness", smoothness), ("radius", 1 if radius is None else radius))
    )
    if not (s := per_axis(integrability, "integrability", 1)[0]) >= 2:
        raise ValueError(f"integrability must be at least 2, got {integrability!r}")
    exponent = ((s - 1) * math.log2(data.size) + s * math.log2(r)) / (data.dimension * (s - 1) + s * alpha)
    return max(math.floor(exponent + 1e-12), 0)
