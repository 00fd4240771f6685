"""Integrals and crossing points for a pair of candidates, whatever their families."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import computed_once, divide, eps, log_ratio, weighted
from jax_ell.numerics.ordering import merge
from jax_ell.numerics.quadrature import Anchors, gauss, nearest_anchors, panels
from jax_ell.numerics.roots import SignPattern, sign_pattern, with_dips

if TYPE_CHECKING:
    from jax_ell.distributions.candidate import Candidate

ATOMS_A_STEP = 32
_TAIL_PROBES = 3


def integrate(
    integrand: Callable[..., Any],
    *candidates: "Candidate",
    order: int = 4,
    degree: float = 1,
    cuts: Array | None = None,
    cusps: bool = False,
) -> Any:
    """∫ integrand(x, *log-densities), a sum for discrete families. It must vanish with the densities.

    `cuts` are sorted points where it is not smooth, with an infinite slope if `cusps`. At a pole it
    grows as density^degree.
    """

    def partial(x: Array, weights: Array) -> Any:
        values = integrand(x, *(candidate.log_prob(x) for candidate in candidates))
        return jax.tree.map(lambda value: weighted(weights, value).sum(), values)

    if not candidates[0].dist.discrete:
        return partial(*mesh(*candidates, order=order, degree=degree, cuts=cuts, cusps=cusps))
    ones = jnp.ones(ATOMS_A_STEP)
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(partial, ones, ones))
    return fold_atoms(lambda total, x: jax.tree.map(jnp.add, total, partial(x, ones)), zero, *candidates)


def jointly(function: Callable[["Candidate"], Array], p: "Candidate", q: "Candidate") -> Array:
    """`function` of p and of q, stacked. Candidates of one model share its code, which halves compilation."""
    return jax.vmap(function)(jax.tree.map(lambda *leaves: jnp.stack(leaves), p, q))


def supremum(function: Callable[..., Array], p: "Candidate", q: "Candidate") -> Array:
    """The largest value of a non-negative function(x, log p, log q) where either has mass."""

    def largest(x: Array) -> Array:
        return jnp.nan_to_num(function(x, p.log_prob(x), q.log_prob(x)), posinf=jnp.inf).max()

    if p.dist.discrete:
        return fold_atoms(lambda best, x: jnp.maximum(best, largest(x)), jnp.zeros(()), p, q)
    return largest(jnp.concatenate([mesh(p, q, order=48)[0].ravel(), p.layout.knots, q.layout.knots]))


def extent(p: "Candidate", q: "Candidate") -> tuple[Array, Array]:
    """The outermost knots of the pair."""
    if p.dist.discrete:
        return jnp.minimum(p.layout.first, q.layout.first), jnp.maximum(p.layout.last, q.layout.last)
    return jnp.minimum(p.layout.knots[0], q.layout.knots[0]), jnp.maximum(
        p.layout.knots[-1], q.layout.knots[-1]
    )


def mesh(
    *candidates: "Candidate", order: int, degree: float = 1, cuts: Array | None = None, cusps: bool = False
) -> tuple[Array, Array]:
    """Nodes and weights that resolve every one of the continuous candidates."""
    knots = functools.reduce(merge, [candidate.layout.knots for candidate in candidates])
    anchors = functools.reduce(Anchors.join, [candidate.layout.anchors for candidate in candidates])
    rule = gauss(order)
    if cuts is not None:
        knots = merge(knots, jnp.clip(cuts, knots[0], knots[-1]))
    if cuts is not None and cusps:
        at_cut = (knots == jnp.expand_dims(cuts, 1)).any(0)
        rule = rule.crowded(at_cut[:-1], at_cut[1:])
    left, right = knots[:-1], knots[1:]
    return panels(left, right, nearest_anchors(left, right, anchors), rule, degree)


def fold_atoms(step: Callable[[Any, Array], Any], start: Any, *candidates: "Candidate") -> Any:
    """Fold `step` over blocks of the integers that hold the candidates' mass, in increasing order."""
    first, last = (
        lax.stop_gradient(jnp.stack([getattr(candidate.layout, end) for candidate in candidates]))
        for end in ("first", "last")
    )

    def advance(state: tuple[Array, Any]) -> tuple[Array, Any]:
        atom, carry = state
        following = atom + ATOMS_A_STEP
        following = jnp.where(following > last.min(), jnp.maximum(following, first.max()), following)
        return following, step(carry, atom + np.arange(ATOMS_A_STEP))

    return lax.while_loop(lambda state: state[0] <= last.max(), advance, (first.min(), start))[1]


def atom_sign(log_p: Array, log_q: Array) -> Array:
    """The sign of q − p on the integers, where ties are common and log-gammas round."""
    return jnp.sign(log_ratio(log_p, log_q, 1e-12 + 64 * eps()))


