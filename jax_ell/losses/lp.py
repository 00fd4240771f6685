"""The Lⱼ loss ‖p − q‖ⱼ, for 1 < j < ∞."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.base import Distribution, show
from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.layout import crowd_poles
from jax_ell.distributions.preparation import prepare
from jax_ell.losses.base import SummedLoss, positive_constant
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, log_ratio
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status, unless


class Lp(SummedLoss):
    """φ = [∫f·(p + q)/2 − f(x)] / (2Rʲ⁻¹), with f = sign(p − q)·(|p − q| / ‖p − q‖ⱼ)ʲ⁻¹ and j = `p`.

    `R` bounds ‖p − q‖∞ / ‖p − q‖ⱼ over the model. The estimate does not depend on it; only the bounds do.
    """

    p: float = eqx.field(static=True)
    R: Array

    def __init__(self, p: float, R: Any = 1.0) -> None:
        self.p = float(positive_constant("Lp", "p", p))
        if self.p <= 1:
            raise ValueError(f"Lp: p must be above 1, got {p}; for p = 1 use the 'tv' loss")
        self.R = positive_constant("Lp", "R", R)

    @property
    def a0(self) -> Array:
        return 3 * self.a1

    @property
    def a1(self) -> Array:
        return 1 / (4 * self.R ** (self.p - 1))

    def is_valid(self) -> Array:
        return self.R > 0

    def condition(self) -> str:
        return f"‖p − q‖∞ ≤ {show(self.R)}·‖p − q‖ⱼ for every two candidates"

    def prepare(self, dist: Distribution, spare: int) -> Candidate:
        """The score is about log‖p‖ⱼ. Densities are divided by that, or their powers would overflow."""
        candidate = prepare(dist, layout=True, spare=spare)
        if dist.discrete:
            return candidate.with_score((jnp.zeros(()),))
        edges = candidate.layout.edges
        widths = jnp.diff(edges)
        sizes = candidate.log_prob(edges[:-1] + widths / 2) + jnp.log(widths) / self.p
        log_norm = lax.stop_gradient(jnp.where(jnp.isfinite(sizes), sizes, -jnp.inf).max())
        integrable = jnp.all(1 + self.p * (candidate.layout.anchors.power - 1) > 1e-4)
        candidate = candidate.with_score((log_norm,)).with_status(unless(integrable, Status.NOT_INTEGRABLE))
        if spare:
            return candidate.with_layout(crowd_poles(candidate.layout, self.p))
        return candidate.with_status(unless(jnp.all(candidate.layout.anchors.power == 1), Status.UNRESOLVED))

    def summarise(self, candidate: Candidate, sample: Sample) -> Candidate:
        if self.p != 2:
            return candidate
        # For j = 2, f is linear in the densities, so the data are summed once for each candidate.
        total = sample.sum_blocks(
            lambda x, weights: (weights * jnp.exp(_off_poles(candidate.log_prob(x)))).sum()
        )
        return candidate.with_score((*candidate.score, total))

    def statistic(self, p: Candidate, q: Candidate, sample: Sample) -> Array:
        distinct, log_norm, centre = self._integrals(p, q)

        def witness_sum(x: Array, weights: Array) -> Array:
            log_p, log_q = _off_poles(p.log_prob(x)), _off_poles(q.log_prob(x))
            values = self._witness(log_p, log_q, log_norm, jnp.float32)
            return (weights * values).sum()

        observed = (
            (p.score[1] - q.score[1]) * jnp.exp(-log_norm) if self.p == 2 else sample.sum_blocks(witness_sum)
        )
        return jnp.where(distinct, sample.total * centre - observed, 0.0) * 2 * self.a1

    def distance(self, p: Candidate, q: Candidate) -> Array:
        distinct, log_norm, _ = self._integrals(p, q)
        return jnp.where(distinct, jnp.exp(log_norm), 0.0)

    def stretch(self, p: Candidate, q: Candidate) -> Array:
        distinct, log_norm, _ = self._integrals(p, q)
        peak = pairs.supremum(
            lambda _, log_p, log_q: jnp.abs(self._witness(log_p, log_q, log_norm, float)), p, q
        )
        has_pole = jnp.any(p.layout.anchors.join(q.layout.anchors).power < 1)
        return jnp.where(distinct, jnp.where(has_pole, jnp.inf, peak * 4 * self.a1), 1.0)

    def _witness(self, log_p: Array, log_q: Array, log_norm: Array, dtype: Any) -> Array:
        """f, from logarithms: for j near 1 it is far from 0 even where both densities underflow."""
        gap = log_ratio(log_q, log_p, 1e-13).astype(dtype)
        log_larger = (jnp.maximum(log_p, log_q) - log_norm).astype(dtype)
        share = -jnp.expm1(-jnp.abs(jnp.where(gap == 0, 1.0, gap)))
        if self.p.is_integer():
            return jnp.sign(gap) * (share * jnp.exp(log_larger)) ** int(self.p - 1)
        return jnp.sign(gap) * jnp.exp((self.p - 1) * (log_larger + jnp.log(share)))

    def _integrals(self, p: Candidate, q: Candidate) -> tuple[Array, Array, Array]:
        """Whether p and q differ at all, and if so log‖p − q‖ⱼ and ∫f·(p + q)/2."""
        log_unit = jnp.maximum(p.score[0], q.score[0])

        def integrand(_: Array, log_p: Array, log_q: Array) -> tuple[Array, Array]:
            scaled_p, scaled_q = jnp.exp(log_p - log_unit), jnp.exp(log_q - log_unit)
            witness = scaled_p - scaled_q if self.p == 2 else self._witness(log_p, log_q, log_unit, float)
            return witness * (scaled_p - scaled_q), witness * (scaled_p + scaled_q) / 2

        # f has a cusp where the densities cross, unless j is an even integer.
        smooth = self.p % 2 == 0 or p.dist.discrete or (p.dist.stepped and q.dist.stepped)
        cuts = (
            None
            if smooth
            else pairs.crossing_points(*lax.stop_gradient((p, q)), 2 + len(p.layout.knots) // 4)
        )
        order = 8 if self.p < 2 else 4 if self.p == 2 else 6
        power, centre = pairs.integrate(
            integrand, p, q, order=order, degree=self.p, cuts=cuts, cusps=self.p < 2
        )
        log_norm = log_unit + jnp.log(jnp.where(power == 0, 1.0, power)) / self.p
        return power != 0, log_norm, divide(centre, power) * jnp.exp(log_norm)


def _off_poles(log_density: Array) -> Array:
    """A density may be given any value at one point, and 0 keeps an observation on a pole harmless."""
    return jnp.where(log_density == jnp.inf, -jnp.inf, log_density)
