"""Families, grids and losses, from the words of a command line."""

import re

import numpy as np

import jax_ell as ell
from jax_ell.distributions.grid import MOST_CANDIDATES
from jax_ell.distributions.parameters import declarations
from jax_ell.losses.names import NAMED, as_loss

# A family with vector parameters has no grid that a command line could spell.
FAMILIES = {
    name.lower(): family
    for name, family in sorted(vars(ell).items())
    if isinstance(family, type)
    and issubclass(family, ell.Distribution)
    and {declaration.rank for declaration in declarations(family).values()} == {0}
    and family is not ell.Shifted
}
AXIS_FORMS = "NAME=LOW:HIGH:COUNT, NAME=LOW:HIGH:COUNT:log, or NAME=VALUE[,VALUE...]"


def parse_candidates(family: str, axes: list[str]) -> tuple[ell.Distribution, dict[str, np.ndarray]]:
    """The grid of candidates, and the values on each of its axes."""
    name = re.sub("[-_]", "", family.lower())
    if name not in FAMILIES:
        raise ValueError(f"unknown family {family!r}: use one of {', '.join(FAMILIES)}")
    values: dict[str, np.ndarray] = {}
    for axis in axes:
        parameter, _, text = (part.strip() for part in axis.partition("="))
        if parameter in values:
            raise ValueError(f"--grid gives {parameter} twice")
        try:
            values[parameter] = _parse_axis(text)
        except ValueError as error:
            raise ValueError(f"--grid {axis}: {error}; write {AXIS_FORMS}") from None
    expected = list(declarations(FAMILIES[name]))
    if set(values) != set(expected):
        raise ValueError(
            f"{name} needs one --grid for each of {', '.join(expected)}, "
            f"got {', '.join(values) or 'none'}; write {AXIS_FORMS}"
        )
    return ell.grid(FAMILIES[name], **values), values


def parse_loss(name: str, interval: str | None) -> ell.Loss:
    if interval is not None:
        if name.lower() != "wasserstein":
            raise ValueError(f"--interval applies to --loss wasserstein only, not to {name}")
        low, _, high = interval.partition(":")
        try:
            return ell.Wasserstein(float(low), float(high))
        except ValueError:
            raise ValueError(f"--interval {interval}: write LOW:HIGH, two finite numbers in order") from None
    if order := re.fullmatch(r"l(\d+(?:\.\d+)?)", name.lower()):
        return ell.Lp(float(order[1]))
    if name.lower() not in NAMED:
        raise ValueError(f"unknown loss {name!r}: use one of {', '.join(NAMED)}, or another Lj such as l1.5")
    return as_loss(name)


def _parse_axis(text: str) -> np.ndarray:
    match text.split(":"):
        case [values]:
            return np.array([float(value) for value in values.split(",")])
        case [low, high, count] | [low, high, count, "log"]:
            if not (count.isdecimal() and 2 <= int(count) <= MOST_CANDIDATES):
                raise ValueError(f"COUNT must be a whole number from 2 to {MOST_CANDIDATES:,}")
            ends = np.array([float(low), float(high)])
            if not np.isfinite(ends).all():
                raise ValueError("both ends must be finite")
            if not text.endswith("log"):
                return np.linspace(ends[0], ends[1], int(count))
            if ends.min() <= 0:
                raise ValueError("a log axis needs positive ends")
            return np.geomspace(ends[0], ends[1], int(count))
    raise ValueError("that is not an axis")