def atom_runs(p: "Candidate", q: "Candidate", reach: Array) -> tuple[Array, Array]:
    """Given a `turning_atom`: where five runs of atoms start, up to `reach`, and q − p's sign on each."""
    p, q, reach = lax.stop_gradient((p, q, reach))
    bottom, top = p.dist.support()[0], jnp.maximum(extent(p, q)[1], jnp.floor(reach))
    ends = jnp.stack([bottom, jnp.clip(p.dist.turning_atom(q.dist), bottom, top), top])

    def sign(atoms: Array) -> Array:
        return atom_sign(*jointly(lambda each: each.log_prob(atoms), p, q))

    def middle(low: Array, high: Array) -> Array:
        return jnp.floor(
            jnp.where(high > 4 * low + 8, jnp.sqrt(low + 1) * jnp.sqrt(high), low / 2 + high / 2)
        )

    def unfinished(state: tuple[Array, ...]) -> Array:
        low, high, _ = state
        return ((middle(low, high) > low) & (middle(low, high) < high)).any()

    def halve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        low, high, high_sign = state
        atoms = middle(low, high)
        found = sign(atoms)
        changed = found != signs[:2]
        return (
            jnp.where(changed, low, atoms),
            jnp.where(changed, atoms, high),
            jnp.where(changed, found, high_sign),
        )

    # On each side of the turn, find the first atom whose sign differs. It may be a tie.
    signs = sign(ends)
    start = jnp.where(signs[:2] == signs[1:], ends[1:], ends[:2]), ends[1:], signs[1:]
    _, changes, first_signs = lax.while_loop(unfinished, halve, start)
    after = jnp.minimum(changes + 1, jnp.array([changes[1], jnp.inf]))
    starts = jnp.stack([bottom, changes[0], after[0], changes[1], after[1]])
    return starts, jnp.stack([signs[0], first_signs[0], signs[1], first_signs[1], signs[2]])


def density_signs(p: "Candidate", q: "Candidate", reach: tuple[Array, Array] | None = None) -> SignPattern:
    """The sign of q − p wherever either has mass, and out to the two points `reach`."""
    if p.dist.states("sign_against"):
        return p.dist.sign_against(q.dist)

    def gap(x: Array) -> Array:
        return computed_once(log_ratio(p.log_prob(x), q.log_prob(x)))

    nodes = merge(p.layout.knots, q.layout.knots)
    if p.dist.stepped and q.dist.stepped:
        return sign_pattern(gap, nodes, gap(nodes))
    if reach is not None:
        lower = _probes(nodes[0], jnp.minimum(reach[0], nodes[0]), p.layout.centre)
        upper = _probes(nodes[-1], jnp.maximum(reach[1], nodes[-1]), p.layout.centre)
        nodes = computed_once(jnp.concatenate([lower[::-1], nodes, upper]))

    (log_p, log_q), slopes = jax.jvp(
        lambda x: (p.log_prob(x), q.log_prob(x)), (nodes,), (jnp.ones_like(nodes),)
    )
    values = computed_once(log_ratio(log_p, log_q))
    if reach is not None:
        values = _carry_signs_outwards(values, jnp.isfinite(log_p))
    return sign_pattern(
        gap, *with_dips(gap, nodes, computed_once(values), computed_once(slopes[1] - slopes[0]))
    )


def crossing_points(p: "Candidate", q: "Candidate", size: int) -> Array:
    """The first `size` changes in the sign of q − p, padded with the last. An atom ends its run."""
    slots = jnp.arange(size)
    if p.dist.discrete:

        def note(state: tuple[Array, Array], atoms: Array) -> tuple[Array, Array]:
            points, found = state
            around = jnp.append(atoms[0] - 1, atoms)
            changes = jnp.diff(atom_sign(p.log_prob(around), q.log_prob(around))) != 0
            reached = changes & (found + jnp.cumsum(changes) <= slots[:, None] + 1)
            latest = jnp.where(reached, atoms - 1, -jnp.inf).max(1)
            return jnp.maximum(points, latest), found + changes.sum()

        start = jnp.full(size, extent(p, q)[0] - 1)
        return fold_atoms(note, (start, 0), p, q)[0]

    signs = density_signs(p, q)
    ends = extent(p, q)

    def record(k: Array, points: Array) -> Array:
        return jnp.where(slots >= k, jnp.clip(signs.change(k).point, *ends), points)

    return lax.fori_loop(0, signs.count, record, jnp.full(size, ends[0]))


def _probes(edge: Array, end: Array, centre: Array) -> Array:
    """Points from `edge` to `end`, geometric in their distance from the centre."""
    growth = jnp.log(divide(end - centre, edge - centre, 1.0)) * np.arange(1, _TAIL_PROBES) / _TAIL_PROBES
    inner = jnp.clip(
        centre + (edge - centre) * jnp.exp(growth), jnp.minimum(edge, end), jnp.maximum(edge, end)
    )
    return lax.stop_gradient(jnp.append(jnp.where(jnp.isnan(inner), edge, inner), end))


def _carry_signs_outwards(values: Array, positive: Array) -> Array:
    """At a gross outlier two log-densities can round to one number; that tie takes the sign next to it."""

    def outwards(values: Array, positive: Array) -> Array:
        carried = [values[0]]
        for k in range(1, _TAIL_PROBES + 1):
            carried.append(jnp.where((values[k] == 0) & positive[k], carried[-1], values[k]))
        return jnp.stack(carried[1:])

    lower = outwards(values[_TAIL_PROBES::-1], positive[_TAIL_PROBES::-1])
    upper = outwards(values[-_TAIL_PROBES - 1 :], positive[-_TAIL_PROBES - 1 :])
    return jnp.concatenate([lower[::-1], values[_TAIL_PROBES:-_TAIL_PROBES], upper])
