"""The contamination that moves an estimate most, and the curves that follow from it."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jax_ell.estimators.result import Result
from jax_ell.numerics.boundary import Array, as_floats
from jax_ell.numerics.status import Status
from jax_ell.plotting.curves import Curve, draw_curves
from jax_ell.studies.placement import breakdown, climb, first_entry, flat, pose
from jax_ell.studies.probing import Estimator

if TYPE_CHECKING:
    import pandas as pd


class WorstContamination(Result):
    """The result of `worst_contamination`.

    Attributes:
        points: where the contaminating mass lies, with a first axis for its equal parts.
        estimate, clean: the estimate with that contamination, and without.
        bias: the Euclidean distance between them, over all their numbers.
    """

    points: Any
    bias: Array
    estimate: Any
    clean: Any
    fraction: Array
    status: Array

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fraction", "bias", "points", "estimate", "clean")}

    def plot(self, *, ax: Any = None) -> Any:
        """Draw each number of the estimate, with and without the contamination. Returns the axes."""
        parts = {"clean": flat(self.clean), f"with {self.fraction:.3g} contamination": flat(self.estimate)}
        curves = [Curve(label, np.arange(len(values)), values) for label, values in parts.items()]
        return draw_curves(curves, [], "entry of the estimate", "value", "", ax)


class BiasCurve(Result):
    """The result of `bias_curve`: the greatest `bias` at each of the `fractions`, and the `points` for it.

    `breakdown` is the least fraction, to within 0.002, at which the bias follows the points out to any
    distance. It is infinite if that is beyond the fractions.
    """

    fractions: Array
    bias: Array
    points: Any
    breakdown: Array
    status: Array

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fractions", "bias", "breakdown")}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {"fraction": self.fractions, "bias": self.bias, "broken": self.fractions >= self.breakdown}
        )

    def plot(self, *, label: str = "estimator", ax: Any = None) -> Any:
        """Draw the curve up to its breakdown. Returns the axes."""
        sound = self.fractions < self.breakdown
        label += "" if sound.all() else f", which breaks down at {self.breakdown:.2f}"
        return draw_curves(
            [Curve(label, self.fractions[sound], self.bias[sound])], [], "fraction", "greatest bias", "", ax
        )


def worst_contamination(
    estimator: Estimator,
    x: Any,
    *,
    fraction: float,
    count: int = 1,
    bounds: Any = None,
    optimizer: Any = None,
    steps: int = 16,
    weights: Any = None,
) -> WorstContamination:
    """Place a `fraction` of the weight where it moves `estimator(x, weights)` most.

    It screens places along rays from the centre, and optax then climbs from the best few.

    Args:
        count: how many equal point masses share the fraction.
        bounds: (low, high) for all the coordinates, or a vector for each. By default they lie a thousand
            interquartile ranges from the median. For a regression, the response is the last coordinate.

    >>> worst = ell.worst_contamination(ell.baselines.mean, [-1, 0, 1], fraction=0.1, bounds=(-5, 20))
    >>> print(worst.points.round(6), worst.bias.round(6))
    [20.] 2.0
    """
    (share,) = _as_fractions([fraction], "fraction")
    search, clean = pose(estimator, x, weights, count, bounds, optimizer, steps)
    bias, _, estimate, points = first_entry(
        search.run(climb(search, share, flat(clean))[None], share, flat(clean))
    )
    return WorstContamination(points, bias, estimate, clean, share, np.int32(Status.OK))


def bias_curve(estimator: Estimator, x: Any, *, fractions: Any = None, **options: Any) -> BiasCurve:
    """The maximum-bias curve and the breakdown point. `options` are those of `worst_contamination`."""
    shares = np.sort(
        _as_fractions(np.linspace(0.05, 0.55, 11) if fractions is None else fractions, "fractions")
    )
    known: dict[str, Any] = {"weights": None, "count": 1, "bounds": None, "optimizer": None, "steps": 16}
    search, clean = pose(estimator, x, **known | options)
    origin = flat(clean)
    places = [climb(search, share, origin) for share in shares]
    found = [
        first_entry(search.run(place[None], share, origin))
        for share, place in zip(shares, places, strict=True)
    ]
    points = jax.tree.map(lambda *parts: np.stack(parts), *(each[3] for each in found))
    broken = breakdown(search, shares, places[-1], origin)
    return BiasCurve(
        shares, np.array([each[0] for each in found]), points, np.float64(broken), np.int32(Status.OK)
    )


def _as_fractions(value: Any, name: str) -> np.ndarray:
    shares = as_floats(value, name)
    if shares.ndim != 1 or not shares.size or not ((shares >= 0) & (shares < 1)).all():
        raise ValueError(f"{name} must be at least 0 and below 1, got {value!r}")
    return shares
