"""Choosing among estimates by testing them on observations that they were not built from."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jax_ell.distributions.union import as_batches
from jax_ell.estimators.densities.observations import Observations
from jax_ell.estimators.matrices import matrix
from jax_ell.estimators.task import Data, as_task
from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import as_key

Estimator = Callable[[Observations], Any]
Part = tuple[Observations, Observations]

_MOST_TESTED_ROWS = 2**13


class Contest(NamedTuple):
    """`statistics` is T, summed over the folds. Each candidate has an `owner` among the estimators."""

    statistics: np.ndarray
    owners: np.ndarray
    first_fold: list[Any]

    @property
    def criteria(self) -> np.ndarray:
        return self.statistics.max(1)

    @property
    def winner(self) -> int:
        return int(self.criteria.argmin())


def chosen(data: Observations, menu: list[Estimator], loss: str | Loss = "tv") -> Any:
    """The estimate on all the data of whichever estimator does best. The simplest should come first."""
    parts = list(splits(data, default_folds(data), None, 0)) if len(menu) > 1 and data.size >= 6 else []
    return menu[contest(menu, loss, parts).winner if parts else 0](data)


def contest(menu: list[Estimator], loss: str | Loss, parts: list[Part]) -> Contest:
    results: list[Contest] = []
    for building, testing in parts:
        estimates = [estimator(building) for estimator in menu]
        batches = [as_batches(getattr(estimate, "dist", estimate)) for estimate in estimates]
        owners = np.repeat(np.arange(len(menu)), [sum(map(len, each)) for each in batches])
        if results and not np.array_equal(owners, results[0].owners):
            raise ValueError("an estimator must give the same number of candidates on every part of the data")
        cells = 2**12 if building.size <= 2**13 else 2**14 if building.size <= 2**21 else 2**16
        task = as_task(batches, loss, Data(testing.values, testing.weights, "raise"), cells)
        # Under KL an infinite win in one fold can meet an infinite loss in another.
        results.append(Contest(matrix(task).clip(-1e300, 1e300), owners, [] if results else estimates))
    # T adds over observations, so the sum tests the estimators as the folds' product.
    return results[0]._replace(statistics=np.sum([each.statistics for each in results], 0))


def default_folds(data: Observations) -> int:
    return 5 if data.size <= 2**14 and data.dimension == 1 else 3 if data.size <= 2**14 else 1


def splits(data: Observations, folds: int, fraction: float | None, key: Any) -> Iterator[Part]:
    """Parts to build on and to test on. The latter are disjoint, and each holds `fraction` of the data."""
    random = np.random.default_rng(np.asarray(jax.random.key_data(as_key(key))))
    rows, roundings = data.distinct, data.roundings
    if fraction is None:
        fraction = 1 / max(folds, 4)
        fraction = fraction if data.dimension == 1 else min(fraction, _MOST_TESTED_ROWS / len(rows.values))
    masses, steps = rows.masses, np.array([rounding.step for rounding in roundings])
    # A repeated row stays whole, or its copy would reward a spike. A rounded value is many observations.
    shared = (masses == masses.round()) & (steps.all() | (masses > 10 * np.median(masses)))
    shares = np.append(np.full(folds, fraction), max(1 - folds * fraction, 0))
    places = np.cumsum(shares)[:-1].searchsorted((random.permutation(len(masses)) + 0.5) / len(masses))
    counts = random.multinomial(masses[shared].astype(np.int64), shares / shares.sum())
    for fold in range(folds):
        tested = masses * (places == fold)
        tested[shared] = counts[:, fold]
        if not 0 < tested.sum() < masses.sum():
            continue
        building, testing = (
            Observations(rows.values[part > 0], None if rows.weights is None else part[part > 0], data.names)
            for part in (masses - tested, tested)
        )
        yield building, testing
