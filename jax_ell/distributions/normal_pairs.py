"""Integrals for two multivariate normals, from the transform M(s) = ∫p^(1−s)·q^s of L = log(q/p)."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps, huge, tiny
from jax_ell.numerics.linear import inverse_root, product


class Whitened(NamedTuple):
    """The normal under which `inverse_root @ (x − loc)` is standard. Its root is triangular."""

    loc: Array
    root: Array
    inverse_root: Array

    @staticmethod
    def of(loc: Array, cov: Array) -> "Whitened":
        return Whitened(loc, jnp.linalg.cholesky(cov), inverse_root(cov))


def log_ratios(p: Whitened, q: Whitened, x: Array) -> Array:
    """L at each row. Written as a difference times a sum, it holds for close pairs and gross outliers."""
    limit = huge() ** 0.45
    offsets = x - p.loc
    gap = product(offsets, (q.inverse_root - p.inverse_root).T) - product(q.inverse_root, q.loc - p.loc)
    gap, z = (jnp.clip(each, -limit, limit) for each in (gap, product(offsets, p.inverse_root.T)))
    return jnp.log(jnp.diag(p.root) / jnp.diag(q.root)).sum() - (gap * (z + gap / 2)).sum(-1)


def separation(p: Whitened, q: Whitened) -> Array:
    """The squared distance between the means, in P's metric."""
    return (product(p.inverse_root, q.loc - p.loc) ** 2).sum()


class Spectrum(NamedTuple):
    """On axes where P is standard, Q has the variances 1 + `growth` and the squared means `shifts`."""

    growth: Array
    shifts: Array

    @staticmethod
    def of(p: Whitened, q: Whitened) -> "Spectrum":
        change = product(p.inverse_root, q.root - p.root)
        growth, axes = jnp.linalg.eigh(change + change.T + product(change, change.T))
        shifts = product(product(p.inverse_root, q.loc - p.loc), axes) ** 2
        return Spectrum(jnp.maximum(growth, eps() - 1), shifts)

    def log_transform(self, s: Array) -> Array:
        """log M at each complex s."""
        s, growth = s[..., None], self.growth
        blend = (1 - s) * growth
        terms = (1 - s) * jnp.log1p(growth) - jnp.log1p(blend) - s * (1 - s) * self.shifts / (1 + blend)
        return terms.sum(-1) / 2

    def divergence(self) -> Array:
        """∫p·log(p/q)."""
        return (jnp.log1p(self.growth) + (self.shifts - self.growth) / (1 + self.growth)).sum() / 2

    def errors(self) -> tuple[Array, Array]:
        """P(q > p) and Q(p > q), as contour integrals of M(s)/s and M(s)/(1 − s) through s = ½.

        On the vertical line M oscillates and barely decays, so the contour leans to the side where it does.
        """
        step = 1 / 8
        u = np.arange(-3.25, 44, step)
        radius = np.exp(u - np.exp(-u)) / 16
        ray = np.exp(1j * np.pi * np.array([[3 / 8], [5 / 8]]))
        s, ds = 0.5 + ray * radius, ray * radius * (1 + np.exp(-u)) * step
        logs = self.log_transform(jnp.asarray(s))
        sizes = jnp.where(jnp.isnan(logs.real), jnp.inf, logs.real)
        # A ray ends where M is negligible, or else least: past that, a nearly flat axis may make it grow.
        negligible = sizes < np.log(eps())
        ends = jnp.where(negligible.any(1), jnp.argmax(negligible, 1), jnp.argmin(sizes, 1))
        used = np.arange(len(u)) <= ends[:, None]
        peaks, floors = jnp.where(used, sizes, -jnp.inf).max(1), jnp.maximum(sizes.min(1), np.log(eps()))
        side = jnp.argmin(jnp.logaddexp(floors, peaks + np.log(eps())) + 1e-3 * ends / len(u))
        terms = jnp.where(used, jnp.exp(jnp.where(used, logs, 0.0)) * ds, 0.0)
        first, second = ((terms / divisor).imag.sum(1)[side] / np.pi for divisor in (s, 1 - s))
        same = jnp.abs(self.growth).sum() + self.shifts.sum() < tiny()
        return jnp.where(same, 0.5, first), jnp.where(same, 0.5, second)

    def odd_integral(self, integrand: Callable[[Array, Array], Array]) -> Array:
        """∫ integrand(log p, log q), where it is √(pq) times a smooth, odd and bounded function of L."""
        step, width = 0.125, 0.25
        t, middles = np.arange(step / 2, 10, step), np.arange(width / 2, 28 if eps() > 1e-10 else 44, width)
        edges = np.append(0, middles + width / 2)
        rises = jnp.diff(integrand(-edges / 2, edges / 2))
        # The sine transform, by parts. Dividing by the sinc makes differences as exact as derivatives.
        sines = product(np.cos(t[:, None] * middles), rises) / (t * np.sinc(t * width / (2 * np.pi)))
        return 2 / np.pi * step * (sines * jnp.exp(self.log_transform(jnp.asarray(0.5 + 1j * t))).imag).sum()
