"""Baraud and Birgé's ρ-estimator, as an ℓ-estimator for the squared Hellinger distance."""

import math
from typing import ClassVar

from jax_ell.losses.ratio import RatioLoss
from jax_ell.numerics.boundary import Array


class Rho(RatioLoss):
    """φ = ½ψ(√(q/p)), with ψ(u) = (u − 1)/(u + 1)."""

    a0: ClassVar[float] = 2.0
    a1: ClassVar[float] = 3 / 16
    a2: ClassVar[float] = 3 * math.sqrt(2) / 4
    needs_only_densities: ClassVar[bool] = True

    @staticmethod
    def term(root_p: Array, root_q: Array) -> Array:
        return (root_q - root_p) / (root_q + root_p)
