"""The ℓ-estimate over a continuous family."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.description import as_family_model
from jax_ell.distributions.model import Model
from jax_ell.engine.continuous.estimate import estimate
from jax_ell.engine.continuous.frame import within_limit
from jax_ell.engine.problem import Fault, program, run
from jax_ell.estimators.bootstrap import Interval, bootstrap_steps
from jax_ell.estimators.figures import plot_densities
from jax_ell.estimators.recipe import Recipe
from jax_ell.estimators.result import Result
from jax_ell.losses.base import Loss, positive_constant
from jax_ell.losses.names import as_loss
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.derivatives import without_derivative
from jax_ell.numerics.sample import Sample, as_sample, as_vector
from jax_ell.numerics.status import readable, void_on_fault


class Fit(Result):
    """The result of `fit`.

    Attributes:
        dist: the estimate.
        criterion: the largest T that the search found against it, which is a lower bound on the supremum.
        challenger: the distribution that scored it.
        status: a `Status`, whose text says what to change. In a trace it is an integer code.
        model: the family, with what was fixed and bounded.
        loss, n: the loss, and the total weight of the observations.
    """

    dist: Distribution
    criterion: Array
    challenger: Distribution
    loss: Loss
    n: Array
    _status: Array
    _recipe: Recipe
    _weights: Array | None
    _nan_policy: str = eqx.field(static=True)

    @property
    def status(self) -> Any:
        return readable(self._status)

    @property
    def model(self) -> Model:
        return self._recipe.model

    def interval(
        self, x: Any, *, replicates: int = 1000, level: float = 0.95, weights: Any = None, key: Any = 0
    ) -> Interval:
        """Bootstrap the steps that made this result. `.low` and `.high` hold the parameters as attributes."""
        self._require_one("resample")
        weights = self._weights_for(x, weights)
        return bootstrap_steps(
            self._repeat, self._recipe, x, weights, self._nan_policy, replicates, level, key
        )

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("dist", "criterion", "challenger", "loss", "n")}

    def plot(self, x: Any = None, *, weights: Any = None, ax: Any = None) -> Any:
        """Draw the estimate, over the data if given. Returns the axes."""
        self._require_one("plot")
        return plot_densities(self._curves(), x, None if x is None else self._weights_for(x, weights), ax)

    def _curves(self) -> dict[str, Distribution]:
        return {"ℓ-estimate": self.dist}

    @staticmethod
    def _repeat(recipe: Recipe, x: Array, weights: Array) -> Distribution:
        return follow(recipe, x, weights, "raise").dist

    def _weights_for(self, x: Any, weights: Any) -> Any:
        """The weights given, or else those of the fit."""
        if weights is None and self._weights is not None and len(self._weights) != len(x):
            raise ValueError(
                f"the fit had {len(self._weights)} weights but x has {len(x)} entries: pass weights="
            )
        return self._weights if weights is None else weights


def fit(
    x: Any,
    family: Any,
    *,
    loss: str | Loss = "tv",
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    optimizer: Any = None,
    smoothing: float | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
    **structure: Any,
) -> Fit:
    """The member P of a family that minimises sup over Q of T(x, P, Q). It needs no grid and no start.

    Args:
        family: a class such as `ell.Gamma`, or one distribution, which is then tried as a starting point.
        fixed: parameters to hold, as in {"scale": 1.0}.
        bounds: (low, high) for any parameter, with None for an open end.
        optimizer: any optax optimiser. It takes steps in units of the ε-grid's radius.
        smoothing: stop annealing at this radius, and return the smoothed estimate. For a location, 1 is
            about one standard deviation.
        structure: what the family needs besides, such as `components=2` for `NormalMixture`.

    >>> print(ell.fit([9.8, 10.1, 10.0, 10.3, 55.0], ell.Normal, fixed={"scale": 1}).dist)
    Normal(loc=10.1, scale=1)
    """
    x = as_vector(x, "x")
    weights = None if weights is None else as_vector(weights, "weights").copy()
    sample = as_sample(x, weights, nan_policy)
    model = as_family_model(family, fixed, bounds, sample, structure)
    if not model.template.saturated:
        within_limit(model)
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise ValueError(f"optimizer must be an optax optimiser such as optax.adam(0.1), got {optimizer!r}")
    smoothing = None if smoothing is None else positive_constant("fit", "smoothing", smoothing)
    return _follow(Recipe(model, as_loss(loss), smoothing, optimizer), sample, weights, nan_policy)


def follow(recipe: Recipe, x: Array, weights: Array | None, nan_policy: str) -> Fit:
    return _follow(recipe, as_sample(x, weights, nan_policy), weights, nan_policy)


def _follow(recipe: Recipe, sample: Sample, weights: Array | None, nan_policy: str) -> Fit:
    dist, criterion, challenger, loss, status = run(_search, recipe, sample)
    return Fit(dist, criterion, challenger, loss, sample.total, status, recipe, weights, nan_policy)


@program
def _search(recipe: Recipe, sample: Sample, spare: int) -> tuple[Any, Fault]:
    recipe, sample = without_derivative((recipe, sample), "fit")
    model = recipe.model
    saddle, loss, status = estimate(model, recipe.loss, sample, recipe.optimizer, recipe.smoothing, spare)
    found = model.presented(saddle.estimate), saddle.criterion, model.presented(saddle.challenger)
    voided = jax.tree.map(lambda leaf: void_on_fault(status, leaf), found)
    return (*voided, loss, status), Fault(status, jnp.int32(-1))
