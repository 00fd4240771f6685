"""The contamination that moves an estimate most, and the curves that follow from it."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from jax_ell.distributions.parameters import whole_option
from jax_ell.estimators.recipe import check_optimizer
from jax_ell.estimators.result import Result
from jax_ell.numerics.boundary import Array, as_floats, compiled, is_eager
from jax_ell.numerics.status import Status
from jax_ell.plotting.curves import Curve, draw_curves
from jax_ell.studies.probing import IGNORES_WEIGHTS, Estimator, as_data, with_points

if TYPE_CHECKING:
    import pandas as pd

# Each round tries this many places at once: for each of a few starts, some lengths of its step.
_STARTS, _LENGTHS = 4, (2.0, 1.0, 0.5, 0.2)
_BATCH = _STARTS * len(_LENGTHS)
_SCREENED = 8 * _BATCH
# In interquartile ranges from the median.
_REACH = 1000.0
_MOST_NUMBERS = 2**16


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
        parts = {"clean": _flat(self.clean), f"with {self.fraction:.3g} contamination": _flat(self.estimate)}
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


class _Search(NamedTuple):
    """A place is the arcsinh of each coordinate in standard units, so that far steps are long."""

    estimator: Estimator
    x: Any
    weights: Array
    centre: np.ndarray
    spread: np.ndarray
    ends: np.ndarray
    masses: int
    optimizer: Any
    steps: int

    def run(self, places: np.ndarray, fraction: float, clean: np.ndarray) -> Any:
        """For each place: the bias, its gradient, the estimate and the points."""
        # One length serves every estimate, so that the run which finds the clean one compiles them all.
        clean = np.pad(clean, (0, _MOST_NUMBERS - len(clean)))
        padded = np.resize(places, (-(-len(places) // _BATCH), _BATCH, *places.shape[1:]))
        rounds = [
            _biases(each, np.float64(fraction), clean, *self[1:5], estimator=self.estimator)
            for each in padded
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(places)], *rounds)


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
    search, clean = _pose(estimator, x, weights, count, bounds, optimizer, steps)
    bias, _, estimate, points = _entry(
        search.run(_climb(search, share, _flat(clean))[None], share, _flat(clean))
    )
    return WorstContamination(points, bias, estimate, clean, share, np.int32(Status.OK))


def bias_curve(estimator: Estimator, x: Any, *, fractions: Any = None, **options: Any) -> BiasCurve:
    """The maximum-bias curve and the breakdown point. `options` are those of `worst_contamination`."""
    shares = np.sort(
        _as_fractions(np.linspace(0.05, 0.55, 11) if fractions is None else fractions, "fractions")
    )
    known: dict[str, Any] = {"weights": None, "count": 1, "bounds": None, "optimizer": None, "steps": 16}
    search, clean = _pose(estimator, x, **known | options)
    origin = _flat(clean)
    places = [_climb(search, share, origin) for share in shares]
    found = [
        _entry(search.run(place[None], share, origin)) for share, place in zip(shares, places, strict=True)
    ]
    rays = np.concatenate([_rays(search, _BATCH // 2 - 2), places[-1][None], -places[-1][None]])
    rays = np.sinh(rays) / np.maximum(abs(np.sinh(rays)).max((1, 2), keepdims=True), 1e-300)

    def breaks(share: float) -> bool:
        near, far = search.run(np.arcsinh(np.concatenate([1e5 * rays, 1e7 * rays])), share, origin)[
            0
        ].reshape(2, -1)
        return bool((far > 10 * near.max()).any() or np.isnan(far).any())

    sound, broken = 0.0, shares[-1] if breaks(shares[-1]) else np.inf
    while 0.002 < broken - sound < np.inf:
        middle = (sound + broken) / 2
        sound, broken = (sound, middle) if breaks(middle) else (middle, broken)
    broken = min([broken, *(share for share in shares if sound < share < broken < np.inf and breaks(share))])
    points = jax.tree.map(lambda *parts: np.stack(parts), *(each[3] for each in found))
    return BiasCurve(
        shares, np.array([each[0] for each in found]), points, np.float64(broken), np.int32(Status.OK)
    )


def _pose(
    estimator: Estimator, x: Any, weights: Any, count: int, bounds: Any, optimizer: Any, steps: int
) -> tuple[_Search, Any]:
    """The search, and the estimate without contamination."""
    if not is_eager(x, weights):
        raise ValueError("the search for the worst contamination cannot run under jit, vmap or grad")
    check_optimizer(optimizer)
    x, weights = as_data(estimator, x, weights)
    columns = np.column_stack([part.reshape(len(part), -1) for part in jax.tree.leaves(x)])
    lower, centre, upper = np.quantile(columns, [0.25, 0.5, 0.75], 0, weights=weights, method="inverted_cdf")
    spread = np.where(
        upper > lower, upper - lower, np.where(np.ptp(columns, axis=0) > 0, np.ptp(columns, axis=0), 1.0)
    )
    ends = centre + np.outer([-_REACH, _REACH], spread)
    if bounds is not None:
        ends = as_floats(bounds, "bounds")
        if ends.shape not in ((2,), (2, len(centre))) or not (
            np.isfinite(ends).all() and np.all(ends[0] <= ends[1])
        ):
            raise ValueError(
                f"bounds must be (low, high), finite and in order, for each coordinate, got {bounds!r}"
            )
    ends = np.arcsinh((ends.reshape(2, -1) - centre) / spread)
    optimizer = optax.sgd(1.0) if optimizer is None else optimizer
    search = _Search(
        estimator,
        x,
        weights,
        centre,
        spread,
        ends,
        whole_option("count", count),
        optimizer,
        whole_option("steps", steps, 0),
    )
    places = np.full((1, count, len(centre)), 0.3)
    without, spoilt = (search.run(places, share, np.zeros(0))[2] for share in (0.0, 0.9))
    if not np.isfinite(_flat(clean := _entry(without))).all():
        raise ValueError(f"the estimator must give finite numbers on x, got {clean!r}")
    if np.array_equal(_flat(without), _flat(spoilt)):
        raise ValueError(IGNORES_WEIGHTS)
    return search, clean


def _rays(search: _Search, size: int) -> np.ndarray:
    """Unit vectors in opposite pairs: along some axes, and at random."""
    dimension, random = len(search.centre), np.random.default_rng(0)
    half = random.normal(size=(size // 2, dimension))
    half[: min(dimension, size // 4)] = np.eye(dimension)[::-1][: size // 4]
    half /= np.linalg.norm(half, axis=1, keepdims=True)
    return np.repeat(np.stack([half, -half], 1).reshape(size, 1, dimension), search.masses, 1)


def _climb(search: _Search, fraction: float, clean: np.ndarray) -> np.ndarray:
    dimension, (low, high) = len(search.centre), search.ends
    near = np.linspace(0, 3, _SCREENED * 3 // 4)
    radii = np.sinh(np.append(near, np.linspace(3, max(abs(search.ends).max(), 3) + 1, _SCREENED // 4)))
    rays = (
        np.resize([1.0, -1.0], (_SCREENED, 1, 1))
        if dimension == 1
        else np.resize(_rays(search, 26), (_SCREENED, 1, dimension))
    )
    # Several masses start apart, or they would move as one.
    apart = (
        np.random.default_rng(0).normal(size=(_SCREENED, search.masses, dimension))
        * (search.masses > 1)
        * (np.arange(_SCREENED) % 3 == 0)[:, None, None]
    )
    places = np.arcsinh(radii[:, None, None] * (rays + apart)).clip(low, high)
    biases, slopes, *_ = search.run(places, fraction, clean)
    # Where an estimator decides what to reject its bias is jagged, so the two best rays get a closer look.
    leaders = places[np.argsort(-np.nan_to_num(biases, nan=-1), kind="stable")[:2]]
    closer = np.arcsinh(np.sinh(leaders) * np.geomspace(0.75, 1.35, _SCREENED // 2)[:, None, None, None])
    closer = closer.reshape(places.shape).clip(low, high)
    found = (places, biases, slopes), (closer, *search.run(closer, fraction, clean)[:2])
    places, biases, slopes = map(np.concatenate, zip(*found, strict=True))
    best = np.argsort(-np.nan_to_num(biases, nan=-1), kind="stable")[:_STARTS]
    places, biases, slopes = places[best], biases[best], slopes[best]
    paces, state = (
        np.full((_STARTS, 1, 1), 0.05 if dimension == 1 else 0.3),
        search.optimizer.init(jnp.zeros(places.shape)),
    )
    lengths, starts = np.reshape(_LENGTHS, (-1, 1, 1, 1)), np.arange(_STARTS)
    for _ in range(search.steps):
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0) * ~(
            ((places >= high) & (slopes > 0)) | ((places <= low) & (slopes < 0))
        )
        downhill = -slopes / np.maximum(np.sqrt((slopes**2).sum((1, 2), keepdims=True)), 1e-300)
        updates, state = search.optimizer.update(jnp.asarray(downhill), state, jnp.asarray(places))
        trials = (places + lengths * paces * np.asarray(updates)).clip(low, high)
        values, gradients, *_ = search.run(trials.reshape(_BATCH, *places.shape[1:]), fraction, clean)
        values = np.nan_to_num(values, nan=-1).reshape(-1, _STARTS)
        # An estimator that rejects outliers is worst just before it does, so a step must gain to be taken.
        choice, gains = values.argmax(0), (values.max(0) > biases)[:, None, None]
        places = np.where(gains, trials[choice, starts], places)
        slopes = np.where(gains, gradients.reshape(trials.shape)[choice, starts], slopes)
        paces, biases = paces * np.where(gains, lengths[choice, 0], 0.1), np.maximum(biases, values.max(0))
    return places[np.nanargmax(biases)]


@functools.partial(compiled, static=("estimator",))
def _biases(
    places: Array,
    fraction: Array,
    clean: Array,
    x: Any,
    weights: Array,
    centre: Array,
    spread: Array,
    estimator: Estimator,
) -> Any:
    unravel = ravel_pytree(jax.tree.map(lambda part: part[0], x))[1]

    def bias(place: Array) -> Any:
        points = jax.vmap(unravel)(centre + spread * jnp.sinh(place))
        estimate = with_points(estimator, x, weights, points, jnp.full(len(place), fraction / len(place)))
        values = ravel_pytree(estimate)[0]
        if len(values) > len(clean):
            raise ValueError(f"the estimate has {len(values):,} numbers, and the limit is {len(clean):,}")
        return ((values - clean[: len(values)]) ** 2).sum(), (estimate, points)

    (squares, found), slopes = jax.vmap(jax.value_and_grad(bias, has_aux=True))(places)
    return jnp.sqrt(squares), slopes, *found


def _as_fractions(value: Any, name: str) -> np.ndarray:
    shares = as_floats(value, name)
    if shares.ndim != 1 or not shares.size or not ((shares >= 0) & (shares < 1)).all():
        raise ValueError(f"{name} must be at least 0 and below 1, got {value!r}")
    return shares


def _entry(batch: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], batch)


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
