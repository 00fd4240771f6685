"""Regressions in standard coordinates. A point holds the coefficients, and then any free log-scale."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.real_line import Laplace, Normal
from jax_ell.engine.conditional.errors import Errors, located
from jax_ell.engine.conditional.model import Conditional, offsets
from jax_ell.engine.conditional.responses import ExponentialLink, Link, LogisticLink
from jax_ell.engine.conditional.trimmed import least_absolute, least_squares_step
from jax_ell.engine.excess import beyond, cut_scores
from jax_ell.engine.swarm.votes import Votes
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps
from jax_ell.numerics.linear import gram, product
from jax_ell.numerics.quantiles import average, rough_quantile
from jax_ell.numerics.sample import graded_levels


class Linear(Conditional):
    design: Array

    @property
    def width(self) -> int:
        return self.design.shape[1]

    @property
    def fitted(self) -> Array:
        return self.live[: self.width].sum()

    @property
    def linearised(self) -> Array:
        """A response that is roughly the linear predictor plus noise."""
        raise NotImplementedError

    def starting_at(self, coefficients: Array, counts: Array) -> Array:
        """The point for a robust fit to `linearised` on these rows."""
        return coefficients

    def predictor(self, point: Array) -> Array:
        return product(self.design, point[: self.width])

    def pearson_squares(self, point: Array) -> Array:
        """Each row's squared score for its predictor, over its expectation."""
        raise NotImplementedError

    def _hat(self, whitening: Array) -> Array:
        return (product(self.design, whitening[:, : self.width].T) ** 2).sum(1)


class WithLink(Linear):
    """A generalised linear model."""

    link: Link
    possible_rows: Array

    @property
    def discrete(self) -> bool:
        return self.link.discrete

    @property
    def possible(self) -> Array:
        return self.possible_rows

    @property
    def linearised(self) -> Array:
        return self.link.linearised(self._usable_y)

    @property
    def _usable_y(self) -> Array:
        return jnp.where(self.possible, self.y, 1.0)

    def marginals(self, point: Array) -> Distribution:
        return self.link.distribution(self.predictor(point))

    def log_likelihoods(self, point: Array) -> Array:
        return jnp.where(self.possible, -self.link.deviance(self._usable_y, self.predictor(point)) / 2, 0.0)

    def local(self, point: Array) -> Array:
        return self.predictor(point)[:, None]

    def local_log_density(self, local: Array, values: Array) -> Array:
        return self.link.log_likelihood(values, local[0])

    def local_nodes(self, local: Array) -> tuple[Array, Array]:
        return self.link.nodes(local[0])

    def gradient(self, point: Array, weights: Array) -> Array:
        scores = self.link.score(self._usable_y, self.predictor(point))
        return product(jnp.where(weights > 0, weights * scores, 0.0), self.design)

    def information(self, point: Array, weights: Array) -> Array:
        return gram(self.design, jnp.where(weights > 0, weights * self._row_information(point), 0.0))

    def leverages(self, point: Array, whitening: Array) -> Array:
        return self._hat(whitening) * self._row_information(point)

    def surprises(self, point: Array) -> Array:
        surprise = self.link.surprise if isinstance(self.link, ExponentialLink) else self.link.deviance
        return surprise(self._usable_y, self.predictor(point))

    def pearson_squares(self, point: Array) -> Array:
        return self.link.score(self._usable_y, self.predictor(point)) ** 2 / self._row_information(point)

    def votes(self, point: Array, whitening: Array) -> Votes:
        eta = self.predictor(point)
        above = (
            2 * self.y - 1 if isinstance(self.link, LogisticLink) else jnp.sign(self.link.score(self.y, eta))
        )
        masses = (self.possible * above - self.link.expected_sign(eta)) * self.counts / self.counts.sum()
        return Votes(product(self.design, whitening.T), masses, 0.0)

    def dispersion(self, mean_surprise: Array) -> Array:
        # A yes or no has no variance apart from its mean.
        return jnp.ones(()) if isinstance(self.link, LogisticLink) else super().dispersion(mean_surprise)

    def expected_beyond(self, point: Array, counts: Array, freedom: Array) -> tuple[Array, Array]:
        if not isinstance(self.link, LogisticLink):
            return super().expected_beyond(point, counts, freedom)
        rarer = self.link.deviance(0.0, jnp.abs(self.predictor(point)))
        thresholds = cut_scores() ** 2
        # A model that is sure of every row would otherwise expect no surprise at all.
        return thresholds, beyond(rarer, counts * jnp.exp(-rarer / 2), thresholds) + np.exp(-thresholds / 2)

    def _row_information(self, point: Array) -> Array:
        return self.link.information(self.predictor(point)) + eps()


