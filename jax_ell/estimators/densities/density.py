"""What the nonparametric estimates have in common."""

from typing import Any

import equinox as eqx
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.estimators.densities.observations import Observations
from jax_ell.estimators.figures import plot_densities, plot_plane
from jax_ell.estimators.result import Result
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.rows import by_name
from jax_ell.numerics.status import Status


class Density(Result):
    """An estimate of a density.

    Attributes:
        dist: the estimate.
        n: the total weight of the observations that it was made from.
        outside: the share of the weight that was left out, as beyond its bins or enormous.
        names: those of the data's columns.
        status: a `Status` code. In a trace, a fault gives NaN.
    """

    dist: Distribution
    n: Array
    outside: Array
    status: Array
    names: tuple[str, ...] = eqx.field(static=True)

    @property
    def method(self) -> str:
        """How it was made, in words."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The fields that are particular to the method."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        return {"method": self.method} | self.settings() | {"n": self.n, "outside": self.outside}

    def plot(self, x: Any = None, *, weights: Any = None, ax: Any = None) -> Any:
        """Draw the estimate, over the data if given, on the first two axes at most. Returns the axes."""
        self._require_one("plot")
        x = None if x is None else by_name(x, self.names, "x")
        if self.dist.event_shape:
            return plot_plane(self.dist, x, self.names, ax)
        ax = plot_densities({self.method: self.dist}, x, weights, ax, described=False)
        ax.set_xlabel(self.names[0], parse_math=False)
        return ax


def common_fields(dist: Distribution, data: Observations, used: Array) -> dict[str, Any]:
    """For an estimate that `used` this much of the data's weight."""
    outside = np.float64(1 - used / data.total if used < data.total * (1 - 1e-12) else 0)
    return {
        "dist": dist,
        "n": np.float64(used),
        "outside": outside,
        "status": np.int32(Status.OK),
        "names": data.names,
    }
