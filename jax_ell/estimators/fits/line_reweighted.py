"""The efficient estimate that starts from an ℓ-estimate on the line, and the outliers it sets aside."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.model import Model, flat_parameters
from jax_ell.engine.continuous.frame import coordinate_units, log_densities
from jax_ell.engine.continuous.start import node_count
from jax_ell.engine.diagnosis import diagnose, has_collapsed
from jax_ell.engine.problem import Fault, program, run
from jax_ell.engine.replication import DISPERSION
from jax_ell.engine.reweighting.passes import Retained, reestimate
from jax_ell.engine.smoothing.common import held_if
from jax_ell.engine.smoothing.likelihood import is_kept, likeliest
from jax_ell.estimators.fits.line import Fit, Recipe, follow
from jax_ell.numerics.boundary import Array, array_module
from jax_ell.numerics.derivatives import differentiated_as
from jax_ell.numerics.sample import Sample, as_sample, as_vector
from jax_ell.numerics.status import Status, first_fault, is_fault, unless, void_on_fault
from jax_ell.numerics.summary import Summary, summarise


class Reweighted(Fit):
    """The result of `reweight`. Its `criterion` and `challenger` are those of `raw`.

    Attributes:
        dist: the maximum-likelihood estimate from the observations that were kept.
        raw: the `Fit` that it started from.
        weights: each observation's weight, times the share of its neighbourhood that `dist` explains.
        outliers: a mask of the observations that keep less than half their weight.
        contamination: the share of the total weight that was discounted.
    """

    raw: Fit
    weights: Array
    outliers: Array
    contamination: Array

    def summary(self) -> dict[str, Any]:
        return {
            "dist": self.dist,
            "raw": self.raw.dist,
            "flagged": self.outliers.sum(-1),
            "contamination": self.contamination,
            "n": self.n,
        }

    def _curves(self) -> dict[str, Distribution]:
        return {"reweighted": self.dist, "raw ℓ-estimate": self.raw.dist}

    @staticmethod
    def _repeat(recipe: Recipe, x: Array, weights: Array) -> Distribution:
        return reweight_on_line(x, follow(recipe, x, weights, "raise"), weights, "raise").dist


def reweight_on_line(x: Any, raw: Fit, weights: Any, nan_policy: str) -> Reweighted:
    x = as_vector(x, "x")
    sample = as_sample(x, weights, nan_policy)
    dist, retained, status = run(_reestimate, raw.model, raw.dist, raw._status, sample, DISPERSION.get())

    xp = array_module(x, weights, retained)
    edges, shares = retained.edges, retained.shares
    if xp is np:
        changes = shares[1:] != shares[:-1]
        edges, shares = edges[changes], shares[np.append(True, changes)]
    shares = xp.asarray(shares)[xp.searchsorted(edges, x, side="right")]
    if dist.discrete:
        shares = shares * (x == xp.round(x))
    present = ~xp.isnan(x)
    outliers = (shares < 0.5) & present
    shares *= present if weights is None else present * weights
    return Reweighted(
        **raw._changed(dist, sample.total, status, weights, nan_policy),
        weights=shares,
        outliers=outliers,
        contamination=retained.contamination,
    )


@program
def _reestimate(
    model: Model, raw: Distribution, status: Array, sample: Sample, dispersion: Array, spare: int
) -> tuple[Any, Fault]:
    whole = sample.total
    given = model, sample.whole_numbers() if raw.discrete else sample
    model, sample, raw = lax.stop_gradient((*given, raw))
    data = summarise(sample, node_count(model))
    start = model.clip(model.locate(flat_parameters(raw)))
    units = coordinate_units(model, start, data)
    if raw.saturated:
        retained = _frequencies(model, start, data)
    else:
        retained = reestimate(model, start, units, sample, dispersion, spare)

    collapsed = has_collapsed(model, retained.point, sample)
    point = jnp.where(collapsed, start, retained.point)
    point, kept = differentiated_as(
        functools.partial(_moving_with_data, spare=spare),
        (point, (1 - retained.contamination) * sample.total),
        held_if(collapsed | (data.mostly_tied & (point == start).all()), given[0], point),
        given[1],
        retained,
    )
    retained = retained._replace(contamination=1 - kept / whole)
    status = first_fault(
        sample.status,
        jnp.where(is_fault(status), status, Status.OK),
        retained.fault,
        unless((log_densities(model, point, data.nodes) > -jnp.inf).any(), Status.OFF_SUPPORT),
        diagnose(model, point, data, units, collapsed),
        unless(retained.contamination < 0.5, Status.POOR_FIT),
        retained.warning,
    )
    dist, shares, contamination = jax.tree.map(
        lambda leaf: void_on_fault(status, leaf),
        (model.presented(point), retained.shares, retained.contamination),
    )
    return (dist, retained._replace(shares=shares, contamination=contamination), status), Fault(status, -1)


def _moving_with_data(found: Any, model: Model, sample: Sample, retained: Retained, spare: int) -> Any:
    """The estimate and the weight that it keeps. More weight in a discounted cell is discounted too."""
    kept = retained.edges, retained.shares == 1
    return likeliest(found[0], model, sample, kept, None, spare), (
        sample.weights * is_kept(sample.values, kept)
    ).sum()


def _frequencies(model: Model, raw: Array, data: Summary) -> Retained:
    """A family that can match any frequencies discounts only what is off its support."""
    sample, dist = data.sample, model.at(raw)
    low, high = dist.support()
    edges = jnp.stack([low, jnp.nextafter(high + 0.0, jnp.inf)])
    (guess,) = dist.guesses(data, model.free)
    outside = (sample.weights * ((sample.values < low) | (sample.values > high))).sum() / sample.total
    point = model.clip(model.locate(flat_parameters(dist) | guess))
    return Retained(point, edges, jnp.array([0.0, 1.0, 0.0]), outside, Status.OK, Status.OK)
