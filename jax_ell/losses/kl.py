"""The Kullback–Leibler loss, whose ℓ-estimator is the maximum-likelihood estimator."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions import pairs
from jax_ell.distributions.base import Distribution, show
from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.preparation import prepare
from jax_ell.losses.base import SummedLoss, positive_constant
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import huge, log_ratio, ulp
from jax_ell.numerics.quadrature import tail_integral
from jax_ell.numerics.sample import Sample


class KL(SummedLoss):
    """φ = log(q/p) / (2a), where `a` bounds |log(q/p)| over the model.

    The estimate does not depend on `a`; only the bounds do. Where just one density vanishes, the
    candidate that rules out less of the sample's weight wins by an infinite margin.
    """

    a: Array
    needs_only_densities = True

    def __init__(self, a: Any = 1.0) -> None:
        self.a = positive_constant("KL", "a", a)

    @property
    def a0(self) -> Array:
        return 1 / (2 * self.a)

    a1 = a0

    @property
    def a2(self) -> Array:
        log_cosh = jnp.logaddexp(self.a / 2, -self.a / 2) - np.log(2)
        return jnp.maximum(self.a0, 1 / (8 * log_cosh))

    def is_valid(self) -> Array:
        return self.a > 0

    def condition(self) -> str:
        return f"|log(q/p)| ≤ {show(self.a)} everywhere, for every two candidates"

    def prepare(self, dist: Distribution, spare: int) -> Candidate:
        return prepare(dist, layout=True, spare=spare)

    def summarise(self, candidate: Candidate, sample: Sample) -> Candidate:
        def likelihood(x: Array, weights: Array) -> tuple[Array, Array]:
            log_p = candidate.log_prob(x)
            # Shares of the total weight, so that finite terms cannot overflow.
            finite = (weights / sample.total * jnp.where(jnp.isinf(log_p), 0.0, log_p)).sum()
            return finite, (weights * jnp.where(jnp.isinf(log_p), jnp.sign(log_p), 0.0)).sum()

        return candidate.with_score(sample.sum_blocks(likelihood))

    def statistic(self, p: Candidate, q: Candidate, sample: Sample) -> Array:
        finite, infinite = q.score[0] - p.score[0], q.score[1] - p.score[1]
        return jnp.where(
            infinite == 0, finite * (sample.total / (2 * self.a)), jnp.where(infinite > 0, jnp.inf, -jnp.inf)
        )

    def distance(self, p: Candidate, q: Candidate) -> Array:
        def integrand(_: Array, log_p: Array, log_q: Array) -> Array:
            # Adding q − p, whose integral is 0, keeps the relative precision of close pairs.
            density, excess = jnp.exp(log_p), -log_ratio(log_p, log_q)
            return jnp.where(log_p > -jnp.inf, density * excess, 0.0) + jnp.exp(log_q) - density

        def log_term(x: Array) -> Array:
            return p.log_prob(x) + jnp.log(jnp.abs(log_ratio(p.log_prob(x), q.log_prob(x))))

        total = pairs.integrate(integrand, p, q, order=8)
        (low_p, high_p), (low_q, high_q) = p.dist.support(), q.dist.support()
        if not p.dist.discrete:
            for edge, end in zip(pairs.extent(p, q), (low_p, high_p), strict=True):
                heavy = jnp.isinf(end) & (log_ratio(p.log_prob(edge), q.log_prob(edge)) < -1)
                total += jnp.where(heavy, tail_integral(log_term, edge, p.layout.centre), 0.0)
        # Mass too thin for any node to see still counts if q rules it out.
        escapes = ((low_p < low_q) & (p.log_prob(low_q - _step(p, low_q)) > -jnp.inf)) | (
            (high_p > high_q) & (p.log_prob(high_q + _step(p, high_q)) > -jnp.inf)
        )
        return jnp.where(escapes | (total > huge() * 1e-20), jnp.inf, jnp.maximum(total, 0.0))

    def separation(self, distance: Array, radius: Array, stretch: Array) -> Array:
        # K(S,Q) ≥ E_S log(p/q), which is within 2a·TV(S,P) of K(P,Q); Pinsker's inequality bounds the TV.
        return distance - 2 * self.a * stretch * jnp.sqrt(radius / 2)

    def stretch(self, p: Candidate, q: Candidate) -> Array:
        def size(_: Array, log_p: Array, log_q: Array) -> Array:
            return jnp.abs(log_ratio(log_p, log_q))

        first, last = pairs.extent(p, q)
        far = jnp.round(jnp.stack([first, last]) + (last - first + 1) * np.array([[-1e3, 1e3], [-1e6, 1e6]]))
        sizes = size(far, p.log_prob(far), q.log_prob(far))
        largest = jnp.maximum(pairs.supremum(size, p, q), sizes.max())
        unbounded = (sizes[1] - sizes[0]).max() > 1e-3
        return jnp.maximum(jnp.where(unbounded | (largest > huge() / 2), jnp.inf, largest) / self.a, 1.0)


def _step(p: Candidate, end: Array) -> Array:
    return 1.0 if p.dist.discrete else ulp(end)
