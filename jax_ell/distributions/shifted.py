"""A distribution moved along the line, or stretched."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import distribution, parameter, positive
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.summary import Summary


class _Transformed(Distribution):
    """A family that has the shape of its `base`, and so its shortcuts."""

    base: Distribution = parameter(distribution)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.base.discrete

    @property
    def atomic(self) -> bool:  # type: ignore[override]
        return self.base.atomic

    @property
    def plain(self) -> bool:  # type: ignore[override]
        return self.base.plain

    @property
    def stepped(self) -> bool:  # type: ignore[override]
        return self.base.stepped

    @property
    def slow_cdf(self) -> bool:  # type: ignore[override]
        return self.base.slow_cdf

    @property
    def vetted(self) -> bool:  # type: ignore[override]
        return self.base.vetted

    def states(self, name: str) -> bool:
        return super().states(name) and self.base.states(name)


class Shifted(_Transformed):
    """The distribution of X + `shift`, where X follows `base`.

    >>> ell.Shifted(ell.Uniform(0, 1), [0, 10]).mean()
    array([ 0.5, 10.5])
    """

    shift: Array = parameter()

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        self.base.require_line()
        if not self.discrete:
            return []
        return [("shift", self.shift == self.shift.round(), "a whole number, since base is discrete")]

    def support(self) -> tuple[Array, Array]:
        low, high = (
            end if isinstance(end, float) and np.isinf(end) else end + self.shift
            for end in self.base.support()
        )
        return low, high

    def breakpoints(self) -> Array:
        return jnp.asarray(self.base.breakpoints(), float) + self.shift

    def log_prob(self, x: Array) -> Array:
        # At an end of the support, the subtraction may round to a point just outside the base's.
        return self.base.formula("log_prob")(jnp.clip(x - self.shift, *self.base.support()))

    def cdf(self, x: Array) -> Array:
        return self.base.formula("cdf")(x - self.shift)

    def quantile(self, level: Array) -> Array:
        return self.base.formula("quantile")(level) + self.shift

    def mean(self) -> Array:
        return self.base.formula("mean")() + self.shift

    def std(self) -> Array:
        return self.base.formula("std")()

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.base.formula("sample")(key, shape) + self.shift

    def knots(self) -> Array:
        return self.base.knots() + self.shift

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        if "shift" not in free:
            return self._with_base(data, self.shift, free)
        if not any(name.startswith("base.") for name in free):
            levels = np.linspace(0.1, 0.9, 5)
            return [{"shift": shift} for shift in data.quantile(levels) - self.base.quantile(levels)]
        starts = data.quantile(np.array([0.0, 0.05, 0.25])) - data.spread * np.array([0.05, 0.2, 2])
        return [guess for shift in starts for guess in self._with_base(data, shift, free)]

    def settled(self, free: tuple[str, ...]) -> dict[str, Array]:
        return {"shift": jnp.round(self.shift)} if self.discrete else {}

    def _with_base(self, data: Summary, shift: Array, free: tuple[str, ...]) -> list[dict[str, Any]]:
        inner = tuple(name.removeprefix("base.") for name in free if name != "shift")
        return [
            {"shift": shift} | {f"base.{name}": value for name, value in guess.items()}
            for guess in self.base.guesses(data.moved(-shift), inner)
        ]


class Scaled(_Transformed):
    """The distribution of X·`scale`, where X follows the continuous `base`.

    >>> ell.Scaled(ell.Uniform(0, 1), [1, 10]).mean()
    array([0.5, 5. ])
    """

    scale: Array = parameter(positive)

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        self.base.require_line()
        return [("base", not self.discrete, "continuous")]

    def support(self) -> tuple[Array, Array]:
        low, high = (
            end if isinstance(end, float) and (np.isinf(end) or end == 0) else end * self.scale
            for end in self.base.support()
        )
        return low, high

    def breakpoints(self) -> Array:
        return jnp.asarray(self.base.breakpoints(), float) * self.scale

    def log_prob(self, x: Array) -> Array:
        standard = jnp.clip(x / self.scale, *self.base.support())
        return self.base.formula("log_prob")(standard) - jnp.log(self.scale)

    def cdf(self, x: Array) -> Array:
        return self.base.formula("cdf")(x / self.scale)

    def quantile(self, level: Array) -> Array:
        return self.base.formula("quantile")(level) * self.scale

    def mean(self) -> Array:
        return self.base.formula("mean")() * self.scale

    def std(self) -> Array:
        return self.base.formula("std")() * self.scale

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.base.formula("sample")(key, shape) * self.scale

    def knots(self) -> Array:
        return self.base.knots() * self.scale
