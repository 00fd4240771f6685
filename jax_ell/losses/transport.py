"""The Wasserstein loss for candidates with point masses, from CDFs that are linear between knots."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import Candidate, elementwise
from jax_ell.distributions.empirical import Empirical
from jax_ell.distributions.preparation import prepare
from jax_ell.distributions.union import Union, families
from jax_ell.losses.joint import Extension, without_density
from jax_ell.losses.wasserstein import Digest, Wasserstein
from jax_ell.numerics.batching import pad, take
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, eps
from jax_ell.numerics.ordering import count_below, merge
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status

_KNOTS = 1024
_ATOMS = 4096


class Segments(NamedTuple):
    """After each knot, the CDF starts at `level` and rises at `slope`."""

    knots: Array
    level: Array
    slope: Array

    def at(self, ends: Array) -> Array:
        """The CDF at both ends of stretches that hold no knot."""
        knot, level, slope = take(self, jnp.maximum(count_below(self.knots, ends[1]) - 1, 0))
        return level + slope * (ends - knot)


class OverKnots(Extension):
    """Exact for point masses and steps. A smooth CDF is followed through about a thousand knots."""

    loss: Wasserstein

    def prepare(self, dist: Distribution, spare: int) -> Candidate:
        parts, statuses = zip(*(self._segments(member, spare) for member in families(dist)), strict=True)
        size = max(len(part.knots) for part in parts)
        options = [(pad(part, size), status) for part, status in zip(parts, statuses, strict=True)]
        segments, status = dist._choose(options) if isinstance(dist, Union) else options[0]
        return without_density(dist).with_score(segments).with_status(status)

    def digest(self, sample: Sample) -> Digest:
        return self.loss.digest(sample)

    def statistic(self, p: Candidate, q: Candidate, digest: Digest) -> Array:
        points, signs, *cdfs = _compared(p.score, q.score)
        total = digest.sample.total
        observed = jnp.diff(digest.area(points), axis=0)
        # The digest's areas leave out a step at its centre.
        step = jnp.diff(jnp.maximum(points, digest.centre), axis=0)
        return (signs * (observed + total * (step - _areas(points, sum(cdfs) / 2)))).sum() * 2 * self.a1

    def distance(self, p: Candidate, q: Candidate) -> Array:
        points, signs, first, second = _compared(p.score, q.score)
        return (signs * _areas(points, second - first)).sum()

    def _segments(self, dist: Distribution, spare: int) -> tuple[Segments, Array]:
        low, high, status = self.loss.low, self.loss.high, jnp.int32(Status.OK)
        cdf: Any = elementwise(dist.formula("cdf"))
        if isinstance(dist, Empirical):
            knots = dist.points
        elif dist.atomic:
            knots = jnp.sort(jnp.append(dist.breakpoints(), jnp.linspace(low, high, _KNOTS)))
        else:
            ready = prepare(dist, layout=True, table=not dist.has_fast_cdf, spare=spare)
            cdf, status, knots = ready.cdf, ready.status, jnp.clip(ready.layout.knots, low, high)
            if dist.discrete:
                knots = jnp.floor(knots[0]) + np.arange(_ATOMS) * jnp.ceil((knots[1] - knots[0] + 2) / _ATOMS)
            else:
                shares = np.linspace(0, 1, max(_KNOTS // len(knots), 1), endpoint=False)
                knots = jnp.append(knots[:-1, None] + jnp.diff(knots)[:, None] * shares, knots[-1])
        knots = jnp.concatenate([jnp.reshape(low, 1), jnp.clip(knots, low, high), jnp.reshape(high, 1)])
        # The line through Gauss's two points has a smooth CDF's area, and no jump at a knot can disturb it.
        widths, inset = jnp.diff(knots, append=knots[-1]), (3 - np.sqrt(3)) / 6
        early, late = cdf(knots + widths * np.array([[inset], [1 - inset]]))
        rise = (late - early) * np.sqrt(3)
        return Segments(knots, early - inset * rise, divide(rise, widths)), status


def _compared(p: Segments, q: Segments) -> tuple[Array, Array, Array, Array]:
    """Each stretch's ends and crossing, the sign of F_Q − F_P on its two parts, and both CDFs there."""
    knots = merge(p.knots, q.knots)
    ends = jnp.stack([knots[:-1], knots[1:]])
    first, second = p.at(ends), q.at(ends)
    gaps = jnp.where(jnp.abs(second - first) <= 1e-12 + 8 * eps(), 0.0, second - first)
    share = jax.lax.stop_gradient(jnp.abs(divide(gaps[0], jnp.abs(gaps).sum(0))))

    def with_crossing(values: Array) -> Array:
        return jnp.stack([values[0], values[0] + share * (values[1] - values[0]), values[1]])

    return with_crossing(ends), jnp.sign(gaps), with_crossing(first), with_crossing(second)


def _areas(points: Array, values: Array) -> Array:
    return jnp.diff(points, axis=0) * (values[:-1] + values[1:]) / 2
