"""A conditional model given by a user's function, and its reweighted estimate."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.scipy import special

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.formula import Formula
from jax_ell.distributions.preparation import prepare_cdf
from jax_ell.distributions.real_line import Normal
from jax_ell.engine.conditional.model import Conditional, nodes
from jax_ell.engine.conditional.scoring import maximise, whitening_at
from jax_ell.engine.conditional.settling import Settled, majority, most_credible, settle
from jax_ell.engine.smoothing.common import quadrature, smooth_log_prob
from jax_ell.engine.smoothing.conditional import moving_with_data
from jax_ell.engine.swarm.votes import Votes
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.floats import eps, huge
from jax_ell.numerics.linear import gram, product
from jax_ell.numerics.quantiles import average, rough_quantile
from jax_ell.numerics.rows import Rows, some_rows
from jax_ell.numerics.sample import one_observation
from jax_ell.numerics.status import Status, first_fault, unless

_STARTS = 10


class ByFunction(Conditional):
    """Row k of the model is the function's marginal `places[k]`."""

    formula: Formula
    places: Array
    possible_rows: Array
    whole_numbers: bool = eqx.field(static=True)
    spare: int = eqx.field(static=True)

    @property
    def discrete(self) -> bool:
        return self.whole_numbers

    @property
    def irregular(self) -> bool:
        return self.formula.trace.moving_support

    @property
    def possible(self) -> Array:
        return self.possible_rows

    def marginals(self, point: Array) -> Distribution:
        return take(self.formula(point), self.places)

    def log_likelihoods(self, point: Array) -> Array:
        return jnp.where(self.possible, self._smooth(point).log_prob(self.y), 0.0)

    @property
    def kinked(self) -> bool:
        return not self.irregular and self._example.states("breakpoints")

    def local(self, point: Array) -> Array:
        return jax.vmap(lambda marginal: ravel_pytree(marginal)[0])(self._smooth(point))

    def local_log_density(self, local: Array, values: Array) -> Array:
        return smooth_log_prob(ravel_pytree(self._example)[1](local), values)

    def local_nodes(self, local: Array) -> tuple[Array, Array]:
        values, _, masses = quadrature(ravel_pytree(self._example)[1](local), 48, self.spare)
        return jnp.where(masses > 0, values, values[jnp.argmax(masses)]), masses

    @property
    def _example(self) -> Distribution:
        shapes = jax.eval_shape(self._smooth, jnp.zeros(len(self.live)))
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape[1:]), shapes)

    def gradient(self, point: Array, weights: Array) -> Array:
        return product(weights, self._scores(point, self.y))

    def information(self, point: Array, weights: Array) -> Array:
        scores, masses = self._expected_scores(point)
        return gram(scores.reshape(-1, len(point)), (masses * weights).ravel())

    def leverages(self, point: Array, whitening: Array) -> Array:
        scores, masses = self._expected_scores(point)
        return (masses * (product(scores, whitening.T) ** 2).sum(-1)).sum(0)

    def surprises(self, point: Array) -> Array:
        def of_one(marginal: Distribution, y: Array) -> Array:
            ready = prepare_cdf(marginal, self.spare)
            below, log_density = ready.cdf(y), ready.log_prob(y)
            tail = jnp.minimum(below, 1 - below + (jnp.exp(log_density) if self.discrete else 0.0))
            # Where the CDF has run out of digits, the density still tells how far out a value is.
            peak = 0.0 if self.discrete else ready.log_prob(nodes(marginal[None])[0][:, 0]).max()
            score = special.ndtri(jnp.clip(tail, 64 * eps(), 0.5)) ** 2
            return jnp.where(
                tail > 64 * eps(), score, jnp.clip(2 * (peak - log_density), score, huge() ** 0.5)
            )

        return jax.vmap(of_one)(self._smooth(point), self.y)

    def votes(self, point: Array, whitening: Array) -> Votes:
        expected, masses = self._expected_scores(point)
        scores = jnp.concatenate([self._scores(point, self.y)[None], expected])
        masses = jnp.concatenate([self.possible[None], -masses]) * self.counts / self.counts.sum()
        broken = jnp.where(self._smooth(point).is_valid().all(), 0.0, jnp.nan)
        return Votes(product(scores.reshape(-1, len(point)), whitening.T), masses.ravel(), broken)

    def thinned(self, size: int) -> "ByFunction":
        (y, places, possible), counts = some_rows((self.y, self.places, self.possible), self.counts, size)
        counts = jnp.minimum(counts, 1.0) if len(y) < len(self.y) else counts
        return dataclasses.replace(self, y=y, counts=counts, places=places, possible_rows=possible)

    def _smooth(self, point: Array) -> Distribution:
        marginals = self.marginals(point)
        return Normal(marginals.mean(), marginals.std()) if self.irregular else marginals

    def _scores(self, point: Array, values: Array) -> Array:
        scores = jax.jacfwd(lambda point: self._smooth(point).log_prob(values))(point)
        return jnp.clip(jnp.nan_to_num(scores), -(huge() ** 0.25), huge() ** 0.25)

    def _expected_scores(self, point: Array) -> tuple[Array, Array]:
        values, masses = nodes(self._smooth(point))
        return self._scores(point, values), masses


