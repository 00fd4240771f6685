"""A sample on the line against a family, which is fitted again to every resample.

The data and the resamples alike are first counted on fine cells, the atoms, that a robust fit places. A
resample then costs the same at any n, and a gross outlier weighs no more than a value in the last atom.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.model import Model, flat_parameters
from jax_ell.distributions.preparation import prepare_cdf
from jax_ell.engine.continuous.frame import coordinate_units
from jax_ell.engine.continuous.start import node_count
from jax_ell.engine.likelihood import negative_log_likelihood
from jax_ell.engine.problem import Fault, program, run
from jax_ell.estimators.fits.line import Fit
from jax_ell.l1.cells.counts import gaps_by_level, nest, sums_by_level
from jax_ell.l1.cells.partitions import Partition, last_before
from jax_ell.l1.cells.points import Points
from jax_ell.l1.cells.rounding import rounding_of
from jax_ell.l1.cells.schemes import Need, Quantiles, Scheme, Tree
from jax_ell.l1.testing.law import (
    cell_shares,
    counts_on,
    exactly_summable,
    law_on,
    line_cells,
    place_on_law,
    quantile_cuts,
)
from jax_ell.l1.testing.result import Finding
from jax_ell.l1.testing.rules import Rule
from jax_ell.numerics.batching import pad, power_of_two
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.descent import minimise
from jax_ell.numerics.rounding import Rounding
from jax_ell.numerics.sample import Sample, arranged, graded_levels
from jax_ell.numerics.status import Status
from jax_ell.numerics.summary import summarise

_BATCH = 40
_MOST_CELLS = 2**12


def compare_with_family(
    points: Points, robust: Fit, scheme: Scheme | Partition, rule: Rule, random: np.random.Generator
) -> tuple[Finding, Distribution]:
    """The finding, and the member that maximises the likelihood of the atoms."""
    n, model, discrete = points.total, robust.model, robust.dist.discrete
    edges, levels, name = place_on_law(robust.dist, scheme, Need(True, min(n, 2**16)))
    if len(edges) >= _MOST_CELLS:
        raise ValueError(f"a family takes at most {_MOST_CELLS:,} cells, got {len(edges) + 1:,}")
    moving = isinstance(scheme, Quantiles | Tree)
    rounding = Rounding() if discrete or isinstance(scheme, Partition) else rounding_of(points.line())
    edges, name = rounding.edges(edges), rounding.described(name)
    size = max(2 * power_of_two(len(edges) + 1), 256)
    values, cuts = _atoms(robust.dist, size, edges[:0] if moving else edges, rounding)
    x = points.values[:, 0]
    *observed, stray = counts_on(points, cuts, x == x.round() if discrete else np.ones(len(x), bool))

    def refit(start: Distribution, rows: np.ndarray) -> tuple[Distribution, np.ndarray]:
        atoms = arranged(values, rows.mean(0))
        batches = pad(rows, len(rows) + -len(rows) % _BATCH).reshape(-1, _BATCH, len(values)).astype(float)
        fits = [run(_refit, model, start, atoms, last_before(cuts, discrete), batch) for batch in batches]
        return fits[0][0], np.concatenate([below for _, below in fits])[: len(rows)]

    dist, own = refit(robust.dist, np.array([observed]))
    resamples = random.multinomial(n, cell_shares(own[0]), rule.count(999))
    rows, below = np.concatenate([[observed], resamples]), np.concatenate([own, refit(dist, resamples)[1]])

    # Quantile cells follow each row's own fit, to the nearest atom.
    if moving:
        targets = np.arange(1, len(edges) + 1) / (len(edges) + 1)
        chosen = np.stack([_nearest_cuts(row, targets) for row in below])
    else:
        chosen = np.tile(np.searchsorted(cuts, edges), (len(rows), 1))
    running = np.cumsum(rows, 1)
    counts = np.diff(np.take_along_axis(running, chosen, 1), prepend=0, append=running[:, -1:])
    expected = n * cell_shares(np.take_along_axis(below, chosen, 1))
    _, nested = nest(np.arange(len(edges) + 1)[:, None], levels)
    gaps = gaps_by_level(counts - exactly_summable(expected), nested)
    gaps[0] += stray
    decision = rule.by_ranks(gaps / n)

    step = 2**decision.column
    shown = list(sums_by_level(np.stack([counts[0], expected[0]]), nested))[decision.column]
    cells = line_cells(name, cuts[chosen[0, step - 1 :: step]], shown, stray)
    return Finding(decision, cells, n, robust.status), dist


def _atoms(
    dist: Distribution, size: int, edges: np.ndarray, rounding: Rounding
) -> tuple[np.ndarray, np.ndarray]:
    """A value for each atom, and the cuts between them, which include `edges` and are finer in the tails."""
    levels = np.cumsum(graded_levels(size - len(edges))[1])[:-1]
    cuts = np.sort(np.append(rounding.edges(quantile_cuts(dist, levels)), edges))
    below = np.concatenate([[0.0], law_on(dist, cuts).below, [1.0]])
    middles = np.clip(below[:-1] / 2 + below[1:] / 2, 1e-9, 1 - 1e-9)
    return dist.quantile(middles), cuts


def _nearest_cuts(below: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A cut at the very end of the distribution divides nothing, and serves only if there is no other."""
    inner = np.flatnonzero((below > 0) & (below < 1))
    inner = inner if len(inner) else np.arange(len(below))
    rising = np.maximum.accumulate(below[inner])
    return inner[np.searchsorted(rising[:-1] / 2 + rising[1:] / 2, targets)]


@program
def _refit(
    model: Model, start: Distribution, atoms: Sample, cuts: Array, rows: Array, spare: int
) -> tuple[tuple[Distribution, Array], Fault]:
    """The first row's fit, and each row's fitted CDF at the cuts."""
    point = model.clip(model.locate(flat_parameters(start)))
    units = coordinate_units(model, point, summarise(atoms, node_count(model)))

    def for_row(weights: Array) -> tuple[Array, Array, Array]:
        sample = atoms._replace(weights=weights)

        def objective(points: Array) -> tuple[Array, None]:
            return negative_log_likelihood(model, points, sample), None

        found = minimise(
            objective, point[None], units, model.clip, 0.05 / jnp.sqrt(atoms.total + 25), 100
        ).point
        fit = prepare_cdf(model.at(found), spare)
        return found, fit.cdf(cuts), fit.status

    points, below, status = jax.lax.map(for_row, rows)
    sound = status == Status.OK
    below = jnp.where(sound[:, None], below, below[jnp.argmax(sound)])
    return (model.presented(points[0]), below), Fault(
        jnp.where(sound.mean() > 0.9, 0, status.max()), jnp.int32(-1)
    )
