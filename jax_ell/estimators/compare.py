"""The robust test between two distributions."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution, show
from jax_ell.engine.problem import Fault, pose, program, run
from jax_ell.estimators.figures import plot_densities
from jax_ell.estimators.result import Result, non_negative_option
from jax_ell.estimators.task import Data, as_task
from jax_ell.losses import bounds
from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status, void_on_fault


class Comparison(Result):
    """The result of `compare`.

    Attributes:
        statistic: T(x, p, q).
        choice: 1 for q if the statistic is positive, and otherwise 0 for p.
        error_bound: at most this is the chance of choosing wrongly, under `assumptions`. 1 promises nothing.
        distance: ℓ(p, q).
        n: the total weight of the observations.
        status: a `Status` code. In a trace, a fault gives NaN for the floats and −1 for the choice.
    """

    statistic: Array
    choice: Array
    error_bound: Array
    distance: Array
    status: Array
    p: Distribution
    q: Distribution
    n: Array
    contamination: Array
    loss: Loss

    @property
    def assumptions(self) -> str:
        """What `error_bound` assumes."""
        return (
            "The observations are independent (a weight counts as that many), p and q were fixed before "
            f"seeing them, and the truth is within a loss of {show(self.contamination)} of p or of q."
        )

    def summary(self) -> dict[str, Any]:
        names = "choice", "statistic", "error_bound", "p", "q", "distance", "contamination", "loss", "n"
        return {name: getattr(self, name) for name in names}

    def plot(self, x: Any = None, *, weights: Any = None, ax: Any = None) -> Any:
        """Draw both distributions, over the data if given. Returns the axes."""
        self._require_one("plot")
        chosen, other = ("q", "p") if self.choice else ("p", "q")
        return plot_densities(
            {f"{chosen} (chosen)": getattr(self, chosen), other: getattr(self, other)}, x, weights, ax
        )


def compare(
    x: Any,
    p: Distribution,
    q: Distribution,
    *,
    loss: str | Loss = "tv",
    contamination: float = 0.0,
    weights: Any = None,
    nan_policy: str = "raise",
) -> Comparison:
    """Test p against q, and bound the error if the truth is within `contamination` of either.

    `contamination` is in the units of the loss. For TV, Hellinger and ρ, it covers that fraction of
    arbitrary outliers.

    >>> test = ell.compare(np.linspace(0, 2, 100), ell.Normal(-1, 1), ell.Normal(1, 1), contamination=0.1)
    >>> int(test.choice), float(test.error_bound.round(4))
    (1, 0.0184)
    """
    for name, dist in ("p", p), ("q", q):
        if not isinstance(dist, Distribution) or dist.batch_shape:
            raise ValueError(
                f"{name} must be a single distribution, got {dist!r}; for many, use pairwise or vmap"
            )
    radius = non_negative_option("contamination", contamination)
    *_, loss, model, test, sample = as_task([p, q], loss, Data(x, weights, nan_policy))
    found = run(_test, model, test, sample, radius)
    return Comparison(**found, p=p, q=q, n=sample.total, contamination=radius, loss=loss)


@program
def _test(model: Distribution, loss: Loss, sample: Sample, radius: Array, spare: int) -> tuple[Any, Fault]:
    problem = pose(model, loss, sample, spare, distances=True)
    first, second = np.array([0]), np.array([1])
    statistic = problem.statistic(first, second)[0]
    # KL differs between the two orders, and the bound must hold whichever is true.
    distances = problem.over_pairs(problem.loss.distance, np.array([0, 1]), np.array([1, 0]))
    stretch = problem.over_pairs(problem.loss.stretch, first, second)[0]
    bound = bounds.error_bound(loss, sample.total, distances.min(), radius, stretch)

    fault = problem.fault.unless(radius >= 0, Status.BAD_OPTION).unless(
        ~jnp.isnan(statistic), Status.NAN_STATISTIC
    )
    found = {
        "statistic": statistic,
        "choice": (statistic > 0).astype(int),
        "error_bound": bound,
        "distance": distances[0],
    }
    return {name: void_on_fault(fault.status, value) for name, value in found.items()} | {
        "status": fault.status
    }, fault
