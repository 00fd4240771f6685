"""The squared Hellinger distance, h² = 1 − ∫√(pq)."""

import math
from typing import ClassVar

import jax.numpy as jnp

from jax_ell.distributions import pairs
from jax_ell.distributions.candidate import Candidate
from jax_ell.losses.ratio import RatioLoss
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import bounded, computed_once, tie_rounded, tiny
from jax_ell.numerics.sample import Sample


class Hellinger(RatioLoss):
    """φ = [∫√r·(√q − √p) + (√q − √p)/√r] / (2√2), with r = (p + q)/2."""

    a0: ClassVar[float] = (math.sqrt(2) + 1) / 2
    a1: ClassVar[float] = (math.sqrt(2) - 1) / 2
    a2: ClassVar[float] = 3 / 2

    @staticmethod
    def term(root_p: Array, root_q: Array) -> Array:
        # Ordered, so that a fused multiply-add rounds the same way when p and q swap.
        small, large = jnp.minimum(root_p, root_q), jnp.maximum(root_p, root_q)
        return (root_q - root_p) / jnp.sqrt(small * small + large * large)

    @staticmethod
    def integrand(log_p: Array, log_q: Array) -> Array:
        """That of φ, less (q − p)/4, whose integral is 0. It then vanishes wherever either density does."""
        root_p, root_q = jnp.exp(bounded(log_p) / 2), jnp.exp(bounded(log_q) / 2)
        norm = jnp.sqrt(root_p**2 + root_q**2 + tiny())
        return (root_q - root_p) * (norm - root_p - root_q) / 4

    def offset(self, p: Candidate, q: Candidate, sample: Sample) -> Array:
        integral = pairs.integrate(lambda _, log_p, log_q: self.integrand(log_p, log_q), p, q, order=5)
        # Stored, so that no kernel fuses this product into the sum and rounds it differently.
        return computed_once(sample.total * tie_rounded(integral, 1e-13))
