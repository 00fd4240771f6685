"""Observations that are independent but not identically distributed."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import distribution, parameter
from jax_ell.numerics.boundary import Array


class Independent(Distribution):
    """One marginal for each observation: the last candidate axis of `dist` runs over them.

    Its one point is the whole sample. The marginals' parameters read as its own attributes.

    >>> t, slopes = np.arange(4.0), np.array([[1.0], [2.0], [3.0]])
    >>> lines = ell.Independent(ell.Normal(slopes * t, 1))
    >>> ell.select([0.1, 2.2, 3.9, 100], lines).dist.loc
    array([0., 2., 4., 6.])
    """

    dist: Distribution = parameter(distribution, rank=1)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.dist.batch_shape[-1:]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dist" or name not in self.dist.parameters:
            raise AttributeError(f"Independent has no attribute {name!r}")
        return self.dist.parameters[name]

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        self.dist.require_line()
        return []

    @classmethod
    def outline(cls, sample: Any, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        raise ValueError("to fit Independent marginals, pass a function from parameters to them, and init=")

    def log_prob(self, x: Array) -> Array:
        return jax.vmap(lambda marginal, value: marginal.formula("log_prob")(value))(self.dist, x).sum()

    def mean(self) -> Array:
        return self.dist.mean()

    def std(self) -> Array:
        return self.dist.std()

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.asarray(self.dist.sample(key, shape))
