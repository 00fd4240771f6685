"""The order of the smallest of nested families that fits."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.description import as_family_model
from jax_ell.distributions.exponential_family import ExponentialFamily
from jax_ell.distributions.mixture import Mixture, NormalMixture
from jax_ell.distributions.model import Model
from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.distributions.parameters import whole_option
from jax_ell.distributions.real_line import Normal
from jax_ell.engine.continuous.frame import within_limit
from jax_ell.estimators.figures import plot_densities, plot_ellipses
from jax_ell.estimators.result import Result, non_negative_option
from jax_ell.l1.cells.points import Points, as_points
from jax_ell.l1.cells.schemes import Cubic
from jax_ell.l1.order import line, space
from jax_ell.l1.order.ladders import Components, Rung, Terms
from jax_ell.l1.order.verdicts import Split
from jax_ell.l1.testing.draws import as_seed, generator
from jax_ell.numerics.boundary import Array, is_eager
from jax_ell.numerics.rows import as_rows, axis_names
from jax_ell.numerics.sample import as_sample
from jax_ell.numerics.status import Status, readable
from jax_ell.plotting.densities import mark_flagged
from jax_ell.plotting.orders import draw_distances

MOST_ORDERS = 24
_RULES = ("robust", "split")


class OrderSelection(Result):
    """The result of `select_order`.

    Attributes:
        order: the order chosen, from 1. If none fits, it is the best of a poor list, and `fits` is False.
        dist, criterion: the minimum distance estimate of that order on the points kept, and its Δ.
        distances: for each order, the least L1 distance to the data's cell counts.
        threshold: an order fits if its distance is at most this.
        outliers: a mask of the observations that were set aside, and `contamination` their share.
    """

    order: Array
    dist: Distribution
    criterion: Array
    distances: Array
    threshold: Array
    outliers: Array
    contamination: Array
    n: Array
    _status: Array
    rule: str = eqx.field(static=True)
    _axes: tuple[str, ...] = eqx.field(static=True)

    @property
    def status(self) -> Any:
        return readable(self._status)

    @property
    def fits(self) -> Array:
        return self.distances[self.order - 1] <= self.threshold

    def summary(self) -> dict[str, Any]:
        shown = {name: getattr(self, name) for name in ("order", "dist", "distances", "threshold", "rule")}
        return shown | {"set_aside": self.outliers.sum(), "n": self.n}

    def plot(self, x: Any = None, *, weights: Any = None, ax: Any = None) -> Any:
        """Draw the estimate over the data, or without data each order's distance. Returns the axes."""
        if x is None:
            return draw_distances(self.distances, self.threshold, self.order, ax)
        values = as_rows(x, "x")
        flagged = self.outliers if len(values) == len(self.outliers) else np.zeros(len(values), bool)
        if self.dist.event_shape:
            return plot_ellipses(self.dist, values, flagged, self._axes, ax)
        ax = plot_densities({f"order {self.order}": self.dist}, x, weights, ax)
        mark_flagged(ax, values[flagged, 0])
        return ax


