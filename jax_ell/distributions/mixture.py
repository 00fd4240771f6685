"""Mixtures."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.layout import knot_scores
from jax_ell.distributions.parameters import parameter, positive, simplex, whole_option
from jax_ell.distributions.real_line import normal_cdf, normal_log_density
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import bounded
from jax_ell.numerics.logarithm import log1p
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.summary import NORMAL_MAD, Summary


class NormalMixture(Distribution):
    """A mixture of normals. The last axis of each parameter runs over the components."""

    weights: Array = parameter(simplex, rank=1)
    locs: Array = parameter(rank=1)
    scales: Array = parameter(positive, rank=1)
    plain: ClassVar[bool] = True

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        components = self.weights.shape[-1]
        rule = f"of length {components}, like weights"
        return [(name, getattr(self, name).shape[-1] == components, rule) for name in ("locs", "scales")]

    def log_prob(self, x: Array) -> Array:
        if len(self.weights) > 8:
            return special.logsumexp(jnp.log(self.weights) + normal_log_density(x, self.locs, self.scales))
        # Written out, a few components vectorise along the points instead of along their own short axis.
        parts = [
            jnp.log(self.weights[k]) + normal_log_density(x, self.locs[k], self.scales[k])
            for k in range(len(self.weights))
        ]
        top = lax.stop_gradient(functools.reduce(jnp.maximum, parts))
        total = sum(jnp.exp(part - bounded(top)) for part in parts)
        return top + log1p(jnp.where(total < 1, 0.0, total - 1))

    def cdf(self, x: Array) -> Array:
        return jnp.sum(self.weights * normal_cdf((x - self.locs) / self.scales))

    def mean(self) -> Array:
        return jnp.sum(self.weights * self.locs)

    def std(self) -> Array:
        return jnp.sqrt(jnp.sum(self.weights * (self.scales**2 + (self.locs - self.mean()) ** 2)))

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        choice_key, noise_key = jax.random.split(key)
        component = jax.random.choice(choice_key, len(self.weights), shape, p=self.weights)
        return self.locs[component] + self.scales[component] * jax.random.normal(noise_key, shape)

    def knots(self) -> Array:
        return jnp.sort((self.locs[:, None] + self.scales[:, None] * knot_scores()[None]).ravel())

    @classmethod
    def outline(
        cls, sample: Sample | None, fixed: dict[str, Any], components: int | None = None
    ) -> tuple[dict[str, int], dict[str, Array]]:
        if components is None:
            components = max(
                (np.shape(value)[-1] for value in fixed.values() if np.ndim(value)), default=None
            )
        if components is None:
            raise ValueError("NormalMixture needs the number of its components, as in components=2")
        return dict.fromkeys(("weights", "locs", "scales"), whole_option("components", components)), {}

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        # Each guess cuts the data at other ranks, and puts one component on each part.
        size = len(self.weights)
        shares = np.random.default_rng(0).dirichlet(np.full(size, 1.5), 8 * size) * 0.9 + 0.1 / size
        shares = np.concatenate([np.full((1, size), 1 / size), shares, shares[:, ::-1]])
        levels = np.cumsum(shares, 1)[..., None] - shares[..., None] * np.array([0.75, 0.5, 0.25])
        quartiles = data.quantile(levels)
        scales = jnp.maximum(jnp.diff(quartiles).min(-1) / NORMAL_MAD, data.widths.min())
        guesses = zip(shares, quartiles[..., 1], scales, strict=True)
        return [{"weights": weights, "locs": locs, "scales": scales} for weights, locs, scales in guesses]

    def ordered(self) -> dict[str, Array]:
        return {name: value[jnp.argsort(self.locs)] for name, value in self.parameters.items()}
