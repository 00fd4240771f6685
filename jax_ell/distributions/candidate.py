"""One distribution, with the work done once that every pair it enters would otherwise repeat."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.layout import (
    Layout,
    continuous_layout,
    discrete_layout,
    keep_inside,
    knot_levels,
    refine,
)
from jax_ell.distributions.locate import LogDensity, rough_quantiles
from jax_ell.distributions.table import Table, tabulate
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, eps, ulp
from jax_ell.numerics.hoisting import Remainder, hoist
from jax_ell.numerics.roots import least_true
from jax_ell.numerics.status import Status, first_fault, unless

if TYPE_CHECKING:
    from jax_ell.distributions.base import Distribution

MOST_ATOMS = 2**22
SPARE_KNOTS = 32


def elementwise(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Extend a function of one number to arrays of any shape."""

    def mapped(x: Array) -> Any:
        x = jnp.asarray(x, float)
        over_axes = function
        for _ in range(x.ndim):
            over_axes = jax.vmap(over_axes)
        return over_axes(x)

    return mapped


class Candidate(eqx.Module):
    """What a loss sees as `p` and `q`. Parameters read as attributes, as on the distribution itself."""

    dist: "Distribution"
    terms: list[Array]
    rest: Remainder = eqx.field(static=True)
    layout: Any
    table: Any
    status: Array
    # Whatever the loss computes once for each candidate.
    score: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dist":
            raise AttributeError(name)
        return getattr(self.dist, name)

    def log_prob(self, x: Array) -> Array:
        value = elementwise(lambda x: self.rest(self.terms, x))(x)
        # A user's formula may overflow at the far points that the integrals probe.
        return value if self.dist.vetted else jnp.where(jnp.isnan(value), -jnp.inf, value)

    def cdf(self, x: Array) -> Array:
        if self.dist.discrete and not self.dist.states("cdf"):
            return elementwise(lambda x: self.expect(lambda atoms: atoms <= x))(x)
        if self.dist.discrete or self.dist.has_fast_cdf:
            return elementwise(self.dist.formula("cdf"))(x)
        return elementwise(lambda x: self.table.cdf_and_area(self.log_prob, x)[0])(x)

    def quantile(self, level: Array) -> Array:
        if self.dist.states("quantile"):
            return elementwise(self.dist.formula("quantile"))(level)
        return elementwise(lambda level: invert(self.dist, self.cdf, level))(level)

    def expect(self, function: Callable[[Array], Array], jumps: Array = ()) -> Array:
        """The mean of `function`, which takes an array and is smooth except at the points `jumps`."""
        cuts = jnp.sort(jnp.ravel(jnp.asarray(jumps, float)))

        def integrand(x: Array, log_p: Array) -> tuple[Array, Array]:
            return jnp.exp(log_p) * jnp.where(log_p > -jnp.inf, function(x), 0.0), jnp.exp(log_p)

        return divide(*pairs.integrate(integrand, self, order=8, cuts=cuts))

    def crossings(self, other: "Candidate", size: int = 16) -> Array:
        """The first `size` points just past which the larger density changes, padded with repeats."""
        return pairs.crossing_points(self, other, size)

    def with_score(self, score: Any) -> "Candidate":
        return dataclasses.replace(self, score=score)

    def with_layout(self, layout: Layout) -> "Candidate":
        return dataclasses.replace(self, layout=layout)

    def with_status(self, status: Array) -> "Candidate":
        return dataclasses.replace(self, status=first_fault(self.status, status))


def prepare(dist: "Distribution", *, layout: bool = False, table: bool = False, spare: int = 0) -> Candidate:
    """Ready one distribution, with a layout and a table if asked. `spare` knots may go to rough spots."""
    terms, rest = hoist(lambda dist, x: dist.formula("log_prob")(x), dist)
    status = unless(dist.is_valid(), Status.BAD_PARAMETER)
    bare = Candidate(dist, terms, rest, None, None, status)
    if not (layout or table):
        return bare

    plan = dist.layout(bare.log_prob)
    if dist.discrete:
        if spare and not dist.vetted:
            plan = _cover_other_modes(bare, plan)
        narrow = (plan.last - plan.first <= MOST_ATOMS) & (jnp.abs(plan.knots).max() < 1 / eps())
        # An empty range keeps the sums short on the way to the error.
        plan = plan._replace(first=jnp.where(narrow, plan.first, 1.0), last=jnp.where(narrow, plan.last, 0.0))
        ready = Candidate(dist, terms, rest, plan, None, status).with_status(unless(narrow, Status.TOO_WIDE))
        if dist.vetted:
            return ready
        total = pairs.integrate(lambda _, log_p: jnp.exp(log_p), ready)
        return ready.with_status(unless(jnp.abs(total - 1) <= 1e-5 + 2e3 * eps(), Status.NOT_NORMALISED))

    if dist.vetted:
        cdf = tabulate(bare.log_prob, plan, *dist.support()) if table else None
        return Candidate(dist, terms, rest, plan, cdf, status)

    tolerance = (
        5e-6 + 2e3 * eps() + 64 * ulp(plan.centre) * jnp.exp(jnp.minimum(bare.log_prob(plan.centre), 50))
    )
    tolerance = jnp.minimum(tolerance, 1e-3)
    if spare:
        hints, width = _hints(dist), plan.last - plan.first
        extra = keep_inside(
            jnp.append(hints, jnp.stack([hints.min() - width, hints.max() + width])), *dist.support()
        )
        plan = refine(plan, bare.log_prob, extra, spare, tolerance / 4)
    checked: Table = tabulate(bare.log_prob, plan, *dist.support())
    error = plan.mass_error(bare.log_prob, checked.edges[:-1], checked.edges[1:]).sum()
    status = first_fault(
        status,
        unless(error <= tolerance, Status.UNRESOLVED),
        unless(jnp.abs(checked.total - 1) <= 4 * tolerance, Status.NOT_NORMALISED),
    )
    return Candidate(dist, terms, rest, plan, checked if table else None, status)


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


def invert(dist: "Distribution", cdf: Callable[[Array], Array], level: Array) -> Array:
    """The least x with cdf(x) ≥ level."""
    low, high = (jnp.asarray(end, float) for end in dist.support())
    fixed = lax.stop_gradient
    x = least_true(lambda x: fixed(cdf(x) >= level), *fixed((jnp.nan_to_num(low), jnp.nan_to_num(high))))
    if not dist.discrete:
        # A Newton step of length zero carries the implicit derivative.
        step = divide(cdf(x) - level, fixed(jnp.exp(dist.formula("log_prob")(x))))
        x -= jnp.where(jnp.isfinite(step), step - fixed(step), 0.0)
    return jnp.where(level == 0, low, jnp.where(level == 1, high, x))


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
    """Points that may be near a mode: a location is often a parameter, or the sum of two."""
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
