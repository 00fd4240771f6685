"""A function on ℝᵈ in a basis of translates, such as a wavelet's, with few coefficients that are not zero."""

import functools
import itertools
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.broadcasting import public_method
from jax_ell.distributions.interval import Histogram
from jax_ell.distributions.model import assembled, replaced
from jax_ell.distributions.parameters import parameter, positive
from jax_ell.numerics.batching import power_of_two, take
from jax_ell.numerics.boundary import Array, array_module, as_floats, is_concrete
from jax_ell.numerics.sparse import cells_before, distinct_cells, lengthened, spread

# The most points at which the positive part is integrated, unless the cells are too many for that.
_MOST_NODES = 2**20


class Expansion(Distribution):
    """f(x) = Σ coefficients[k, r]·Πₐ ψ_rₐ(uₐ − cells[k, a]) / widthₐ, where u = (x − origin)/width.

    `basis[lag, r, step]` is ψᵣ on that step of [lag, lag + 1). f may be negative. `density` and the Lⱼ
    losses read f itself. Everything else reads its positive part, divided by that part's `mass`.
    """

    basis: Array = parameter(rank=3)
    origin: Array = parameter(rank=1)
    width: Array = parameter(positive, rank=1)
    cells: Array = parameter(rank=2)
    coefficients: Array = parameter(rank=2)
    mass: Array = parameter(positive)
    # The mean and the standard deviation of the positive part.
    moments: Array = parameter(rank=2)
    signed: bool = eqx.field(static=True, default=True)
    plain: ClassVar[bool] = True
    nonparametric: ClassVar[bool] = True

    def __init__(self, basis: Any, origin: Any, width: Any, cells: Any, coefficients: Any) -> None:
        if not is_concrete(basis, origin, width, cells, coefficients):
            raise ValueError("an Expansion must be built outside jit, vmap and grad")
        basis, cells, coefficients = (as_floats(part, "Expansion") for part in (basis, cells, coefficients))
        if (basis.ndim, cells.ndim) != (3, 2) or coefficients.shape != (
            shape := (len(cells), basis.shape[1] ** cells.shape[1])
        ):
            raise ValueError(
                "Expansion: coefficients must have a row for each cell and a column for each product of "
                f"functions, got the shapes {basis.shape}, {cells.shape} and {coefficients.shape}"
            )
        # On the line, every cell that a function reaches has a row, which gives the CDF a fixed shape.
        held = coefficients.any(1)
        reach = np.arange(1, len(basis) if cells.shape[1] == 1 else 1)
        further = (cells[held, None] + reach[:, None]).reshape(-1, cells.shape[1])
        self.cells, places = distinct_cells(np.concatenate([cells, further]))
        self.coefficients = np.zeros((len(self.cells), shape[1]))
        np.add.at(self.coefficients, places[: len(cells)], coefficients)
        self.origin, self.width = (np.full(cells.shape[1], part, float) for part in (origin, width))
        self.basis, self.signed = basis, True
        self.mass, means, deviations = _positive_part(basis, self.cells, self.coefficients)
        self.moments = np.stack([self.origin + self.width * means, self.width * deviations])

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.width.shape[-1:] if self.width.shape[-1] > 1 else ()

    def proper(self) -> Self:
        """The normalised positive part, for the Lⱼ losses too. In L₁ it is nearer than f to any density."""
        return replaced(self, {"signed": False})  # type: ignore[return-value]

    def with_coefficients(self, coefficients: Any) -> Self:
        """Another function on the same cells."""
        return type(self)(self.basis, self.origin, self.width, self.cells, coefficients)

    def envelope(self) -> Self:
        """The sum of the terms' absolute values."""
        return type(self)(abs(self.basis), self.origin, self.width, self.cells, abs(self.coefficients))

    def _density(self, x: Array) -> Array:
        """f(x), or after `proper()` the density."""
        return self._as_read(self._value(x), self.signed)

    density = public_method("density", _density)

    def log_prob(self, x: Array) -> Array:
        return jnp.log(self._as_read(self._value(x), False))

    def cdf(self, x: Array) -> Array:
        return self._histogram().formula("cdf")(x)

    def quantile(self, level: Array) -> Array:
        return self._histogram().formula("quantile")(level)

    def mean(self) -> Array:
        return self.moments[0].reshape(self.event_shape)

    def std(self) -> Array:
        return self.moments[1].reshape(self.event_shape)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        if not self.event_shape:
            return self._histogram().formula("sample")(key, shape)
        size = int(np.prod(shape))
        terms: Any = replaced(self, {"basis": abs(self.basis), "coefficients": abs(self.coefficients)})

        def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
            key, draws, count = state
            key, term_key, test_key = jax.random.split(key, 3)
            points = terms._draw_terms(term_key, size + 64)
            value, bound = (jax.vmap(each._value)(points) for each in (self, terms))
            kept = jax.random.uniform(test_key, value.shape) * bound < value
            places = jnp.where(kept, count + jnp.cumsum(kept) - 1, size)
            return key, draws.at[places].set(points, mode="drop"), count + kept.sum()

        start = key, jnp.zeros((size, *self.event_shape)), jnp.zeros((), int)
        draws = lax.while_loop(lambda state: (state[2] < size) & self.is_valid(), attempt, start)[1]
        return draws.reshape(*shape, *self.event_shape)

    def support(self) -> tuple[Array, Array]:
        if self.event_shape:
            return -np.inf, np.inf
        ends = self.origin + self.width * (self.cells[..., np.array([0, -1]), 0] + np.array([0, 1]))
        return ends[..., 0], ends[..., 1]

    def knots(self) -> Array:
        return jax.vmap(self.formula("quantile"))(jnp.array([0.0, 0.5, 1.0]))

    def breakpoints(self) -> Array:
        return self.steps(False, 8 * len(self.cells))[0]

    def steps(self, signed: bool, most: int) -> tuple[Array, Array]:
        """On the line: the edges and heights of its steps, merged if they are more than about `most`."""
        xp, cells = array_module(self), self.cells[:, 0]
        basis = _thinned(self.basis, most / len(cells))
        rows = np.arange(len(cells))[:, None] - np.arange(len(basis))
        adjacent = (rows >= 0) & (cells[:, None] - cells[rows.clip(0)] == np.arange(len(basis)))
        windows = (self.coefficients[rows.clip(0)] * adjacent[..., None]).reshape(len(cells), -1)
        exactly: dict[str, Any] = {} if xp is np else {"precision": "highest"}
        values = xp.matmul(windows, basis.reshape(-1, basis.shape[2]), **exactly) / self.width
        # Each cell ends with the gap to the next, which may be empty.
        edges = self.origin + self.width * (cells[:, None] + np.linspace(0, 1, basis.shape[2] + 1))
        return edges.ravel(), xp.pad(self._as_read(values, signed and self.signed), ((0, 0), (0, 1))).ravel()[
            :-1
        ]

    def grid(self) -> list[np.ndarray] | None:
        """Each axis's edges, if f is constant on its cells."""
        if self.basis.size > 1:
            return None
        return [
            o + w * np.union1d(k, k + 1)
            for o, w, k in zip(self.origin, self.width, self.cells.T, strict=True)
        ]

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle and the volume of each cell."""
        return self.origin + self.width * (self.cells + 0.5), np.full(len(self.cells), self.width.prod())

    def bucketed(self) -> Self:
        least = max((4096 if self.event_shape else 256) // power_of_two(self.coefficients.shape[1]), 1)
        cells, coefficients = lengthened(self.cells, self.coefficients, least)
        return replaced(self, {"cells": cells, "coefficients": coefficients})  # type: ignore[return-value]

    @classmethod
    def outline(cls, sample: Any, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        raise ValueError("ell.wavelet_density and ell.kernel_density estimate an Expansion")

    def __repr__(self) -> str:
        return f"Expansion({self.coefficients.size:,} coefficients{'' if self.signed else ', proper'})"

    def _as_read(self, values: Array, signed: bool) -> Array:
        return values if signed else array_module(values).maximum(values, 0.0) / self.mass

    def _histogram(self) -> Distribution:
        edges, heights = self.steps(False, _MOST_NODES)
        return assembled(Histogram, {"edges": edges, "heights": heights / (heights * jnp.diff(edges)).sum()})

    def _value(self, x: Array) -> Array:
        (lags, _, steps), cells = self.basis.shape, jnp.asarray(self.cells)
        u = jnp.clip((x - self.origin) / self.width, -1e30, 1e30)
        cell = jnp.floor(u)
        step = jnp.clip(((u - cell) * steps).astype(jnp.int32), 0, steps - 1)
        table = jnp.moveaxis(self.basis, 1, 2)

        # The cells that matter along the last axis are neighbours in the order, so one search finds them.
        def add_run(total: Array, leading: Array) -> tuple[Array, None]:
            rows = cells_before(cells, cell - jnp.append(leading, lags - 1)) + np.arange(lags, dtype=np.int32)
            found, terms = take((cells, self.coefficients), jnp.minimum(rows, len(cells) - 1))
            lag = cell - found
            near = (
                (rows < len(cells))
                & (lag[:, :-1] == leading).all(1)
                & (lag[:, -1] >= 0)
                & (lag[:, -1] < lags)
            )
            factors = [table[leading[axis], step[axis]] for axis in range(len(leading))]
            product = functools.reduce(jnp.kron, factors, jnp.ones(1))
            last = table[jnp.where(near, lag[:, -1], 0).astype(jnp.int32), step[-1]] * near[:, None]
            return total + (
                terms.reshape(lags, len(product), -1) * product[:, None] * last[:, None]
            ).sum(), None

        runs = np.array(list(itertools.product(range(lags), repeat=len(cell) - 1)), np.int32)
        total = lax.scan(add_run, jnp.zeros(()), runs)[0] / self.width.prod()
        return jnp.where(jnp.isnan(x).any(), jnp.nan, total)

    def _draw_terms(self, key: Array, size: int) -> Array:
        """Draws from f, if no term of it is negative."""
        (_, count, steps), dimension = self.basis.shape, len(self.width)
        running = jnp.cumsum(jnp.moveaxis(self.basis, 1, 0).reshape(count, -1), 1)
        shares = self.coefficients * functools.reduce(jnp.kron, [running[:, -1]] * dimension)
        term_key, step_key, place_key = jax.random.split(key, 3)
        term = jax.random.choice(term_key, shares.size, (size,), p=shares.ravel())
        row, *functions = jnp.unravel_index(term, (len(shares), *[count] * dimension))
        function = jnp.stack(functions, 1)
        # One search serves every function, once each has its own stretch of one axis.
        levels = (running / running[:, -1:] + np.arange(count)[:, None]).ravel()
        step = jnp.searchsorted(levels, function + jax.random.uniform(step_key, function.shape), side="right")
        offsets = (step % running.shape[1] + jax.random.uniform(place_key, step.shape)) / steps
        return self.origin + self.width * (jnp.asarray(self.cells)[row] + offsets)


def is_orthonormal(basis: np.ndarray, tolerance: float = 1e-8) -> bool:
    """Whether the functions and their translates are."""
    lags, count, steps = basis.shape
    grams = np.stack(
        [np.tensordot(basis[lag:], basis[: lags - lag], ((0, 2), (0, 2))) for lag in range(lags)]
    )
    grams[0] -= steps * np.eye(count)
    return bool(abs(grams).max() <= tolerance * steps)


def _thinned(basis: Array, wanted: float) -> Array:
    """The functions at the middles of about `wanted` equal steps, and of enough to tell them apart."""
    stride = max(basis.shape[2] // power_of_two(max(int(wanted / 2), 2 * basis.shape[1])), 1)
    return (basis[..., (stride - 1) // 2 :: stride] + basis[..., stride // 2 :: stride]) / 2


def _positive_part(basis: np.ndarray, cells: np.ndarray, values: np.ndarray) -> tuple[Array, Array, Array]:
    """Its mass, mean and standard deviation, in units of cells."""
    (lags, count, _), dimension = basis.shape, cells.shape[1]
    basis = _thinned(basis, (_MOST_NODES / len(cells) / (8 if dimension == 1 else 1)) ** (1 / dimension))
    steps = basis.shape[2]
    for axis in range(dimension):
        terms = values.reshape(len(cells), 1, count, -1)
        cells, windows = spread(cells, np.broadcast_to(terms, (len(cells), lags, *terms.shape[2:])), axis, 1)
        values = np.tensordot(windows, basis, ((1, 2), (0, 1)))
    masses = np.maximum(values, 0).reshape(len(cells), *[steps] * dimension) / steps**dimension
    if not 0 < (total := masses.sum()) < np.inf:
        raise ValueError("Expansion: the function must be finite, and positive somewhere")
    means, deviations, middles = [], [], (np.arange(steps) + 0.5) / steps
    for axis, column in enumerate(cells.T):
        shares = np.moveaxis(masses, axis + 1, 1).reshape(len(cells), steps, -1).sum(2) / total
        means.append(shares.sum(1) @ column + shares.sum(0) @ middles)
        offsets = column - means[-1]
        squares = shares.sum(1) @ offsets**2 + 2 * offsets @ shares @ middles + shares.sum(0) @ middles**2
        deviations.append(np.sqrt(squares + 1 / (12 * steps**2)))
    return total, np.array(means), np.array(deviations)
