"""From a regression's data to standard coordinates, its reweighted estimate, and back."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.conditional.errors import Errors
from jax_ell.engine.conditional.linear import Linear, WithErrors, WithLink
from jax_ell.engine.conditional.responses import Link, LogisticLink
from jax_ell.engine.conditional.scoring import whitening_at
from jax_ell.engine.conditional.settling import Settled, most_credible, settle
from jax_ell.engine.conditional.trimmed import least_absolute, least_trimmed
from jax_ell.engine.excess import chi_squared
from jax_ell.engine.smoothing.conditional import moving_with_data
from jax_ell.engine.spatial.cloud import Cloud, central_rows, column_units, tamed
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.floats import eps, huge
from jax_ell.numerics.linear import damped, gram, inverse_root, product
from jax_ell.numerics.quantiles import average
from jax_ell.numerics.rows import Rows, some_rows
from jax_ell.numerics.sample import one_observation
from jax_ell.numerics.status import Status, first_fault, unless


class Coefficients(NamedTuple):
    """In the data's units, with an entry for each column of the padded design."""

    values: Array
    scale: Array


class Units(NamedTuple):
    """The design is ((X − centre)/spread)·whiteningᵀ, and the response (y − y_centre)/y_spread.

    `constant` marks the intercept's column, if there is one.
    """

    centre: Array
    spread: Array
    whitening: Array
    constant: Array
    y_centre: Array
    y_spread: Array

    @property
    def to_data(self) -> Array:
        """The matrix that takes standard coefficients to those of the data, but for `y_centre`."""
        slopes = self.whitening.T * (self.y_spread / self.spread[:, None])
        return slopes - self.constant[:, None] * product(self.centre, slopes)

    def coefficients(self, model: Linear, point: Array) -> Coefficients:
        scale = jnp.exp(model.log_scale(point)) * self.y_spread if isinstance(model, WithErrors) else 1.0
        return Coefficients(
            product(self.to_data, point[: model.width]) + self.constant * self.y_centre, scale
        )

    def standard(self, values: Array) -> Array:
        shift = (self.centre * values).sum() - self.y_centre
        slopes = (values * self.spread + self.constant * shift) / self.y_spread
        return jax.scipy.linalg.solve_triangular(self.whitening.T, slopes)


class Reweighting(NamedTuple):
    """`cov` is that of the coefficients, and includes the `dispersion`."""

    model: Linear
    units: Units
    settled: Settled
    coefficients: Coefficients
    cov: Array
    dispersion: Array
    status: Array


@compiled
def reweighted(
    rows: Rows, live: Array, constant: Array, response: Errors | Link, scale: Array | None, guess: Array
) -> Reweighting:
    """`rows` hold the design and then y. `guess` is a start, and `scale` is None unless it is held."""
    model, units, few_valued, core = _standardise(rows, live, constant, response, scale)
    guess = jnp.where(guess.any(), units.standard(lax.stop_gradient(guess)), 0.0)
    frozen = lax.stop_gradient(model)
    settled = _resist_leverage(frozen, _starts(frozen, units, few_valued, core, guess), core)
    settled = moving_with_data(settled, model)

    point, weights = settled.point, model.counts * settled.kept
    freedom = jnp.maximum(weights.sum() - model.fitted, 1.0)
    dispersion, warning = _dispersion(model, point, weights, freedom), _warning(model, point, weights)
    if isinstance(model, WithErrors) and model.free_scale:
        point = point.at[-1].add(jnp.log(weights.sum() / freedom) / 2)
    root = product(whitening_at(model, point, weights)[:, : model.width], units.to_data.T)
    status = first_fault(
        rows.status,
        unless(True if scale is None else (scale > 0) & (scale < jnp.inf), Status.BAD_OPTION),
        unless(average(model.possible, model.counts) > 0.75, Status.OFF_SUPPORT),
        unless(jnp.isfinite(point).all(), Status.NAN_STATISTIC),
        warning,
        unless(average(settled.kept, model.counts) >= 0.5, Status.POOR_FIT),
        unless(settled.converged, Status.NOT_CONVERGED),
    )
    cov = product(root.T, root) * dispersion
    return Reweighting(model, units, settled, units.coefficients(model, point), cov, dispersion, status)


def _standardise(
    rows: Rows, live: Array, constant: Array, response: Errors | Link, scale: Array | None
) -> tuple[Linear, Units, Array, Array]:
    """The model, its units, a mask of the columns with few values, and one of the rows without leverage."""
    # The estimates do not depend on the units, so those need no derivative.
    given = rows.weights / lax.stop_gradient(one_observation(rows.weights))
    counts = lax.stop_gradient(given)
    centred = constant.any() & ~jnp.append(constant, isinstance(response, Link))
    centre, spread = column_units(lax.stop_gradient(rows.values), counts, 0.0, ~centred)
    if isinstance(response, Link):
        spread = spread.at[-1].set(1.0)
    spread = jnp.where(jnp.append(constant, False), 1.0, spread)
    standard = (rows.values - centre) / spread
    predictors, y = tamed(standard[:, :-1]), jnp.clip(standard[:, -1], -(huge() ** 0.25), huge() ** 0.25)
    columns = lax.stop_gradient(predictors)
    bounded = counts / jnp.maximum((columns**2).sum(1) / live.sum(), 1.0)
    whitening = inverse_root(damped(gram(columns, bounded / bounded.sum()), absolute=~live))
    units = Units(centre[:-1], spread[:-1], whitening, constant, centre[-1], spread[-1])

    some, weights = some_rows(columns, counts, 512)
    middle, width = column_units(some, weights, 0.0, False)
    commonest = average((some == middle).T, weights)
    ends = jnp.where(weights[:, None] > 0, some, middle)
    few_valued = (commonest > 0.4) | ((ends == ends.min(0)) | (ends == ends.max(0))).all(0)
    core = central_rows(Cloud(tamed((columns - middle) / width * ~few_valued), counts, ~few_valued, True))

    design = product(predictors, whitening.T)
    if isinstance(response, Link):
        y = rows.values[:, -1]
        return WithLink(y, given, live, design, response, response.possible(y)), units, few_valued, core
    least = eps() ** (2 / 3) + 4 * eps() * jnp.abs(centre[-1] / spread[-1])
    floor = jnp.log(least if scale is None else scale / spread[-1])
    model = WithErrors(
        y, given, jnp.append(live, True) if scale is None else live, design, response, floor, scale is None
    )
    return model, units, few_valued, core


