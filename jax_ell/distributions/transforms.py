"""Maps from free coordinates to parameters that meet their constraints."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions import parameters
from jax_ell.numerics.boundary import Array, array_module
from jax_ell.numerics.floats import eps, huge


class Transform(NamedTuple):
    """Both maps act on flat vectors. `limits()` are the coordinates beyond which floats give out."""

    value: Callable[[Array], Array]
    coordinates: Callable[[Array], Array]
    domain: tuple[float, float]
    limits: Callable[[], tuple[float, float]]
    linear: bool = False
    # How many entries follow from the others.
    redundant: int = 0


def _log(value: Array) -> Array:
    return array_module(value).log(value)


def _either_way(limit: float) -> tuple[float, float]:
    return -limit, limit


def _log_odds_limits() -> tuple[float, float]:
    return _either_way(-math.log(4 * eps()))


def _log_shares(shares: Array) -> Array:
    logs = jnp.log(jnp.maximum(shares, eps() ** 0.75))
    return logs[1:] - logs[0]


IDENTITY = Transform(lambda x: x, lambda x: x, (-np.inf, np.inf), lambda: _either_way(huge()), linear=True)
WHOLE = IDENTITY._replace(value=jnp.round, domain=(0, np.inf), limits=lambda: (0, 1 / eps()))
LOG = Transform(jnp.exp, _log, (0, np.inf), lambda: _either_way(0.9 * math.log(huge())))
LOGIT = Transform(jax.nn.sigmoid, lambda x: _log(x) - _log(1 - x), (0, 1), _log_odds_limits)
SIMPLEX = Transform(
    lambda x: jax.nn.softmax(jnp.pad(x, (1, 0))), _log_shares, (0, 1), _log_odds_limits, redundant=1
)

_BY_CONSTRAINT = {
    parameters.unitless: IDENTITY._replace(linear=False),
    parameters.positive: LOG,
    parameters.non_negative: LOG,
    parameters.probability: LOGIT,
    parameters.positive_fraction: LOGIT,
    parameters.count: WHOLE,
    parameters.simplex: SIMPLEX,
}


def transform_for(constraint: parameters.Constraint) -> Transform:
    """Any other constraint is met by discarding the candidates that break it."""
    return _BY_CONSTRAINT.get(constraint, IDENTITY)
