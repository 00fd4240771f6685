"""What the searches need from a model that gives each observation its own distribution."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.engine.excess import distance_cuts
from jax_ell.engine.swarm.votes import Votes
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide


class Conditional(eqx.Module):
    """Observations `y`, each seen `counts` times, and their distributions as a function of a point.

    `live` masks the coordinates that are not padding. Where the support moves with the point the scores say
    nothing, so the model is `irregular`, and all but `marginals` describe normals of the same moments.
    """

    y: Array
    counts: Array
    live: Array

    @property
    def discrete(self) -> bool:
        raise NotImplementedError

    @property
    def irregular(self) -> bool:
        return False

    @property
    def possible(self) -> Array:
        """A mask of the observations that some point could produce."""
        raise NotImplementedError

    def marginals(self, point: Array) -> Distribution:
        raise NotImplementedError

    def log_likelihoods(self, point: Array) -> Array:
        """Each observation's, up to a constant of its own."""
        raise NotImplementedError

    @property
    def kinked(self) -> bool:
        """Whether the scores jump."""
        return False

    def local(self, point: Array) -> Array:
        """A row for each observation, of the few numbers that its distribution depends on."""
        raise NotImplementedError

    def local_log_density(self, local: Array, values: Array) -> Array:
        """For one such row, up to a function of the values alone."""
        raise NotImplementedError

    def local_nodes(self, local: Array) -> tuple[Array, Array]:
        """For one such row: values and masses that stand for its distribution, and move smoothly with it."""
        raise NotImplementedError

    def gradient(self, point: Array, weights: Array) -> Array:
        return jax.grad(self.likelihood)(point, weights)

    def information(self, point: Array, weights: Array) -> Array:
        """Fisher's, summed over the observations."""
        raise NotImplementedError

    def leverages(self, point: Array, whitening: Array) -> Array:
        """The variance of each fitted value over that of its observation."""
        raise NotImplementedError

    def surprises(self, point: Array) -> Array:
        """Each observation's squared normal score."""
        raise NotImplementedError

    def votes(self, point: Array, whitening: Array) -> Votes:
        raise NotImplementedError

    def exact_maximum(self, point: Array, weights: Array) -> Array | None:
        """The likeliest point, where one step finds it."""
        return None

    def polished(self, point: Array, weights: Array) -> Array:
        """The likeliest point, from where scoring stalls on a likelihood with corners."""
        return point

    def is_exact(self, point: Array) -> Array:
        """Whether the spread has shrunk to nothing."""
        return False

    def clip(self, point: Array) -> Array:
        return point

    def expected_beyond(self, point: Array, counts: Array, freedom: Array) -> tuple[Array, Array]:
        """Thresholds for the studentised surprises, and the weight that should pass each."""
        thresholds, chances = distance_cuts(1.0, freedom)
        return thresholds, chances * counts.sum()

    def dispersion(self, mean_surprise: Array) -> Array:
        """How many times the model's variance the observations seem to have."""
        return jnp.maximum(mean_surprise, 1.0)

    @property
    def fitted(self) -> Array:
        """The degrees of freedom that the fitted values take."""
        return self.live.sum()

    def likelihood(self, point: Array, weights: Array) -> Array:
        return jnp.where(weights > 0, weights * self.log_likelihoods(point), 0.0).sum()


def offsets(size: int) -> np.ndarray:
    """A number in (0, 1) for each observation, evenly spread along any stretch of them."""
    return (0.25 + np.arange(size) * 0.6180339887498949) % 1


def nodes(marginals: Distribution) -> tuple[Array, Array]:
    """Values and masses, along a first axis, that stand for each marginal. Their errors cancel in a sum."""

    def of_one(marginal: Distribution, offset: Array) -> tuple[Array, Array]:
        log_prob = jax.vmap(marginal.formula("log_prob"))
        layout = marginal.layout(lambda x: log_prob(jnp.ravel(x)).reshape(jnp.shape(x)))
        widths: Array
        if marginal.discrete:
            stride = jnp.ceil((layout.last - layout.first + 1) / 32)
            values, widths = layout.first + jnp.floor(stride * (np.arange(32) + offset)), 1.0
        else:
            widths = jnp.diff(layout.edges)
            # Mirrored about the middle, so that a symmetric density has symmetric nodes.
            values = layout.edges[:-1] + widths * jnp.where(
                layout.edges[:-1] < layout.centre, offset, 1 - offset
            )
        masses = jnp.nan_to_num(widths * jnp.exp(log_prob(values)), posinf=0.0)
        return jnp.where(masses > 0, values, values[jnp.argmax(masses)]), divide(masses, masses.sum())

    return jax.vmap(of_one, out_axes=1)(marginals, offsets(len(marginals)))
