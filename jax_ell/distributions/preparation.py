"""Making a distribution into a candidate: finding its mass, laying out its knots, and checking them."""

import dataclasses
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.candidate import Candidate, elementwise
from jax_ell.distributions.layout import (
    Layout,
    continuous_layout,
    discrete_layout,
    keep_inside,
    knot_levels,
    refine,
)
from jax_ell.distributions.locate import LogDensity, rough_quantiles
from jax_ell.distributions.table import tabulate
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps, ulp
from jax_ell.numerics.hoisting import hoist
from jax_ell.numerics.status import Status, first_fault, unless

if TYPE_CHECKING:
    from jax_ell.distributions.base import Distribution

MOST_ATOMS = 2**22
SPARE_KNOTS = 32


def prepare(dist: "Distribution", *, layout: bool = False, table: bool = False, spare: int = 0) -> Candidate:
    """Ready one distribution, with a layout and a table if asked. `spare` knots may go to rough spots."""
    if dist.atomic:
        raise ValueError("this needs a density or a family on the integers, and an Empirical has neither")
    terms, rest = hoist(lambda dist, x: dist.formula("log_prob")(x), dist)
    status = unless(dist.is_valid(), Status.BAD_PARAMETER)
    bare = Candidate(dist, terms, rest, None, None, status)
    if not (layout or table):
        return bare

    plan = dist.layout(bare.log_prob)
    if dist.discrete:
        return _with_range(bare, _cover_other_modes(bare, plan) if spare and not dist.vetted else plan)
    if not dist.vetted:
        return _with_checked_layout(bare, plan, table, spare)
    cdf = tabulate(bare.log_prob, plan, *dist.support()) if table else None
    return dataclasses.replace(bare, layout=plan, table=cdf)


def prepare_cdf(dist: "Distribution", spare: int) -> Candidate:
    """Ready one distribution for its CDF alone."""
    return prepare(dist, table=not (dist.has_fast_cdf or (dist.discrete and dist.states("cdf"))), spare=spare)


def plan_layout(dist: "Distribution", log_prob: LogDensity) -> Layout:
    """The layout of one distribution, from its own knots or quantiles, or else by search."""
    low, high = dist.support()
    if dist.states("knots"):
        quantiles = dist.knots()
    elif dist.states("quantile"):
        quantiles = elementwise(dist.formula("quantile"))(np.minimum(knot_levels(), 1 - eps()))
    else:
        quantiles = lax.stop_gradient(_search_quantiles(dist, log_prob))
    quantiles = jnp.asarray(quantiles, float)
    if dist.discrete:
        return discrete_layout(quantiles, low, high)
    breakpoints = jnp.ravel(jnp.asarray(dist.breakpoints(), float))
    return continuous_layout(log_prob, quantiles, low, high, breakpoints, dist.plain)


def _with_range(bare: Candidate, plan: Layout) -> Candidate:
    narrow = (plan.last - plan.first <= MOST_ATOMS) & (jnp.abs(plan.knots).max() < 1 / eps())
    # An empty range keeps the sums short on the way to the error.
    plan = plan._replace(first=jnp.where(narrow, plan.first, 1.0), last=jnp.where(narrow, plan.last, 0.0))
    ready = bare.with_layout(plan).with_status(unless(narrow, Status.TOO_WIDE))
    if bare.dist.vetted:
        return ready
    total = pairs.integrate(lambda _, log_p: jnp.exp(log_p), ready)
    return ready.with_status(unless(jnp.abs(total - 1) <= 1e-5 + 2e3 * eps(), Status.NOT_NORMALISED))


def _with_checked_layout(bare: Candidate, plan: Layout, table: bool, spare: int) -> Candidate:
    support = bare.dist.support()
    # At a large offset the nodes themselves round, which no number of knots can mend.
    rounding = 64 * ulp(plan.centre) * jnp.exp(jnp.minimum(bare.log_prob(plan.centre), 50))
    tolerance = jnp.minimum(5e-6 + 2e3 * eps() + rounding, 1e-3)
    if spare:
        hints, width = _hints(bare.dist), plan.last - plan.first
        # An undeclared end of the support may lie just past the outer knots.
        reach = jnp.minimum(hints.min(), plan.first) - width, jnp.maximum(hints.max(), plan.last) + width
        extra = jnp.append(hints, lax.stop_gradient(jnp.stack(reach)))
        plan = refine(plan, bare.log_prob, keep_inside(extra, *support), spare, tolerance / 4)
    cdf = tabulate(bare.log_prob, plan, *support)
    error = plan.mass_error(bare.log_prob, cdf.edges[:-1], cdf.edges[1:]).sum()
    status = first_fault(
        unless(error <= tolerance, Status.UNRESOLVED),
        unless(jnp.abs(cdf.total - 1) <= 4 * tolerance, Status.NOT_NORMALISED),
    )
    return dataclasses.replace(bare, layout=plan, table=cdf if table else None).with_status(status)


def _cover_other_modes(bare: Candidate, plan: Layout) -> Layout:
    """Widen a discrete range to any mass found at the hints, the support's ends or on a fine ladder."""
    low, high = bare.dist.support()
    rungs = np.geomspace(1, MOST_ATOMS, 1024)
    seeds = jnp.concatenate(
        [_hints(bare.dist), jnp.array([low, high], float), plan.centre + np.append(-rungs, rungs)]
    )
    points = lax.stop_gradient(jnp.round(jnp.where(jnp.isfinite(seeds), seeds, plan.centre)))
    held = jnp.where(bare.log_prob(points) > -25, points, plan.centre)
    margin = jnp.ptp(held) / 4 + 32
    ends = jnp.minimum(plan.first, held.min() - margin), jnp.maximum(plan.last, held.max() + margin)
    return discrete_layout(jnp.stack(ends), low, high)


def _hints(dist: "Distribution") -> Array:
    """Points that may be near a mode: a location is often a parameter."""
    values = jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(dist)])[:32]
    marks = jnp.ravel(jnp.asarray(dist.breakpoints(), float))
    return lax.stop_gradient(jnp.concatenate([values, -values, marks]))


def _search_quantiles(dist: "Distribution", log_prob: LogDensity) -> Array:
    def frozen(x: Array) -> Array:
        return lax.stop_gradient(log_prob(jnp.round(x) if dist.discrete else x))

    low, high = (-jnp.inf, jnp.inf) if dist.discrete else dist.support()
    log_odds = np.log(knot_levels() / knot_levels()[::-1])
    quantiles = rough_quantiles(frozen, low, high, _hints(dist), log_odds)
    margin = (quantiles[-1] - quantiles[0]) / 4 + 32
    return jnp.stack([quantiles[0] - margin, quantiles[-1] + margin]) if dist.discrete else quantiles
