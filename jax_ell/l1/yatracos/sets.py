"""The Yatracos class of a model: the sets {p > q}, and how far a candidate's mass on each is from the data's.

Set number 2k is {q > p} for the k-th pair (p, q), and number 2k + 1 is {p > q}. With ties they are not
complements, so both are needed.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.preparation import prepare
from jax_ell.losses.tv import TV
from jax_ell.numerics.batching import in_chunks, take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.sample import Sample


def pair_of(number: Array) -> tuple[Array, Array]:
    """Pairs (i, j) with i < j are numbered by j and then i, so that those of the first M come first."""
    later = ((1 + jnp.sqrt(1 + 8 * number.astype(float))) / 2).astype(jnp.int32)
    later += (later * (later + 1) // 2 <= number).astype(jnp.int32) - (later * (later - 1) // 2 > number)
    return number - later * (later - 1) // 2, later


def members(number: Array) -> tuple[Array, Array]:
    """The two candidates of a set, the one that is larger on it first."""
    earlier, later = pair_of(number >> 1)
    return jnp.where(number & 1, earlier, later), jnp.where(number & 1, later, earlier)


def set_count(candidates: Array) -> Array:
    return candidates * (candidates - 1)


class ForSets(TV):
    """Readies candidates as TV does. A third candidate's CDF is needed at every crossing, however far out."""

    def prepare(self, dist: Distribution, spare: int) -> Candidate:
        return prepare(dist, layout=True, table=not dist.has_fast_cdf, spare=spare)


class Intervals(NamedTuple):
    """Sets on the line. The sign of q − p is `signs[:, k]` up to `points[:, k]`, and the last one beyond.

    `observed` is the data's share in each pair's two sets, and `changes` how many points the pair needs.
    """

    points: Array
    signs: Array
    observed: Array
    changes: Array

    def deviation(self, candidate: Candidate, number: Array) -> Array:
        """P(A) − μ(A), for one candidate and one set."""
        points, signs, observed, changes = take(self, number >> 1)
        inside = (signs == 1 - 2 * (number & 1)).astype(float)
        if len(points) <= 2:
            beyond = (jnp.diff(inside) * (1 - candidate.cdf(points))).sum()
        else:

            def add(k: Array, total: Array) -> Array:
                return total + (inside[k + 1] - inside[k]) * (1 - candidate.cdf(points[k]))

            beyond = lax.fori_loop(0, jnp.minimum(changes, len(points)), add, jnp.zeros(()))
        return inside[0] + beyond - observed[number & 1]


def find_intervals(candidates: Candidate, sample: Sample, capacity: int, step: int) -> Intervals:
    """The sets of every pair, each with room for `capacity` changes of sign."""
    size = len(candidates.status)
    low, high = candidates.layout.first.min(), candidates.layout.last.max()

    def of_pair(number: Array) -> Intervals:
        p, q = (take(candidates, jnp.minimum(index, size - 1)) for index in pair_of(number))
        if p.dist.discrete:
            return _on_atoms(p, q, sample, (low, high), capacity)
        reach = jnp.minimum(low, sample.values[0]), jnp.maximum(high, sample.values[-1])
        return _on_line(p, q, sample, reach, capacity)

    count = max(set_count(size) // 2, 1)
    return in_chunks(of_pair, jnp.arange(count + -count % step, dtype=jnp.int32), step)


def _on_line(
    p: Candidate, q: Candidate, sample: Sample, reach: tuple[Array, Array], capacity: int
) -> Intervals:
    pattern, sides, slots = pairs.density_signs(p, q, reach), np.array([1, -1]), np.arange(capacity + 1)

    def note(k: Array, found: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        points, signs, observed = found
        point, slack, before, after = pattern.change(k)
        under, through = (sample.weigh(mass) / sample.total for mass in sample.split(point, slack))
        observed += (after == sides) * (1 - through) - (before == sides) * (1 - under)
        return jnp.where(slots[:-1] == k, point, points), jnp.where(slots > k, after, signs), observed

    start = (
        jnp.zeros(capacity),
        jnp.full(capacity + 1, pattern.first, float),
        (pattern.first == sides) + jnp.zeros(2),
    )
    points, signs, observed = lax.fori_loop(0, pattern.count, note, start)
    return Intervals(points, signs.astype(jnp.int8), observed, jnp.asarray(pattern.count, jnp.int32))


def _on_atoms(
    p: Candidate, q: Candidate, sample: Sample, reach: tuple[Array, Array], capacity: int
) -> Intervals:
    def sign(atoms: Array) -> Array:
        return pairs.atom_sign(*pairs.jointly(lambda each: each.log_prob(atoms), p, q))

    def note(found: tuple[Array, Array, Array, Array], atoms: Array) -> tuple[Array, Array, Array, Array]:
        points, signs, changes, last = found
        here = sign(atoms)
        changed = here != jnp.append(last, here[:-1])
        slots = jnp.where(changed, changes + jnp.cumsum(changed, dtype=jnp.int32), capacity + 1)
        points, signs = (
            points.at[slots - 1].set(atoms - 1, mode="drop"),
            signs.at[slots].set(here, mode="drop"),
        )
        return points, signs, changes + changed.sum(dtype=jnp.int32), here[-1]

    # The sign is 0 before the first atom, where no candidate has mass.
    everywhere = p.with_layout(p.layout._replace(first=reach[0], last=reach[1]))
    start = jnp.zeros(capacity), jnp.zeros(capacity + 1), jnp.int32(0), jnp.zeros(())
    points, signs, changes, last = pairs.fold_atoms(note, start, everywhere)
    signs = jnp.where(np.arange(capacity + 1) > changes, last, signs)
    observed = sample.sum_blocks(lambda x, weights: ((sign(x) == np.array([[1], [-1]])) * weights).sum(1))
    return Intervals(points, signs.astype(jnp.int8), observed / sample.total, changes)


class Table(NamedTuple):
    """Sets of cells or points. Each candidate has a row of its mass less the data's, and one of `heights`.

    Those are anything that rises with the density.
    """

    heights: Array
    excess: Array

    def deviations(self, rows: Array, numbers: Array) -> Array:
        larger, smaller = members(numbers)
        inside = take(self.heights, larger) > take(self.heights, smaller)
        return jnp.where(inside, take(self.excess, rows), 0.0).sum(1)
