"""Families, grids, constraints and losses, from the words of a command line."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.distributions.grid import MOST_CANDIDATES
from jax_ell.distributions.parameters import declarations
from jax_ell.losses.names import as_loss

# A family with vector parameters has no grid that a command line could spell.
FAMILIES = {
    name.lower(): family
    for name, family in sorted(vars(ell).items())
    if isinstance(family, type)
    and issubclass(family, ell.Distribution)
    and {declaration.rank for declaration in declarations(family).values()} == {0}
    and not {"base", "clean"} & set(declarations(family))
}
# `fit` also takes these, each with the option that gives its size.
SIZED_FAMILIES: dict[str, tuple[type[ell.Distribution], str]] = {
    "normalmixture": (ell.NormalMixture, "components"),
    "categorical": (ell.Categorical, "categories"),
    "histogram": (ell.Histogram, "bins"),
}
FIT_FAMILIES = FAMILIES | {name: family for name, (family, _) in SIZED_FAMILIES.items()}
FIXED_FORM = "NAME=VALUE, with commas between the entries of a vector"
BOUNDS_FORM = "NAME=LOW:HIGH, where an empty end is open"
AXIS_FORMS = "NAME=LOW:HIGH:COUNT, NAME=LOW:HIGH:COUNT:log, or NAME=VALUE[,VALUE...]"


def parse_candidates(family: str, axes: list[str]) -> tuple[ell.Distribution, dict[str, np.ndarray]]:
    """The grid of candidates, and the values on each of its axes."""
    name = _family_name(family, FAMILIES)
    values = _by_parameter("--grid", axes, _parse_axis, AXIS_FORMS)
    expected = list(declarations(FAMILIES[name]))
    if set(values) != set(expected):
        raise ValueError(
            f"{name} needs one --grid for each of {', '.join(expected)}, "
            f"got {', '.join(values) or 'none'}; write {AXIS_FORMS}"
        )
    return ell.grid(FAMILIES[name], **values), values


def parse_model(
    family: str, fixed: list[str], bounds: list[str], sizes: dict[str, int | None], auto: bool = True
) -> tuple[type[ell.Distribution] | None, dict[str, Any]]:
    """The family, which is None for "auto", and the keywords that describe the model to `ell.fit`."""
    name = _family_name(family, ["auto"] * auto + list(FIT_FAMILIES))
    for owner, (_, option) in SIZED_FAMILIES.items():
        if sizes.get(option) is not None and name != owner:
            raise ValueError(f"--{option} applies to --family {owner} only, not to {name}")
    if name == "normalmixture" and sizes["components"] is None:
        raise ValueError("normalmixture needs the number of its components, as in --components 2")
    if name == "auto" and (fixed or bounds):
        raise ValueError("--fixed and --bounds name the parameters of one family, so they need its --family")
    given = {option: size for option, size in sizes.items() if size is not None}
    return FIT_FAMILIES.get(name), _constraints(fixed, bounds) | given


def parse_nested(
    family: str, fixed: list[str], bounds: list[str]
) -> tuple[type[ell.Distribution], dict[str, Any]]:
    """The family and the keywords for `ell.select_order`."""
    families: dict[str, Any] = FAMILIES | {
        "normalmixture": ell.Normal,
        "exponentialfamily": ell.ExponentialFamily,
    }
    return families[_family_name(family, families)], _constraints(fixed, bounds)


def is_multivariate(family: str) -> bool:
    return _plain(family) == "multivariatenormal"


def parse_partition(text: str | None) -> Any:
    if text is None or text.isalpha():
        return text
    try:
        match text.split(":"):
            case ["quantile" | "tree" as kind, cells]:
                return (ell.Quantiles if kind == "quantile" else ell.Tree)(int(cells))
            case ["cubic", width]:
                return ell.Cubic(_parse_list(width).squeeze())
            case [edges] if "," in edges:
                return _parse_list(edges.rstrip(","))
        raise ValueError("that is not a partition")
    except ValueError as error:
        raise ValueError(
            f"--partition {text}: {error}; write quantile:CELLS, tree:CELLS, cubic:WIDTH, or edges as 0,1,5"
        ) from None


def parse_fixed(entries: list[str]) -> dict[str, Any]:
    return _by_parameter("--fixed", entries, lambda text: _parse_list(text).squeeze(), FIXED_FORM)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}, got {seed}")


def parse_loss(name: str, interval: str | None) -> ell.Loss:
    if interval is not None:
        if name.lower() != "wasserstein":
            raise ValueError(f"--interval applies to --loss wasserstein only, not to {name}")
        low, _, high = interval.partition(":")
        try:
            return ell.Wasserstein(float(low), float(high))
        except ValueError:
            raise ValueError(f"--interval {interval}: write LOW:HIGH, two finite numbers in order") from None
    return as_loss(name)


def _constraints(fixed: list[str], bounds: list[str]) -> dict[str, Any]:
    return {
        "fixed": parse_fixed(fixed),
        "bounds": _by_parameter("--bounds", bounds, _parse_ends, BOUNDS_FORM),
    }


def _plain(family: str) -> str:
    return re.sub("[-_]", "", family.lower())


def _family_name(family: str, known: Collection[str]) -> str:
    name = _plain(family)
    if name not in known:
        raise ValueError(f"unknown family {family!r}: use one of {', '.join(known)}")
    return name


def _by_parameter(option: str, entries: list[str], parse: Callable[[str], Any], form: str) -> dict[str, Any]:
    values = {}
    for entry in entries:
        parameter, _, text = (part.strip() for part in entry.partition("="))
        if parameter in values:
            raise ValueError(f"{option} gives {parameter} twice")
        try:
            values[parameter] = parse(text)
        except ValueError as error:
            raise ValueError(f"{option} {entry}: {error}; write {form}") from None
    return values


def _parse_list(text: str) -> np.ndarray:
    return np.array([float(value) for value in text.split(",")])


def _parse_ends(text: str) -> tuple[float | None, ...]:
    if text.count(":") != 1:
        raise ValueError("that is not a range")
    return tuple(float(end) if end.strip() else None for end in text.split(":"))


def _parse_axis(text: str) -> np.ndarray:
    match text.split(":"):
        case [values]:
            return _parse_list(values)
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
