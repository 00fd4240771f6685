"""Baraud's guarantees. A risk bound holds with probability `level`, for independent observations.

`misfit` is the mean loss from the truth to the nearest member of the model; under TV a contaminated fraction
adds at most itself. `epsilon` is the estimate's excess criterion. Every argument broadcasts. Apart from
`finite` and `test_error`, their constants describe rates and are far too large to be error bars.
"""

from typing import Any

import numpy as np

from jax_ell.losses import bounds
from jax_ell.losses.base import Loss
from jax_ell.losses.names import as_loss
from jax_ell.numerics.boundary import Array, array_module, as_floats, compiled, is_concrete

__all__ = [
    "fast",
    "finite",
    "general",
    "l2",
    "normal_location",
    "pieces",
    "test_error",
    "tv",
    "tv_fast",
    "tv_regression",
    "wasserstein",
]

_error_bound = compiled(bounds.error_bound)


def finite(
    n: Any,
    candidates: Any,
    *,
    loss: str | Loss = "tv",
    level: Any = 0.95,
    misfit: Any = 0.0,
    epsilon: Any = 0.0,
) -> Array:
    """For that many candidates, fixed before seeing the data.

    >>> print(ell.bounds.finite(10_000, 1000).round(3))
    0.089
    """
    _, n, _, misfit, epsilon, count = _checked(n, level, misfit, epsilon, candidates=candidates)
    return bounds.risk_bound(as_loss(loss), n, count, epsilon, as_floats(level, "level"), misfit)


def test_error(n: Any, distance: Any, *, loss: str | Loss = "tv", contamination: Any = 0.0) -> Array:
    """The chance that `compare` errs between two distributions that far apart."""
    _, n, _, radius, _, distance = _checked(n, 0.5, contamination, 0.0, distance=distance)
    return _error_bound(as_loss(loss), n, distance, radius, 1.0)


def general(
    n: Any,
    fluctuation: Any,
    *,
    loss: str | Loss = "tv",
    level: Any = 0.95,
    misfit: Any = 0.0,
    epsilon: Any = 0.0,
) -> Array:
    """For any model on which the mean supremum of |T − ET| is at most `fluctuation`·√n."""
    xp, n, xi, misfit, epsilon, w = _checked(n, level, misfit, epsilon, fluctuation=fluctuation)
    a0, a1, _ = _constants(loss, False)
    return (2 * a0 / a1 - 1) * misfit + (
        (4 * xp.maximum(w, 0.5**0.5) + (2 * xi) ** 0.5) / n**0.5 + epsilon / n
    ) / a1


def tv(n: Any, dimension: Any, *, level: Any = 0.95, misfit: Any = 0.0, epsilon: Any = 0.0) -> Array:
    """Under TV, where the sets on which one density exceeds another have this VC dimension."""
    _, n, xi, misfit, epsilon, dimension = _checked(n, level, misfit, epsilon, dimension=dimension)
    return 5 * misfit + 179 * (dimension / n) ** 0.5 + (8 * xi / n) ** 0.5 + 2 * epsilon / n


def tv_regression(
    n: Any, parameters: Any, *, level: Any = 0.95, misfit: Any = 0.0, epsilon: Any = 0.0
) -> Array:
    """Under TV, for a linear regression with unimodal errors."""
    dimension = (552 / 179) ** 2 * (as_floats(parameters, "parameters") + 1)
    return tv(n, dimension, level=level, misfit=misfit, epsilon=epsilon)


def pieces(n: Any, pieces: Any, *, level: Any = 0.95, misfit: Any = 0.0, epsilon: Any = 0.0) -> Array:
    """Under TV, for histograms with that many pieces on free breakpoints. It has no logarithm."""
    return tv(n, 2 * (as_floats(pieces, "pieces") + 1), level=level, misfit=misfit, epsilon=epsilon)