def _starts(model: Linear, units: Units, few_valued: Array, core: Array, guess: Array) -> Array:
    """The trimmed fit to the core, the guess, and the trimmed fit to all rows."""
    counts = model.counts * model.possible * jnp.stack([core, core, core | True])
    if _is_logistic(model):
        # Trimming would separate the two outcomes.
        return jnp.stack([0 * guess, guess, guess])
    design, y, live = model.design, model.linearised, model.live[: model.width]
    # A subsample says little about a rare category, and an L1 fit is safe where there is no leverage.
    categories = jax.scipy.linalg.solve_triangular(units.whitening.T, jnp.diag(few_valued * live * 1.0))
    steps = 12 * (few_valued & live & ~units.constant).any()

    def trimmed(counts: Array) -> Array:
        fit = least_trimmed(design, y, counts, live, guess)
        residuals = y - product(design, fit)
        return fit + product(
            categories, least_absolute(product(design, categories), residuals, counts, steps)
        )

    on_core, on_all = lax.map(trimmed, counts[1:])
    fits = jnp.stack([on_core, jnp.where(guess.any(), guess, on_all), on_all])
    return lax.map(lambda pair: model.starting_at(*pair), (fits, counts))


def _resist_leverage(model: Linear, starts: Array, core: Array) -> Settled:
    """Fit the core, and then admit the other rows unless they pull the fit away from what the core says.

    A cluster far out in the predictors can tilt any fit of all rows until its own residuals look ordinary.
    """

    def phase(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Settled, Settled]]:
        points, allowed = carry
        fits = lax.map(lambda point: settle(model, point, allowed), points)
        best = most_credible(model, fits, allowed)
        return (jnp.stack([best.point, starts[2]]), allowed | True), (fits, best)

    _, (fits, best) = lax.scan(phase, (starts[:2], core), length=2)
    inner, wide, favourite = take(best, 0), take(fits, 1), take(best, 1)
    options = jax.tree.map(
        lambda one, two, last: jnp.concatenate([one[None], two, last[None]]), favourite, wide, inner
    )

    weights, width = model.counts * inner.kept, model.width
    information = model.information(inner.point, weights)[:width, :width] / inner.dispersion
    pulls = (options.point - inner.point)[:, :width]
    freedom = jnp.maximum(weights.sum() - model.fitted, 1.0)
    # Hausman's test. Its degrees of freedom are the directions that the other rows have a say in.
    whitening = whitening_at(model, inner.point, model.counts * (inner.kept | favourite.kept))
    shared = (weights * jnp.where(weights > 0, model.leverages(inner.point, whitening), 0.0)).sum()
    directions = jnp.clip(jnp.nan_to_num(model.fitted - shared, nan=jnp.inf), 1.0, model.fitted)
    # No real relation is exactly linear, so a slight pull is allowed at any sample size.
    limit = chi_squared(3.5, directions) * jnp.exp((8 + directions / 2) / freedom) + weights.sum() / 1000
    agrees = ((product(pulls, information) * pulls).sum(1) <= limit) | ~(model.counts * ~core).any()
    return take(options, jnp.argmax(agrees | (np.arange(4) == 3)))


def _dispersion(model: Linear, point: Array, weights: Array, freedom: Array) -> Array:
    """Pearson's estimate, if no scale is free to absorb it and it is significantly above 1."""
    if _is_logistic(model) or (isinstance(model, WithErrors) and model.free_scale):
        return jnp.ones(())
    squares = model.pearson_squares(point)
    estimate = average(squares, weights) * weights.sum() / freedom
    noise = jnp.sqrt(average((squares - estimate) ** 2, weights) / freedom)
    return jnp.where(estimate - 2.5 * noise / estimate > 1, estimate, 1.0)


def _is_logistic(model: Linear) -> bool:
    return isinstance(model, WithLink) and isinstance(model.link, LogisticLink)


def _warning(model: Linear, point: Array, weights: Array) -> Array:
    if isinstance(model, WithErrors):
        return unless(~model.is_exact(point), Status.EXACT_FIT)
    # The design is whitened, so a direction without information is one in which every row is certain.
    errors = (whitening_at(model, point, weights / weights.sum()) ** 2).sum(0)
    return unless(jnp.where(model.live, errors, 0.0).max() < eps() ** -0.4, Status.SEPARATED)


@compiled
def in_units(units: Units, model: Linear, points: Array) -> Coefficients:
    return jax.vmap(functools.partial(units.coefficients, model))(points)
