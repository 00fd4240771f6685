"""Fit the cells with over-full runs set aside, then maximise the likelihood of the points that are left."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.model import Model
from jax_ell.distributions.preparation import prepare
from jax_ell.engine.likelihood import supports
from jax_ell.engine.reweighting.cells import Cells, place_cells
from jax_ell.engine.reweighting.deviance import discounted_cells
from jax_ell.engine.reweighting.dispersion import from_duplicates, from_roughness
from jax_ell.engine.reweighting.objectives import Objectives
from jax_ell.numerics.batching import in_chunks, take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.descent import minimise
from jax_ell.numerics.floats import divide, eps
from jax_ell.numerics.ordering import count_below
from jax_ell.numerics.sample import BLOCK, Sample, graded_levels, one_observation
from jax_ell.numerics.status import Status, first_fault, unless

# The relative misfit of a cell that is overlooked. Without it a large sample would fit no family.
_COARSE, _FINE = 0.1, 0.02
# Ranges of ranks on which to make trial fits, since the ℓ-estimate may straddle a large cluster of outliers.
_TRIALS = ((0.0, 1.0), (0.03, 0.53), (0.47, 0.97), (0.25, 0.75))


class _Setting(NamedTuple):
    """One pass. Outside `ranks` any excess is free, and `afresh` starts from the ℓ-estimate."""

    slack: float
    strictness: float = 1.0
    ranks: tuple[float, float] = (0.0, 1.0)
    afresh: bool = False
    places_cells: bool = False
    widens: bool = False
    reviews: bool = False
    final: bool = False


_PASSES = (
    # These are strict, so that a run of discounted cells starts narrow and widens only if that pays.
    *(_Setting(_COARSE, 2.0, ranks, afresh=True, places_cells=k == 0) for k, ranks in enumerate(_TRIALS)),
    # A fit to part of the data is too narrow to compete until it has met the rest.
    _Setting(_COARSE, 2.0, widens=True),
    _Setting(_FINE),
    _Setting(_FINE, places_cells=True),
    _Setting(_FINE, afresh=True, places_cells=True, reviews=True),
    _Setting(_FINE, final=True),
)
# If the review finds that a family explains only about half of the data, which half is arbitrary. The last
# two passes then start again, and discount nothing but gross excess.
_LENIENT = 0.5
# The likelihood of a larger sample is read at this many of its quantiles.
_MOST_POINTS = 2**16


class Retained(NamedTuple):
    """The estimate, and the share of each cell's weight that it keeps."""

    point: Array
    edges: Array
    shares: Array
    contamination: Array
    fault: Array
    warning: Array


class _Pass(NamedTuple):
    """`points` are the latest fits, newest first, and `explained` is the newest one's mass in each cell."""

    points: Array
    cells: Cells
    explained: Array
    dispersion: Array
    converged: Array
    poor: Array
    aside: Array
    kept: Sample


