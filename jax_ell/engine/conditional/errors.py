"""A regression's errors: a location and a scale family around one base distribution."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import elementwise
from jax_ell.distributions.preparation import prepare
from jax_ell.distributions.real_line import Cauchy, Laplace, Normal, StudentT, normal_cdf
from jax_ell.distributions.shifted import Scaled, Shifted
from jax_ell.engine.problem import Fault, program
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import huge
from jax_ell.numerics.status import Status

LOCATION_SCALE = Normal, Cauchy, Laplace, StudentT


def normal_scores() -> np.ndarray:
    return np.linspace(-5, 5, 81)


class Errors(eqx.Module):
    """y = η + scale·ε, where ε follows `base`.

    Attributes:
        smooth: the base, or if its support has an end, the normal with its mean and variance.
        quantiles: those of `smooth` at `normal_scores()`.
        information: Fisher's for the location and the log of the scale.
    """

    base: Distribution
    smooth: Distribution
    quantiles: Array
    information: Array

    @property
    def irregular(self) -> bool:
        return type(self.smooth) is not type(self.base)

    @property
    def centre(self) -> Array:
        return self.quantiles[len(self.quantiles) // 2]

    def log_density(self, z: Array) -> Array:
        return elementwise(self.smooth.formula("log_prob"))(z)

    def scores(self, z: Array) -> tuple[Array, Array]:
        return _scores(self.log_density, z)

    def normal_score(self, z: Array) -> Array:
        if type(self.smooth) is Normal:
            return (z - self.smooth.loc) / self.smooth.scale
        return jnp.interp(z, self.quantiles, normal_scores(), "extrapolate", "extrapolate")

    def at_normal_score(self, score: Array) -> Array:
        return jnp.interp(score, normal_scores(), self.quantiles)


def located(base: Distribution, eta: Array, scale: Array) -> Distribution:
    """The distribution of η + scale·ε for each η."""
    if type(base) not in LOCATION_SCALE:
        return Shifted(Scaled(base, scale), eta)
    parameters: dict[str, Any] = base.parameters
    return type(base)(
        **parameters | {"loc": eta + scale * parameters["loc"], "scale": scale * parameters["scale"]}
    )


@program
def describe(bases: Distribution, spare: int) -> tuple[Errors, Fault]:
    """The errors with the first of `bases`, whose support must be concrete."""
    base = smooth = bases[0]
    if any(not isinstance(end, float) or np.isfinite(end) for end in base.support()):
        smooth = Normal(base.mean(), base.std())
    ready = prepare(smooth, table=True, spare=spare)
    quantiles = ready.quantile(normal_cdf(normal_scores()))

    def moment(first: int, second: int) -> Array:
        return ready.expect(lambda z: (lambda both: both[first] * both[second])(_scores(ready.log_prob, z)))

    cross = moment(0, 1)
    information = jnp.array([[moment(0, 0), cross], [cross, moment(1, 1)]])
    fault = Fault(ready.status, jnp.int32(0)).unless(jnp.isfinite(information).all(), Status.UNRESOLVED)
    return Errors(base, smooth, quantiles, information), fault


def _scores(log_density: Any, z: Array) -> tuple[Array, Array]:
    z = jnp.clip(z, -(huge() ** 0.2), huge() ** 0.2)
    slope = -jax.jvp(log_density, (z,), (jnp.ones_like(z),))[1]
    slope = jnp.clip(jnp.where(jnp.isnan(slope), z, slope), -(huge() ** 0.2), huge() ** 0.2)
    return slope, z * slope - 1
