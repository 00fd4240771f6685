"""Huber's model of contamination."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.empirical import Empirical
from jax_ell.distributions.mixture import Mixture
from jax_ell.distributions.model import assembled
from jax_ell.distributions.parameters import distribution, parameter, probability
from jax_ell.distributions.union import as_model
from jax_ell.numerics.boundary import Array, array_module, as_floats
from jax_ell.numerics.floats import bounded


def as_outliers(outliers: Any) -> Distribution:
    """A number stands for a point mass there."""
    return (
        outliers
        if isinstance(outliers, Distribution)
        else Empirical(as_floats(outliers, "outliers")[..., None])
    )


class Contaminated(Distribution):
    """(1 − fraction)·clean + fraction·outliers. `outliers` may be a number, for a point mass.

    With a fraction for each observation it is a batch, whose `sample` draws one value from each.

    >>> ell.Contaminated(ell.Normal(0, 1), 1000, [0, 0.01]).mean()
    array([ 0., 10.])
    """

    clean: Distribution = parameter(distribution)
    outliers: Distribution = parameter(distribution, converter=as_outliers)
    fraction: Array = parameter(probability)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.clean.event_shape

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.clean.discrete and self.outliers.discrete

    @property
    def atomic(self) -> bool:  # type: ignore[override]
        return not self.discrete and any(map(_has_masses, (self.clean, self.outliers)))

    @property
    def plain(self) -> bool:  # type: ignore[override]
        return self.clean.plain and self.outliers.plain

    @property
    def slow_cdf(self) -> bool:  # type: ignore[override]
        return not (self.clean.has_fast_cdf and self.outliers.has_fast_cdf)

    @property
    def vetted(self) -> bool:  # type: ignore[override]
        return self.clean.vetted and self.outliers.vetted and (self.plain or self.discrete)

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        if self.outliers.event_shape != self.event_shape:
            raise ValueError(
                f"Contaminated: clean has points of shape {self.event_shape}, but outliers of shape "
                f"{self.outliers.event_shape}; for a point mass in several dimensions use ell.contaminate"
            )
        return []

    def support(self) -> tuple[Array, Array]:
        (low, high), (other_low, other_high) = self.clean.support(), self.outliers.support()
        xp = array_module(low, high, other_low, other_high)
        return xp.minimum(low, other_low), xp.maximum(high, other_high)

    def breakpoints(self) -> Array:
        marks = [
            jnp.ravel(jnp.asarray(mark, float))
            for part in (self.clean, self.outliers)
            for mark in (part.breakpoints(), *part.support())
        ]
        return jnp.nan_to_num(jnp.concatenate(marks), posinf=0.0, neginf=0.0)

    def log_prob(self, x: Array) -> Array:
        """Beside a density, a point mass has an infinite one."""
        logs = [part.formula("log_prob")(x) for part in (self.clean, self.outliers)]
        top = jax.lax.stop_gradient(bounded(jnp.where(self._shares() > 0, jnp.stack(logs), -jnp.inf).max()))
        # Linear in the fraction, which so has a derivative at 0.
        value = top + jnp.log((self._shares() * jnp.exp(jnp.minimum(jnp.stack(logs) - top, 60))).sum())
        if _has_masses(self.clean) == _has_masses(self.outliers):
            return value
        k = int(_has_masses(self.outliers))
        return jnp.where((logs[k] > -jnp.inf) & (self._shares()[k] > 0), jnp.inf, value)

    def cdf(self, x: Array) -> Array:
        return (
            self._shares() * jnp.stack([part.formula("cdf")(x) for part in (self.clean, self.outliers)])
        ).sum()

    def mean(self) -> Array:
        return self._mixture().formula("mean")()

    def std(self) -> Array:
        return self._mixture().formula("std")()

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._mixture().formula("sample")(key, shape)

    def knots(self) -> Array:
        return self._mixture().knots()

    @classmethod
    def outline(cls, sample: Any, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        raise ValueError(
            "a Contaminated distribution is a truth to study, and not a model: fit its clean family"
        )

    def _shares(self) -> Array:
        return jnp.stack([1 - self.fraction, self.fraction])

    def _mixture(self) -> Any:
        components = as_model([self.clean, self.outliers], any_measures=True)[0]
        return assembled(Mixture, {"weights": self._shares(), "components": components})


def _has_masses(dist: Distribution) -> bool:
    return dist.discrete or dist.atomic
