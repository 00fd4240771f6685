"""What the two tests return."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.estimators.result import Result
from jax_ell.l1.testing.rules import Decision, Rule
from jax_ell.numerics.boundary import Array, is_concrete
from jax_ell.numerics.status import BadValues, Status, readable
from jax_ell.plotting.cells import draw_cells

if TYPE_CHECKING:
    import pandas as pd


class Cells(NamedTuple):
    """The cells that a result shows. `reference` holds the second sample's counts, or the expected ones.

    `axes` names the columns of `low` and `high` if they are not the data's. `extent` spans most of the data.
    """

    partition: str
    low: np.ndarray
    high: np.ndarray
    observed: np.ndarray
    reference: np.ndarray
    extent: np.ndarray | None = None
    axes: tuple[str, ...] = ()


class L1Test(Result):
    """The result of `two_sample_test` or `goodness_of_fit`.

    Attributes:
        statistic: the L1 distance over the cells, from 0 to 2, at the resolution where it stands out most.
        pvalue: it allows for the choice of resolution.
        threshold, reject: the test rejects at level `alpha` if the statistic exceeds the threshold.
        n: the size of each sample.
        dist: the distribution that a sample was compared with. For a family, it is the fitted member.
        partition: the kind of the cells.
    """

    statistic: Array
    pvalue: Array
    threshold: Array
    reject: Array
    alpha: Array
    resamples: Array
    n: Array
    dist: Distribution | None
    _status: Array
    _cells: dict[str, Array] | None
    method: str = eqx.field(static=True)
    partition: str = eqx.field(static=True)
    _axes: tuple[str, ...] = eqx.field(static=True)

    @property
    def status(self) -> Any:
        return readable(self._status)

    @property
    def cells(self) -> "pd.DataFrame":
        """A row for each cell: its bounds, both counts, the `difference` in shares, and its `z` score."""
        import pandas as pd

        cells = self._recorded()
        suffixes = [""] if len(self._axes) == 1 else [f"_{name}" for name in self._axes]
        bounds = {
            end + suffix: cells[end][:, k] for k, suffix in enumerate(suffixes) for end in ("low", "high")
        }
        names = ("x", "y") if self._paired else ("observed", "expected")
        counts = dict(zip(names, (cells["observed"], cells["reference"]), strict=True))
        return pd.DataFrame(bounds | counts | dict(zip(("difference", "z"), self._gaps(), strict=True)))

    def summary(self) -> dict[str, Any]:
        shown = {
            name: getattr(self, name) for name in ("statistic", "pvalue", "threshold", "reject", "method")
        }
        if self._cells is not None:
            shown |= {"partition": self.partition, "cells": np.int64(len(self._cells["observed"]))}
        return shown | {"n": self.n} | ({} if self.dist is None else {"dist": self.dist})

    def plot(self, *, ax: Any = None, labels: tuple[str, str] | None = None) -> Any:
        """Draw each cell's z score. `labels` names the two sides. Returns the axes."""
        cells = self._recorded()
        labels = labels or (("x", "y") if self._paired else ("the data", "the model"))
        title = f"L1 distance {self.statistic:.3g} on {len(cells['low'])} cells, p = {self.pvalue:.3g}"
        bounds = cells["low"], cells["high"]
        return draw_cells(*bounds, self._gaps()[1], cells["extent"], self._axes, labels, title, ax)

    @property
    def _paired(self) -> bool:
        return np.ndim(self.n) > np.ndim(self.statistic)

    def _recorded(self) -> dict[str, Array]:
        if self._cells is None:
            raise ValueError(
                "a test under jit or vmap keeps no cells: call it directly on the sample you want"
            )
        return self._cells

    def _gaps(self) -> tuple[np.ndarray, np.ndarray]:
        observed, reference = (self._recorded()[name] for name in ("observed", "reference"))
        first, second = float(observed.sum()), float(reference.sum())
        difference = observed / first - reference / second
        share = (observed + reference) / (first + second) if self._paired else reference / second
        # A cell that should be empty still gets a finite score.
        variance = np.maximum(share * (1 - share), 0.25 / (first + second))
        return difference, difference / np.sqrt(variance * (1 / first + self._paired / second))


class Finding(NamedTuple):
    decision: Decision
    cells: Cells
    n: Array
    status: Array = Status.OK


def concluded(
    find: Callable[..., Finding], arrays: Any, rule: Rule, axes: tuple[str, ...], dist: Distribution | None
) -> L1Test:
    """The result of `find(*arrays)`, which runs on the host. A trace calls back to it, and keeps no cells."""
    shared: dict[str, Any] = {"alpha": np.float64(rule.alpha), "dist": dist, "method": rule.method}
    if not is_concrete(arrays):
        fields = _called_back(find, arrays, rule)
        return L1Test(**fields, **shared, _cells=None, partition="", _axes=axes)
    finding = find(*jax.tree.map(np.asarray, arrays))
    name, low, high, observed, reference, extent, own_axes = finding.cells
    cells = {"low": low, "high": high, "observed": observed, "reference": reference, "extent": extent}
    return L1Test(**_fields(finding), **shared, _cells=cells, partition=name, _axes=own_axes or axes)


def _fields(finding: Finding) -> dict[str, Any]:
    decision = finding.decision
    floats = {name: np.float64(getattr(decision, name)) for name in ("statistic", "pvalue", "threshold")}
    return floats | {
        "reject": np.bool_(decision.reject),
        "resamples": np.int32(decision.resamples),
        "n": np.asarray(finding.n, float)[()],
        "_status": np.int32(finding.status),
    }


def _called_back(find: Callable[..., Finding], arrays: Any, rule: Rule) -> dict[str, Any]:
    void = Decision(np.nan, np.nan, np.nan, False, 0, 0)
    failure = _fields(Finding(void, None, np.full((2,) * rule.paired, np.nan)))  # type: ignore[arg-type]
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, jnp.result_type(leaf)), failure)

    def on_host(*arrays: Any) -> dict[str, Any]:
        def widened(leaf: Array) -> np.ndarray:
            return np.asarray(leaf, float if jnp.issubdtype(leaf.dtype, jnp.floating) else None)

        try:
            fields = _fields(find(*jax.tree.map(widened, arrays)))
        except BadValues as error:
            fields = failure | {"_status": np.int32(error.status)}
        return jax.tree.map(lambda leaf, shape: np.asarray(leaf, shape.dtype), fields, shapes)

    return jax.pure_callback(on_host, shapes, *arrays, vmap_method="sequential")
