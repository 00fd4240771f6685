"""The ℓ-estimate over a continuous family."""

from typing import Any

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.estimators.fits.function import fit_function
from jax_ell.estimators.fits.line import fit_on_line
from jax_ell.estimators.fits.multivariate import fit_multivariate
from jax_ell.estimators.recipe import as_smoothing, check_optimizer
from jax_ell.losses.base import Loss
from jax_ell.losses.names import as_loss
from jax_ell.numerics.boundary import broadcasting
from jax_ell.numerics.sample import own_weights


@broadcasting
def fit(
    x: Any,
    family: Any,
    *,
    init: Any = None,
    loss: str | Loss = "tv",
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    optimizer: Any = None,
    smoothing: float | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
    **structure: Any,
) -> Any:
    """The member P of a family that minimises sup over Q of T(x, P, Q). It needs no grid and no start.

    Args:
        family: a class such as `ell.Gamma`, or one distribution, which is then tried as a starting point.
            With `ell.MultivariateNormal`, x has a row for each observation. With `init`, it is a JAX function
            from parameters to a distribution for each observation.
        init: the parameters from which to start such a function, as any pytree.
        fixed: parameters to hold, as in {"scale": 1.0}.
        bounds: (low, high) for any parameter, with None for an open end.
        optimizer: any optax optimiser. It takes steps in units of the ε-grid's radius.
        smoothing: return the estimate that is smoothed over this many standard deviations, such as 0.2.
        structure: what the family needs besides, such as `components=2` for `NormalMixture`.

    >>> print(ell.fit([9.8, 10.1, 10.0, 10.3, 55.0], ell.Normal, fixed={"scale": 1}).dist)
    Normal(loc=10.1, scale=1)
    """
    check_optimizer(optimizer)
    weights, loss, smoothing = own_weights(weights), as_loss(loss), as_smoothing(smoothing)
    others = {"bounds": bounds or None} | structure
    if callable(family) and not isinstance(family, type | Distribution) and not hasattr(family, "log_prob"):
        if init is None:
            raise ValueError(
                "a model that is a function needs its starting parameters, as in init={'a': 1.0}"
            )
        _refuse(
            others | {"fixed": fixed or None}, "a function, which can hold or transform its own parameters"
        )
        return fit_function(x, family, init, loss, optimizer, smoothing, weights, nan_policy)
    _refuse({"init": init}, "a family: pass a starting point, such as ell.Gamma(2, 1), as the family")
    if family is MultivariateNormal or isinstance(family, MultivariateNormal):
        _refuse(others, "MultivariateNormal")
        return fit_multivariate(x, family, loss, fixed, optimizer, smoothing, weights, nan_policy)
    return fit_on_line(x, family, loss, fixed, bounds, optimizer, smoothing, weights, nan_policy, structure)


def _refuse(options: dict[str, Any], model: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"{given[0]} does not apply to {model}")
