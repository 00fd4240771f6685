"""From each replicate's numbers to a tidy table."""

from typing import Any

import numpy as np

STATISTICS = ("mean", "sd", "bias", "mae", "rmse", "median_error")


def summarise(values: np.ndarray, target: float) -> dict[str, Any]:
    """Each statistic with its Monte Carlo standard error. Replicates of NaN are counted and left out."""
    sound = np.asarray(values, float)[~np.isnan(values)]
    record = {"target": target, "replicates": len(sound), "failed": len(values) - len(sound)}
    sound = sound if len(sound) else np.array([np.nan])
    count, errors = len(sound), np.abs(sound - target)

    def mean(terms: np.ndarray) -> tuple[float, float]:
        return terms.mean(), terms.std(ddof=1) / np.sqrt(count) if count > 1 else np.nan

    def root(value: float, error: float) -> tuple[float, float]:
        return np.sqrt(value), error / (2 * np.sqrt(value)) if value else error

    with np.errstate(invalid="ignore", over="ignore"):
        # The ranks within two binomial deviations of the middle span four standard errors.
        low, middle, high = np.quantile(errors, np.clip(0.5 + np.array([-1, 0, 1]) / np.sqrt(count), 0, 1))
        found = (
            mean(sound),
            root(*mean((sound - sound.mean()) ** 2 * (count / (count - 1) if count > 1 else np.nan))),
            mean(sound - target),
            mean(errors),
            root(*mean(errors**2)),
            (middle, (high - low) / 4 if count > 1 else np.nan),
        )
    for name, (value, error) in zip(STATISTICS, found, strict=True):
        record |= {name: value, f"{name}_se": error}
    return record
