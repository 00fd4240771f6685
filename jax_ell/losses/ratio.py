"""What the Hellinger and ρ losses share: the distance h², and a φ that is bounded in √(q/p).

The sum over observations is the hot loop of both, so it runs in float32, with two safeguards. Each root
keeps its own exponent, so a gross outlier cannot underflow both into a tie. Each term is rounded to a
fixed step and added as an integer, so T does not depend on the order of the sum: dense tiles and
single pairs agree to the last bit, and so do their argmins.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions import pairs
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.preparation import prepare
from jax_ell.losses.base import SummedLoss
from jax_ell.numerics.batching import power_of_two
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.derivatives import with_derivative_of
from jax_ell.numerics.floats import bounded, divide
from jax_ell.numerics.sample import Sample

# Past a ratio of 2³⁰ between the roots, no float32 term changes.
SATURATION = 30
# Roots are rounded to this, which leaves room for an exponent in the same 32 bits.
MANTISSA_BITS = 20


class Root(NamedTuple):
    """√p = mantissa · 2^exponent."""

    exponent: Array
    mantissa: Array


class Scale(NamedTuple):
    """Weights shrunk to at most 1, and a `shift` that puts every weighted term in one binade."""

    weights: Array
    shift: float
    step: Array

    @property
    def zero(self) -> Array:
        return lax.bitcast_convert_type(jnp.float32(self.shift), jnp.int32)

    def total(self, steps: Array) -> Array:
        """Half the sum of the terms, from the wrapped-around sum of their `RatioLoss.steps`."""
        return (steps - self.zero * len(self.weights)).astype(float) * self.step


def root(log_density: Array) -> Root:
    halved = bounded(log_density) * (0.5 / math.log(2))
    exponent = jnp.floor(halved)
    mantissa = jnp.exp((halved - exponent).astype(jnp.float32) * math.log(2))
    last_bit = 1 << (23 - MANTISSA_BITS)
    rounded = (lax.bitcast_convert_type(mantissa, jnp.int32) + last_bit // 2) & -last_bit
    return Root(exponent, lax.bitcast_convert_type(rounded, jnp.float32))


def lifted(p: Root, q: Root) -> tuple[Array, Array]:
    """Both roots as float32, divided by the power of two in the first."""
    # Adding 1.5·2²³ leaves a small integer in the low bits, at a third of the cost of a conversion.
    carrier = 1.5 * 2**23
    bits = lax.bitcast_convert_type((q.exponent - p.exponent).astype(jnp.float32) + carrier, jnp.int32)
    middle = int(np.float32(carrier).view(np.int32))
    lift = jnp.clip(bits, middle - SATURATION, middle + SATURATION) << 23
    return p.mantissa, lax.bitcast_convert_type(
        lax.bitcast_convert_type(q.mantissa, jnp.int32) + lift, jnp.float32
    )


def scale(weights: Array) -> Scale:
    """The finest step at which a block of terms in [−1, 1] cannot overflow an int32."""
    unit = jnp.ldexp(1.0, jnp.frexp(weights.max() * 0.999)[1])
    binade = max(power_of_two(len(weights)) // 128, 4)
    return Scale((weights / unit).astype(jnp.float32), 1.5 * binade, unit * binade * 2.0**-24)


class RatioLoss(SummedLoss):
    """φ = ½·`term`(√p, √q) + a constant, where the term lies in [−1, 1] and ignores a common factor."""

    @staticmethod
    def term(root_p: Array, root_q: Array) -> Array:
        raise NotImplementedError

    def offset(self, p: Candidate, q: Candidate, sample: Sample) -> Array:
        """The part of T that ignores where the observations lie."""
        return jnp.zeros(())

    def prepare(self, dist: Distribution, spare: int) -> Candidate:
        return prepare(dist, layout=True, spare=spare)

    def steps(self, root_p: Array, root_q: Array, weight: Array, shift: float) -> Array:
        """The weighted term as an integer, which `Scale.total` reads."""
        return lax.bitcast_convert_type(self.term(root_p, root_q) * weight + shift, jnp.int32)

    def vote(self, log_ratio: Array) -> Array:
        """The term, from log(q/p)."""
        return self.term(1.0, jnp.exp(jnp.clip(log_ratio / 2, -SATURATION, SATURATION)))

    def smooth_sum(self, log_p: Array, log_q: Array, weights: Array) -> Array:
        return jnp.sum(weights * self.vote(bounded(log_q) - bounded(log_p))) / 2

    def statistic(self, p: Candidate, q: Candidate, sample: Sample) -> Array:
        def exact_sum(log_p: Array, log_q: Array, weights: Array) -> Array:
            units = scale(weights)
            steps = self.steps(*lifted(root(log_p), root(log_q)), units.weights, units.shift)
            return units.total(steps.sum(dtype=jnp.int32))

        block_sum = with_derivative_of(self.smooth_sum, exact_sum)
        terms = sample.sum_blocks(lambda x, weights: block_sum(p.log_prob(x), q.log_prob(x), weights))
        return terms + self.offset(p, q, sample)

    def distance(self, p: Candidate, q: Candidate) -> Array:
        def parts(_: Array, log_p: Array, log_q: Array) -> Any:
            root_p, root_q = jnp.exp(log_p / 2), jnp.exp(log_q / 2)
            return (root_p - root_q) ** 2, root_p**2 + root_q**2

        # Dividing by the computed mass, not by 2, cancels the rule's error for distant pairs.
        return divide(*pairs.integrate(parts, p, q, order=8))

    def separation(self, distance: Array, radius: Array, stretch: Array) -> Array:
        return jnp.maximum(jnp.sqrt(distance) - jnp.sqrt(radius), 0.0) ** 2
