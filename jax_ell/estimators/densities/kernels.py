"""Kernel estimates, as rivals for the ℓ-estimates in hold-out selection."""

import functools
from typing import Any

import numpy as np

from jax_ell.estimators.densities.bases import BANDWIDTH, bell
from jax_ell.estimators.densities.choice import Estimator, chosen
from jax_ell.estimators.densities.density import Density, common_fields
from jax_ell.estimators.densities.observations import Observations, as_observations, per_axis
from jax_ell.estimators.densities.projection import project, width_ladder
from jax_ell.estimators.densities.wavelets import check_dimension
from jax_ell.numerics.boundary import Array


class KernelEstimate(Density):
    """The result of `kernel_density`. It is not an ℓ-estimate, and has no criterion."""

    bandwidth: Array

    @property
    def method(self) -> str:
        return f"normal kernel, bandwidth {', '.join(f'{each:.3g}' for each in np.ravel(self.bandwidth))}"

    def settings(self) -> dict[str, Any]:
        return {"bandwidth": self.bandwidth}


def kernel_density(
    x: Any, *, bandwidth: Any = None, weights: Any = None, nan_policy: str = "raise"
) -> KernelEstimate:
    """The mean of normal densities centred on the data, in up to three dimensions, to within about 0.3%.

    `bandwidth` is their standard deviation, or one for each axis. By default hold-out selection chooses it.

    >>> ell.kernel_density([-1, 1], bandwidth=1).dist.density(0).round(2)
    np.float64(0.24)
    """
    data = as_observations(x, weights, nan_policy, "kernel_density")
    dimension = check_dimension(data, "kernel_density")
    if bandwidth is None:
        return chosen(data, kernel_menu(data.ordinary()))
    return _smoothed(data.units[0], per_axis(bandwidth, "bandwidth", dimension, True) / BANDWIDTH, data)


def kernel_menu(data: Observations) -> list[Estimator]:
    widest = 1.5 * data.size ** (-1 / (4 + data.dimension))
    return [functools.partial(_smoothed, *cells) for cells in width_ladder(data, bell(), widest)]


def _smoothed(origin: np.ndarray, width: np.ndarray, data: Observations) -> KernelEstimate:
    dist, used = project(data, bell(), origin, width)
    bandwidth = (width * BANDWIDTH).reshape(dist.event_shape)[()]
    return KernelEstimate(**common_fields(dist, data, used), bandwidth=bandwidth)
