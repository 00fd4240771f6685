"""A numerical check of the conditions that the theory asks of a loss."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import elementwise
from jax_ell.distributions.discrete import Categorical
from jax_ell.distributions.union import as_model
from jax_ell.engine.problem import Fault, pose, program, run
from jax_ell.estimators.result import Result
from jax_ell.losses.base import Loss
from jax_ell.losses.names import as_loss
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array

_TRIALS = 256


class LossCheck(Result):
    """The worst violation found of each condition in `Loss`. It is true if all are within `tolerance`."""

    antisymmetry: Array
    expectation: Array
    span: Array
    variance: Array
    tolerance: Array
    status: Array

    @property
    def passed(self) -> bool:
        return bool(np.max([self.antisymmetry, self.expectation, self.span, self.variance]) <= self.tolerance)

    def __bool__(self) -> bool:
        return self.passed

    def summary(self) -> dict[str, Any]:
        names = "passed", "antisymmetry", "expectation", "span", "variance", "tolerance"
        return {name: getattr(self, name) for name in names}


def check_loss(loss: str | Loss, candidates: Any = None, *, key: Any = 0) -> LossCheck:
    """Search random triples S, P, Q for violations of conditions (i) to (iv).

    They are drawn from `candidates`, or by default from distributions on four points, with zeros and
    ties, where every expectation is exact.

    >>> ell.check_loss("tv").passed
    True
    """
    random = np.random.default_rng(key if isinstance(key, int) else np.asarray(jax.random.key_data(key)))
    # Equally spaced quantiles stand for S. That is exact if its probabilities are multiples of the spacing.
    points, tolerance = 2048, 2e-3
    if candidates is None:
        points, tolerance = 16, 1e-5
        candidates = Categorical(random.multinomial(points, random.dirichlet(np.full(4, 0.7), 64)) / points)
    model, _ = as_model(candidates)
    model.require_line()
    loss = as_loss(loss).for_model(model)
    if not loss.has_bounds:
        raise ValueError(f"{type(loss).__name__} must set the constants a0 and a1")
    triples = random.integers(len(model), size=(_TRIALS, 3))
    # Condition (ii) is usually tightest when the truth is one of the two.
    triples[::4, 0], triples[1::4, 0] = triples[::4, 1], triples[1::4, 2]
    worst, status = run(_violations, model, loss, triples, (np.arange(points) + 0.5) / points)
    antisymmetry, expectation, span, variance = worst
    return LossCheck(antisymmetry, expectation, span, variance, np.float64(tolerance), status)


@program
def _violations(
    model: Distribution, loss: Loss, triples: Array, levels: Array, spare: int
) -> tuple[Any, Fault]:
    problem = pose(model, loss, None, spare, distances=True)

    def violations(triple: Array) -> Array:
        truth, p, q = (take(problem.candidates, index) for index in triple)
        x = truth.dist.quantile(levels)
        phi = elementwise(lambda x: loss.phi(p, q, x))(x)
        mirrored = elementwise(lambda x: loss.phi(q, p, x))(x)
        to_p, to_q = problem.over_pairs(loss.distance, triple[np.array([0, 0])], triple[1:])
        allowed_variance = math.inf if loss.a2 is None else loss.a2 * (to_p + to_q)
        excess = phi.mean() - (loss.a0 * to_p - loss.a1 * to_q)
        return jnp.stack(
            [jnp.abs(phi + mirrored).max(), excess, jnp.ptp(phi) - 1, phi.var() - allowed_variance]
        )

    worst = jnp.nan_to_num(lax.map(violations, triples, batch_size=16), nan=jnp.inf).max(0)
    return (tuple(jnp.maximum(worst, 0.0)), problem.fault.status), problem.fault