def select_order(
    x: Any,
    family: Any = Normal,
    *,
    max_order: int | None = None,
    rule: str = "robust",
    contamination: float | None = None,
    width: Any = None,
    shuffle: bool = True,
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
    key: Any = 0,
    **structure: Any,
) -> OrderSelection:
    """Choose how many components, or which of some nested families, the data need.

    Args:
        x: a vector, or for normal mixtures a matrix with a row for each observation.
        family: the family of a mixture's components; `ell.ExponentialFamily`, whose order is the number of
            its statistics; or a list of nested families, each a class, a starting point, or a pair of a class
            and its keywords for `fit`. A function from the order to such an entry also serves.
        max_order: 6 by default, or the length of a list.
        rule: "robust" sets outliers aside first. "split" is the published rule: the first order that is as
            near to the data as their two halves are to each other, on cubes of side `width`.
        contamination: the share of outliers that the robust rule allows for, 0.05 by default. A distant
            component that is no heavier is set aside with them.
        shuffle: whether the halves are random, and not the first and the second.
        fixed, bounds, structure: as in `fit`, for each component.

    >>> random = np.random.default_rng(0)
    >>> x = np.concatenate([random.normal(0, 1, 600), random.normal(6, 1, 400), random.uniform(20, 90, 30)])
    >>> result = ell.select_order(x)
    >>> print(result.order, result.dist.locs.round(), result.outliers.sum())
    2 [-0.  6.] 30
    """
    rule = "robust" if rule is None else rule
    if rule not in _RULES:
        raise ValueError(f"unknown rule {rule!r}: use one of {', '.join(_RULES)}")
    if rule == "split" and contamination:
        raise ValueError(
            "the published rule sets nothing aside: leave contamination out, or use rule='robust'"
        )
    if rule == "robust" and (width is not None or not shuffle):
        raise ValueError("width and shuffle apply to rule='split' only")
    values, seed = as_rows(x, "x"), as_seed(key)
    if not is_eager(values, weights, seed):
        raise ValueError("the order decides the result's shape, so call select_order outside jit and vmap")
    allowed = float(non_negative_option("contamination", 0.05 if contamination is None else contamination))
    if allowed > 0.4:
        raise ValueError(f"contamination is a share of the data, at most 0.4, got {allowed}")
    points, random = as_points(values, weights, nan_policy, "x"), generator(seed)
    most = _most(family, max_order)
    split = Split(Cubic(width), random if shuffle else None)

    if points.dimension > 1:
        if (
            not any(family is each for each in (Normal, NormalMixture, MultivariateNormal))
            or fixed
            or bounds
            or structure
        ):
            raise ValueError(
                f"x has {points.dimension} columns, for which only normal mixtures are offered, "
                "with nothing fixed or bounded"
            )
        if rule == "split":
            choice = space.published_order(points, most, split, random)
        else:
            choice = space.robust_order(points, most, allowed, random)
    else:
        ladder = _ladder(family, most, {"fixed": fixed, "bounds": bounds, **structure}, points)
        choice = (
            line.published_order(ladder, points, split)
            if rule == "split"
            else line.robust_order(ladder, points, allowed)
        )

    order, distances, threshold = choice.verdict
    outliers = np.zeros(len(values), bool)
    outliers[points.rows[~choice.kept]] = True
    status = Status.OK if distances[order - 1] <= threshold else Status.NO_ORDER_FITS
    status = Status.MOSTLY_TIED if choice.tied else status
    return OrderSelection(
        order=np.int64(order),
        dist=choice.dist,
        criterion=np.float64(choice.criterion),
        distances=distances,
        threshold=np.float64(threshold),
        outliers=outliers,
        contamination=points.counts[~choice.kept].sum() / points.total,
        n=np.float64(points.total),
        _status=np.int32(status),
        rule=rule,
        _axes=axis_names(x, points.dimension),
    )


def _is_list(family: Any) -> bool:
    return isinstance(family, list | tuple)


def _most(family: Any, max_order: int | None) -> int:
    most = (
        (len(family) if _is_list(family) else 6)
        if max_order is None
        else whole_option("max_order", max_order)
    )
    if _is_list(family) and not 1 <= most <= len(family):
        raise ValueError(f"family lists {len(family)} families, which is too few for order {max(most, 1)}")
    if most > MOST_ORDERS:
        raise ValueError(f"max_order is {most}; the limit is {MOST_ORDERS}")
    return most


def _ladder(family: Any, most: int, options: dict[str, Any], points: Points) -> list[Rung]:
    """The rung of each order."""
    mixed = isinstance(family, type | Distribution) and family is not ExponentialFamily
    # A component takes no outline from the whole sample, which is costly to arrange.
    sample = None if mixed else as_sample(points.values[:, 0], points.counts)

    def model(family: Any, options: dict[str, Any]) -> Model:
        structure = {name: value for name, value in options.items() if name not in ("fixed", "bounds")}
        return within_limit(
            as_family_model(family, options.get("fixed"), options.get("bounds"), sample, structure)
        )

    if family is ExponentialFamily:
        return [Terms(model(family, options | {"order": most}))] * most
    if family is Mixture:
        raise ValueError("name the family of the components, as in select_order(x, ell.Gamma)")
    if mixed:
        if getattr(family, "saturated", False):
            raise ValueError("a mixture of this family is again one member of it, and so has no order")
        family = Normal if family is NormalMixture or family is MultivariateNormal else family
        return [Components(model(family, options), most)] * most
    if not (_is_list(family) or callable(family)):
        raise ValueError(
            f"family must be a class such as ell.Normal, or a list of nested families, got {family!r}"
        )
    if any(value is not None for value in options.values()):
        raise ValueError("in a list of families, each has its own keywords: write (family, {'fixed': ...})")
    entries: Iterable[Any] = family[:most] if _is_list(family) else map(family, range(1, most + 1))
    ladder = [Rung(model(*entry) if _is_list(entry) else model(entry, {})) for entry in entries]
    if len({rung.model.template.discrete for rung in ladder}) > 1:
        raise ValueError("the families must be all discrete or all continuous")
    return ladder