def reestimate(
    model: Model, raw: Array, units: Array, sample: Sample, dispersion: Array, spare: int
) -> Retained:
    """Start from the point `raw`, whose coordinates have these `units`. `dispersion` is a known minimum."""
    unit = one_observation(sample.weights)
    count, raw = sample.total / unit, jnp.append(raw, 0.0)

    def cells_at(point: Array) -> tuple[Cells, Array]:
        fit = prepare(model.at(point[:-1]), layout=True, spare=spare)
        return place_cells(fit, sample, unit), fit.status

    def clip(points: Array) -> Array:
        return jnp.concatenate([model.clip(points[..., :-1]), jnp.clip(points[..., -1:], -3, 1)], -1)

    def one_pass(last: _Pass, setting: Any) -> tuple[_Pass, Array]:
        due = ~setting.reviews | _explains_less(last, 0.58)
        poor, size = last.poor | (setting.reviews & due), count / last.dispersion
        latest = jnp.where(setting.afresh, raw, last.points[0])
        cells, fault = lax.cond(
            setting.places_cells, lambda: cells_at(latest), lambda: (last.cells, jnp.int32(0))
        )
        slack, strictness = jnp.where(poor, _LENIENT, setting.slack), jnp.where(poor, 2.0, setting.strictness)
        objectives = Objectives(model, cells, size, slack, strictness, spare)
        ranks = cells.upper_ranks - cells.masses / 2
        waived = (ranks < setting.ranks[0] - 1e-3) | (ranks > setting.ranks[1] + 1e-3)

        def set_aside() -> tuple[Array, Sample]:
            aside = discounted_cells(objectives.prices(last.explained))
            return aside, _retain(model, latest[:-1], sample, cells, aside)

        aside, kept = lax.cond(setting.final, set_aside, lambda: (last.aside, last.kept))

        # Every pass shares this one call of the CDF, which is most of the compilation.
        def objective(points: Array) -> tuple[Array, Array]:
            explained, total, usable = jax.vmap(objectives.expect)(points)
            values = lax.cond(
                setting.final,
                lambda: objectives.by_points(points, explained, total, aside, kept),
                lambda: objectives.by_cells(points, explained, total, waived),
            )
            return jnp.where(usable, values, jnp.inf), explained[0]

        # Where the likelihood is flat, the ℓ-estimate is its centre, and it wins the tie by coming first.
        earlier = jnp.concatenate([raw.at[-1].set(latest[-1])[None], last.points])
        fresh = raw + np.log(np.linspace(1, 0.6, len(earlier)))[:, None] * np.eye(len(raw))[-1]
        partial = last.points[np.arange(len(earlier)) % (len(_TRIALS) - 1)]
        starts = jnp.where(setting.afresh, fresh, jnp.where(setting.widens, partial, earlier))
        tolerance = jnp.where(
            setting.final,
            eps() ** 0.35,
            jnp.where(setting.afresh | setting.widens, 0.025, 0.2 / jnp.sqrt(size)),
        )
        found = minimise(
            objective, starts, jnp.append(units, 1.0), clip, tolerance, 200 * due, last.explained
        )

        trials = jnp.roll(last.points, 1, 0).at[0].set(found.point)
        points = jnp.where(setting.afresh & ~poor, trials, found.point)
        # It competes only if what it leaves out is clearly apart, and not the tail of another family.
        apart = (cells.masses * (found.extras <= cells.masses / 20)).sum() > 0.75 * (1 - found.extras.sum())
        widened = jnp.where(apart, last.points.at[0].set(found.point), last.points)
        points = jnp.where(setting.widens, widened, points)
        roughness = from_roughness(count * cells.masses, count * found.extras, _COARSE)
        dispersion = jnp.maximum(last.dispersion, roughness * (setting.afresh & setting.places_cells))
        new, old = (points, cells, found.extras, dispersion), last[:4]
        progress = jax.tree.map(lambda new, old: jnp.where(due, new, old), new, old)
        return _Pass._make((*progress, found.converged, poor, aside, kept)), fault

    blank, no = jax.tree.map(jnp.ones_like, jax.eval_shape(cells_at, raw)[0]), jnp.asarray(False)
    dispersion = jnp.maximum(dispersion, from_duplicates(sample, unit))
    points = jnp.tile(raw, (len(_TRIALS), 1))
    aside = blank.masses < 0
    kept = jax.tree.map(jnp.zeros_like, jax.eval_shape(_condensed, sample, blank, aside))
    start = _Pass(points, blank, blank.masses, dispersion, no, no, aside, kept)
    done, faults = lax.scan(one_pass, start, jax.tree.map(lambda *parts: np.array(parts), *_PASSES))
    masses = done.cells.masses
    shares = jnp.where(done.aside, jnp.minimum(divide(done.explained, masses, 1.0), 1.0), 1.0)
    # The likelihood of a single value has no maximum.
    single = jnp.equal(*done.kept.extremes()) & (not model.template.discrete) & (not model.is_translation)
    point = jnp.where(single, raw, done.points[0])[:-1]
    contamination = ((1 - shares) * masses).sum()
    poor = done.poor | _explains_less(done, 2 / 3)
    warning = first_fault(unless(~poor, Status.POOR_FIT), unless(done.converged, Status.NOT_CONVERGED))
    return Retained(point, done.cells.edges, shares, contamination, faults[0], warning)


def _explains_less(last: _Pass, share: float) -> Array:
    """Whether the fit explains under half of the data, or under `share` with the rest not clearly apart."""
    masses, explained = last.cells.masses, last.explained
    mingled = jnp.where(explained > masses / 20, jnp.maximum(masses - explained, 0.0), 0.0).sum()
    return explained.sum() < jnp.where(mingled > 0.2, share, 0.5)


def _retain(model: Model, point: Array, sample: Sample, cells: Cells, aside: Array) -> Sample:
    """The sample without weight in the cells set aside."""
    sample = _condensed(sample, cells, aside)
    x = sample.values
    discounted = in_chunks(lambda value: take(aside, (cells.edges <= value).sum(dtype=jnp.int32)), x, BLOCK)
    weights = jnp.where(discounted, 0.0, sample.weights)
    if model.template.discrete:
        return sample._replace(weights=weights)
    # A value rounded onto an end of the support stands for an interval, whose density is not 0 or ∞.
    (low,), (high,) = supports(model, point[None])
    singular = jnp.isinf(jax.vmap(model.at(point).formula("log_prob"))(jnp.stack([low, high])))
    above, below = jnp.where(x > low, x, high).min(), jnp.where(x < high, x, low).max()
    x = jnp.where((x == low) & singular[0], low + (above - low) / 4, x)
    x = jnp.where((x == high) & singular[1], high - (high - below) / 4, x)
    return sample._replace(values=x, weights=weights)


def _condensed(sample: Sample, cells: Cells, aside: Array) -> Sample:
    """Values and weights for the likelihood, among them the extremes of the cells that are kept."""
    sample, ranks = sample._replace(running=None), sample.ranks  # type: ignore[arg-type]
    if len(sample.values) <= 1.5 * _MOST_POINTS:
        return sample
    levels, shares = graded_levels(_MOST_POINTS)
    kept = jnp.cumsum(cells.masses * ~aside)
    cell = jnp.minimum(count_below(kept, levels * kept[-1]), len(kept) - 1)
    lower, upper = ranks(levels * kept[-1] + take(cells.upper_ranks - kept, cell))
    values = take(sample.values, jnp.where(levels < 0.5, upper, lower))
    return sample._replace(values=values, weights=sample.total * kept[-1] * shares)
