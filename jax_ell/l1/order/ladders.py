"""Nested families on the line, as mixtures with a fixed number of slots, so that orders share one program."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.mixture import Mixture, NormalMixture
from jax_ell.distributions.model import Model, replaced
from jax_ell.distributions.preparation import prepare_cdf
from jax_ell.distributions.real_line import Normal
from jax_ell.engine.continuous.frame import coordinate_units, log_densities
from jax_ell.engine.continuous.start import find_start, node_count
from jax_ell.l1.order.descent import Space
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import bounded, computed_once
from jax_ell.numerics.sample import arranged
from jax_ell.numerics.status import Status
from jax_ell.numerics.summary import Summary, summarise


class Rung(eqx.Module):
    """One family, with no relation to the previous order's fit."""

    model: Model
    slots: int = eqx.field(static=True, default=1)
    stride: ClassVar[float] = 1.0

    def space(self, order: Array, edges: Array, longest: Array, spare: int) -> Space:
        def masses(coordinates: Array) -> Array:
            component = prepare_cdf(self.model.at(coordinates), spare)
            # A density that needs more knots is no reason to stop here. The final point is checked.
            usable = (component.status != Status.BAD_PARAMETER) & (component.status != Status.TOO_WIDE)
            return jnp.where(usable, jnp.diff(computed_once(component.cdf(edges))), jnp.nan)

        return Space(masses, self.model.clip, jnp.minimum(order, self.slots), longest, self.stride)

    def starts(
        self, order: Array, previous: Array, nodes: Array, excess: Array
    ) -> tuple[Array, Array, Array]:
        """Starting points, how many to use, and each coordinate's longest unit.

        `nodes` are even quantiles of the data, and `excess` is the share of each that `previous` misses.
        """
        data = self._summary(nodes)
        points = find_start(self.model, data).points
        return jnp.pad(points, ((0, 0), (1, 0)))[:, None], len(points), self._longest(points[0], data)

    def presented(self, point: Array) -> Distribution:
        """The distribution at a point, with every slot."""
        return self.model.presented(point[0, 1:])

    def trimmed(self, dist: Distribution, order: int, centres: np.ndarray) -> Distribution:
        """What `presented` gave, without the unused slots."""
        return dist

    def _summary(self, nodes: Array) -> Summary:
        return summarise(arranged(nodes, jnp.ones(len(nodes))), node_count(self.model))

    def _longest(self, coordinates: Array, data: Summary) -> Array:
        return jnp.append(
            1.5, jnp.where(self.model.linear, 2 * coordinate_units(self.model, coordinates, data), 1.5)
        )


class Terms(Rung):
    """An exponential family with its first few statistics."""

    # Its statistics overlap so much that long steps in each can add up to a short one.
    stride: ClassVar[float] = 200.0

    def starts(
        self, order: Array, previous: Array, nodes: Array, excess: Array
    ) -> tuple[Array, Array, Array]:
        index = np.arange(self.model.size + 1)
        return previous[None], 1, 1e3 * ((index > 0) & (index <= order))

    def trimmed(self, dist: Distribution, order: int, centres: np.ndarray) -> Distribution:
        return replaced(dist, {"natural": dist.parameters["natural"][:order]})


class Components(Rung):
    """Mixtures of one family."""

    def starts(
        self, order: Array, previous: Array, nodes: Array, excess: Array
    ) -> tuple[Array, Array, Array]:
        """Equal slices of the data; then the last fit with a narrow or a wide component, or one split."""
        slots, ranks = np.arange(self.slots), (np.arange(len(nodes)) + 0.5) / len(nodes)
        logits = jax.nn.log_softmax(jnp.where(slots < order - 1, previous[:, 0], -30.0))
        heights = logits[:, None] + bounded(log_densities(self.model, previous[:, 1:], nodes))
        owned = jax.nn.softmax(jnp.where((slots < order - 1)[:, None], heights, -jnp.inf), 0)
        lower = jnp.cumsum(owned, 1) <= owned.sum(1, keepdims=True) / 2
        near = np.abs(ranks[:, None] - ranks) < 0.04
        missed = excess * jnp.asarray(near)[jnp.argmax((near * excess).sum(1))]
        slices = jnp.floor(ranks * order) == slots[:, None]
        windows = jnp.concatenate(
            [slices, owned * lower, owned * ~lower, missed[None], jnp.ones((1, len(nodes)))]
        )
        guesses = jax.vmap(lambda window: self._guess(nodes, window))(jnp.nan_to_num(windows) + 1e-9)

        def rows(coordinates: Array, logit: Array) -> Array:
            return jnp.concatenate([jnp.broadcast_to(logit, len(coordinates))[:, None], coordinates], 1)

        even, left, right, added = jnp.split(guesses, self.slots * np.arange(1, 4))
        kept, newest = rows(previous[:, 1:], logits), (slots >= order - 1)[:, None]
        grown = jnp.where(newest, rows(added, -2.0)[:, None], kept)
        split = jnp.where(
            np.eye(self.slots, dtype=bool)[..., None], rows(left, logits - np.log(2))[:, None], kept
        )
        split = jnp.where(newest, rows(right, logits - np.log(2))[:, None], split)
        starts = jnp.concatenate([rows(even, 0.0)[None], grown, split])
        return starts, jnp.where(order > 1, order + 2, 1), self._longest(added[1], self._summary(nodes))

    def presented(self, point: Array) -> Any:
        return point[:, 0], jax.vmap(self.model.presented)(point[:, 1:])

    def trimmed(self, dist: Any, order: int, centres: np.ndarray) -> Distribution:
        logits, components = dist
        index = np.argsort(centres[:order], kind="stable")
        weights, components = np.exp(logits[index] - logits[index].max()), components[index]
        if type(components) is Normal:
            return NormalMixture(weights / weights.sum(), components.loc, components.scale)
        return Mixture(weights / weights.sum(), components)

    def _guess(self, nodes: Array, window: Array) -> Array:
        """The member that suits the data when they are weighted by `window`."""
        running, size = jnp.cumsum(window), node_count(self.model)
        chosen = (running < (np.arange(size)[:, None] + 0.5) / size * running[-1]).sum(1)
        return find_start(self.model, self._summary(nodes[chosen])).points[0]