class WithErrors(Linear):
    """y = predictor + scale·error. The log-scale is at least `floor`, and equal to it unless `free_scale`."""

    errors: Errors
    floor: Array
    free_scale: bool = eqx.field(static=True)

    @property
    def discrete(self) -> bool:
        return False

    @property
    def irregular(self) -> bool:
        return self.errors.irregular

    @property
    def possible(self) -> Array:
        return jnp.ones(len(self.y), bool)

    @property
    def linearised(self) -> Array:
        return self.y

    def log_scale(self, point: Array) -> Array:
        return point[-1] if self.free_scale else self.floor

    def is_exact(self, point: Array) -> Array:
        return self.free_scale & (self.log_scale(point) <= self.floor + 1)

    def clip(self, point: Array) -> Array:
        return point.at[-1].max(self.floor) if self.free_scale else point

    def residuals(self, point: Array) -> Array:
        """Each row's error, in units of the scale."""
        return (self.y - self.predictor(point)) * jnp.exp(-self.log_scale(point))

    def starting_at(self, coefficients: Array, counts: Array) -> Array:
        point = coefficients
        if self.free_scale:
            # The rows that a trimmed fit chose lie closer to it than others would.
            level = jnp.minimum(0.5 + self.fitted / (2 * counts.sum()), 1.0)
            size = rough_quantile(jnp.abs(self.y - self.predictor(point)), counts, level)
            quartiles = self.errors.at_normal_score(np.array([-0.6745, 0.6745]))
            point = self.clip(jnp.append(point, jnp.log(2 * size / (quartiles[1] - quartiles[0]))))
        return self._recentred(point, counts)

    def marginals(self, point: Array) -> Distribution:
        return located(self.errors.base, self.predictor(point), jnp.exp(self.log_scale(point)))

    def log_likelihoods(self, point: Array) -> Array:
        return self.errors.log_density(self.residuals(point)) - self.log_scale(point)

    @property
    def kinked(self) -> bool:
        return self.errors.smooth.states("breakpoints")

    def local(self, point: Array) -> Array:
        eta = self.predictor(point)
        return jnp.stack([eta, jnp.broadcast_to(self.log_scale(point), eta.shape)], 1)

    def local_log_density(self, local: Array, values: Array) -> Array:
        return (
            self.errors.log_density(jnp.clip((values - local[0]) * jnp.exp(-local[1]), -1e6, 1e6)) - local[1]
        )

    def local_nodes(self, local: Array) -> tuple[Array, Array]:
        levels, shares = graded_levels(16)
        return local[0] + jnp.exp(local[1]) * self.errors.at_normal_score(special.ndtri(levels)), jnp.asarray(
            shares
        )

    def gradient(self, point: Array, weights: Array) -> Array:
        location, scale = self.errors.scores(self.residuals(point))
        slopes = product(weights * location, self.design) * jnp.exp(-self.log_scale(point))
        return jnp.append(slopes, (weights * scale).sum()) if self.free_scale else slopes

    def information(self, point: Array, weights: Array) -> Array:
        (location, cross), (_, scale) = self.errors.information
        precision = jnp.exp(-self.log_scale(point))
        slopes = gram(self.design, weights) * (location * precision**2)
        if not self.free_scale:
            return slopes
        edge = product(weights, self.design)[None] * (cross * precision)
        return jnp.block([[slopes, edge.T], [edge, scale * weights.sum().reshape(1, 1)]])

    def leverages(self, point: Array, whitening: Array) -> Array:
        return self._hat(whitening) * self.errors.information[0, 0] * jnp.exp(-2 * self.log_scale(point))

    def surprises(self, point: Array) -> Array:
        return self.errors.normal_score(self.residuals(point)) ** 2

    def pearson_squares(self, point: Array) -> Array:
        return self.errors.scores(self.residuals(point))[0] ** 2 / self.errors.information[0, 0]

    def exact_maximum(self, point: Array, weights: Array) -> Array | None:
        if type(self.errors.base) is not Normal:
            return None
        slopes = point[: self.width]
        slopes += least_squares_step(self.design, self.y - self.predictor(point), weights)
        if not self.free_scale:
            return slopes
        return self.clip(
            jnp.append(slopes, jnp.log(average((self.y - self.predictor(slopes)) ** 2, weights)) / 2)
        )

    def polished(self, point: Array, weights: Array) -> Array:
        if type(self.errors.base) is not Laplace:
            return point
        residuals = (self.residuals(point) - self.errors.centre) * jnp.exp(self.log_scale(point))
        return point.at[: self.width].add(least_absolute(self.design, residuals, weights, 150))

    def votes(self, point: Array, whitening: Array) -> Votes:
        z, shares = self.residuals(point), self.counts / self.counts.sum()
        rows = product(self.design, whitening[:, : self.width].T) * jnp.exp(-self.log_scale(point))
        if not self.free_scale:
            above = self.errors.scores(
                self.errors.at_normal_score(special.ndtri((np.arange(1024) + 0.5) / 1024))
            )[0]
            on_fit = jnp.abs(z) * jnp.exp(self.floor) < eps() ** 0.75
            signs = jnp.sign(self.errors.scores(z)[0]) * ~on_fit - jnp.sign(above).mean()
            return Votes(rows, shares * signs, (shares * on_fit).sum())
        # What each row should vote is read at a few of its quantiles, in mirrored pairs.
        pairs = int(np.clip(768 // len(z), 1, 4))
        scores = special.ndtri((np.arange(pairs)[:, None] + offsets(len(z))) / (2 * pairs))
        location, scale = self.errors.scores(
            jnp.concatenate([z[None], self.errors.at_normal_score(jnp.concatenate([scores, -scores]))])
        )
        sizes = jnp.abs(location) + jnp.abs(scale)
        masses = np.append(1, np.full(2 * pairs, -0.5 / pairs))[:, None] * shares
        return Votes(rows, masses, 0.0, location / sizes, scale / sizes, whitening[:, -1])

    def _recentred(self, point: Array, counts: Array) -> Array:
        """A robust fit passes through the middle of the errors, which need not be at 0."""
        if type(self.errors.base) is Normal:
            return point
        shift = jnp.broadcast_to(self.errors.centre * jnp.exp(self.log_scale(point)), self.y.shape)
        return point.at[: self.width].add(-least_squares_step(self.design, shift, counts))
