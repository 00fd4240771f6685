"""Losses of the form ℓ(P,Q) = sup over f of ∫f dP − ∫f dQ."""

from collections.abc import Callable
from typing import Any, ClassVar

from jax_ell.distributions.candidate import Candidate
from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import Array


class VariationalLoss(Loss):
    """A loss given by its witness f, which attains the supremum. Then φ = [∫f d(P + Q)/2 − f] / (2b).

    `b` bounds |f|. The Kolmogorov distance is reached where the densities cross:

    >>> class Kolmogorov(ell.VariationalLoss):
    ...     def witness(self, p, q):
    ...         points = p.crossings(q)
    ...         gaps = p.cdf(points) - q.cdf(points)
    ...         k = jnp.argmax(jnp.abs(gaps))
    ...         return (lambda x: jnp.sign(gaps[k]) * (x <= points[k])), points[k]
    >>> print(ell.distance(ell.Normal(0, 1), ell.Normal(1, 1), loss=Kolmogorov()).round(4))
    0.3829
    """

    b: ClassVar[Any] = 1.0

    @property
    def a0(self) -> Array:
        return 3 * self.a1

    @property
    def a1(self) -> Array:
        return 1 / (4 * self.b)

    def witness(self, p: Candidate, q: Candidate) -> tuple[Callable[[Array], Array], Array]:
        """f, which acts on arrays, and the points where it jumps or bends: `()` if there are none."""
        raise NotImplementedError(f"{type(self).__name__} must define witness(p, q)")

    def phi(self, p: Candidate, q: Candidate, x: Array) -> Array:
        f, jumps = self.witness(p, q)
        return ((p.expect(f, jumps) + q.expect(f, jumps)) / 2 - f(x)) / (2 * self.b)

    def distance(self, p: Candidate, q: Candidate) -> Array:
        f, jumps = self.witness(p, q)
        return p.expect(f, jumps) - q.expect(f, jumps)