def normal_location(
    n: Any, dimension: Any, *, level: Any = 0.95, contamination: Any = 0.0, epsilon: Any = 0.0
) -> Array:
    """On min(1, |m̂ − m|/√(2π)), for the TV estimate of the mean of N(m, I)."""
    _, n, xi, share, epsilon, dimension = _checked(n, level, contamination, epsilon, dimension=dimension)
    return 7.7 * share + 230 * ((dimension + 1) / n) ** 0.5 + (13.2 * xi / n) ** 0.5 + 2.6 * epsilon / n


def wasserstein(n: Any, *, level: Any = 0.95, misfit: Any = 0.0, epsilon: Any = 0.0) -> Array:
    """Under the Wasserstein loss, for any model on [0, 1]."""
    return l2(n, 1.0, level=level, misfit=misfit, epsilon=epsilon)


def l2(n: Any, R: Any, *, level: Any = 0.95, misfit: Any = 0.0, epsilon: Any = 0.0) -> Array:
    """Under L₂, for a model in a linear space on which ‖t‖∞ ≤ R·‖t‖₂."""
    _, n, xi, misfit, epsilon, R = _checked(n, level, misfit, epsilon, R=R)
    return 5 * misfit + R * ((8 * 2**0.5 + (32 * xi) ** 0.5) / n**0.5 + 4 * epsilon / n)


def fast(
    n: Any,
    complexity: Any,
    *,
    loss: str | Loss = "hellinger",
    kappa: float = 0.5,
    level: Any = 0.95,
    misfit: Any = 0.0,
    epsilon: Any = 0.0,
) -> Array:
    """Theorem 2, for a loss with a constant a₂ and a model of this local complexity D. κ is in (0, 1)."""
    xp, n, xi, misfit, epsilon, complexity = _checked(n, level, misfit, epsilon, 0.42, complexity=complexity)
    if not 0 < kappa < 1:
        raise ValueError(f"kappa must lie strictly between 0 and 1, got {kappa!r}")
    a0, a1, a2 = _constants(loss, True)
    complexity = xp.maximum(complexity, 225 * a2 / (2 * kappa**2 * a1**2))
    noise = kappa * complexity / 3 + (2 / a1 + 15 * a2 / (kappa * a1**2)) * xi + epsilon / (2 * a1)
    return 2 / (1 - kappa) * ((a0 / a1 + 2 * kappa / 15) * misfit + noise / n) - misfit


def tv_fast(
    n: Any, dimension: Any, a2: Any, *, level: Any = 0.95, misfit: Any = 0.0, epsilon: Any = 0.0
) -> Array:
    """Under TV, for a model of this VC dimension that meets the variance condition with `a2`."""
    xp, n, xi, misfit, epsilon, size, a2 = _checked(
        n, level, misfit, epsilon, 0.42, dimension=dimension, a2=a2
    )
    entropy = size * xp.log(2 * np.e * n / xp.minimum(size, n))
    return 6 * misfit + (3e11 * a2**3 * entropy + 9.16 * (1 + 120 * a2) * xi + 2.3 * epsilon) / n


def _constants(loss: str | Loss, needs_a2: bool) -> tuple[Array, Array, Array]:
    loss = as_loss(loss)
    if not loss.has_bounds or (needs_a2 and loss.a2 is None):
        raise ValueError(f"{loss!r} does not state the constants that this bound needs")
    return loss.a0, loss.a1, loss.a2


def _checked(n: Any, level: Any, misfit: Any, epsilon: Any, factor: float = 0.37, **sizes: Any) -> Any:
    """The array module, n, the ξ at which factor·exp(−ξ) is 1 − level, and the other arguments."""
    given = {"n": n, "level": level, "misfit or contamination": misfit, "epsilon": epsilon} | sizes
    values = {name: as_floats(value, name) for name, value in given.items()}
    for name, value in values.items():
        holds = (value > 0) & (value < 1) if name == "level" else value > 0 if name == "n" else value >= 0
        if is_concrete(holds) and not holds.all():
            rule = {"level": "strictly between 0 and 1", "n": "positive"}.get(name, "non-negative")
            raise ValueError(f"{name} must be {rule}, got {value}")
    xp, (n, level, *others) = array_module(values), values.values()
    return xp, n, xp.maximum(xp.log(factor / (1 - level)), 0.0), *others