@functools.partial(compiled, static=("size", "spare"))
def reweighted(
    rows: Rows, formula: Formula, init: Array, guess: Array, size: int, spare: int
) -> tuple[ByFunction, Settled, Array, Array]:
    """The model for `size` observations, its estimate from two starts, its covariance, and a status."""
    init, guess = lax.stop_gradient((init, guess))
    y, places = rows.values[:, 0], jnp.minimum(jnp.arange(len(rows.weights)), size - 1)
    first = lax.stop_gradient(take(formula(init), places))
    low, high = jax.vmap(lambda marginal: jnp.array(marginal.support(), float))(first).T
    inside = (y > low) & (y < high) & ((y == y.round()) | (not first.discrete))
    possible = inside | jnp.isfinite(first.log_prob(y)) | formula.trace.moving_support
    counts = rows.weights / lax.stop_gradient(one_observation(rows.weights))
    model = ByFunction(y, counts, jnp.ones(len(init), bool), formula, places, possible, first.discrete, spare)

    frozen = lax.stop_gradient(model)
    few = frozen.thinned(max(256, 16 * len(init)))
    starts = _starts(few, init, guess)
    settled = most_credible(few, lax.map(lambda start: settle(few, start, True), starts), True)
    if len(few.y) < len(y):
        settled = settle(frozen, settled.point, True)
    settled = moving_with_data(settled, model)
    whitening = whitening_at(model, settled.point, counts * settled.kept)
    status = first_fault(
        rows.status,
        unless(first.is_valid().all(), Status.BAD_PARAMETER),
        unless(average(possible, counts) > 0.5, Status.OFF_SUPPORT),
        unless(jnp.isfinite(model.likelihood(settled.point, counts * settled.kept)), Status.NAN_DENSITY),
        unless(average(settled.kept, counts) >= 0.5, Status.POOR_FIT),
        unless(settled.converged, Status.NOT_CONVERGED),
    )
    return model, settled, product(whitening.T, whitening), status


def _starts(model: ByFunction, init: Array, guess: Array) -> Array:
    """Maximum likelihood, and trimmed likelihood from it, from the two points and from fits to a few rows."""
    counts, numbers = model.counts * model.possible, np.arange(_STARTS)
    level, draws = majority(counts, model.fitted), np.random.default_rng(0).random((_STARTS, len(counts)))
    # The first two start from all rows, and the next two from none.
    order = jnp.where(counts > 0, draws, 2.0)
    subsets = order <= jnp.sort(order)[:, min(2 * len(init) + 1, len(counts) - 1), None]
    subsets = jnp.where(numbers[:, None] < 2, True, subsets)

    def concentrate(number: Array, subset: Array) -> Array:
        def step(point: Array, opening: Array) -> tuple[Array, None]:
            surprises = jnp.nan_to_num(model.surprises(point), nan=huge())
            trimmed = surprises <= rough_quantile(surprises, counts, level, 24)
            chosen = jnp.where((opening & ((number < 2) | (number > 3))) | (number == 0), subset, trimmed)
            return maximise(model, point, counts * chosen, 0.02, 40)[0], None

        return lax.scan(step, jnp.where(number % 2, guess, init), np.arange(5) == 0)[0]

    return lax.map(lambda pair: concentrate(*pair), (numbers, subsets))


@compiled
def marginals_at(formula: Formula, points: Array) -> Distribution:
    return jax.vmap(formula)(points)
