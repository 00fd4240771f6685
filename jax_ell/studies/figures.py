"""A study's figures: measured curves, with the theoretical ones that its config states."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jax_ell.plotting.curves import Curve, draw_curves
from jax_ell.studies.config import as_list, as_number, as_table, naming, one_of
from jax_ell.studies.summary import STATISTICS

if TYPE_CHECKING:
    import pandas as pd

_LABELS = ("estimator", "truth", "contamination", "quantity", "fraction", "n")
_MOST_DEFAULTS = 8


class Theory(NamedTuple):
    """constant · x^power · exp(−rate·x)."""

    label: str
    constant: float = 1.0
    power: float = 0.0
    rate: float = 0.0


class Figure(NamedTuple):
    """`only` holds the labels of the rows to show, by column."""

    x: str
    y: str
    only: dict[str, list[str]]
    log: str = ""
    theory: tuple[Theory, ...] = ()
    title: str = ""

    def draw(self, table: "pd.DataFrame", ax: Any) -> Any:
        for column, labels in self.only.items():
            table = table[table[column].isin(labels)]
        varying = [each for each in _LABELS if each != self.x and table[each].nunique() > 1] or ["estimator"]
        curves = []
        for labels, rows in table.sort_values(self.x, kind="stable").groupby(varying, sort=False):
            words = (
                f"{name} {label:g}" if name in _LABELS[-2:] else label
                for name, label in zip(varying, labels, strict=True)
            )
            curves.append(
                Curve(
                    ", ".join(words),
                    *(rows[each].to_numpy(float) for each in (self.x, self.y, f"{self.y}_se")),
                )
            )
        ends = table[self.x][(table[self.x] > 0) | ("x" not in self.log)].agg(["min", "max"])
        x = (np.geomspace if "x" in self.log else np.linspace)(ends["min"], ends["max"], 200)
        theory = [
            Curve(each.label, x, each.constant * x**each.power * np.exp(-each.rate * x))
            for each in self.theory
        ]
        label = self.y.replace("_", " ") + (
            f" of {table.quantity.iloc[0]}" if table.quantity.nunique() == 1 else ""
        )
        ax = draw_curves(curves, theory, self.x, label, self.log, ax)
        ax.figure.suptitle(self.title, parse_math=False)
        return ax


def as_figures(config: dict[str, Any], labels: dict[str, list[str]], varies: bool) -> list[Figure]:
    """`labels` are those that each column can hold, if known, and `varies` says whether the fraction does."""
    x, title, figures = "fraction" if varies else "n", config.get("title", ""), []
    if not isinstance(title, str):
        raise ValueError(f"title must be text, got {title!r}")
    if "figure" not in config:
        return [
            Figure(x, "mean", {"quantity": [each]}, "x" * (x == "n"), (), title)
            for each in labels["quantity"][:_MOST_DEFAULTS]
        ]
    for k, spec in enumerate(as_list(config["figure"], "figure"), 1):
        with naming(f"figure {k}"):
            spec = as_table(spec, ("x", "y", "log", "theory", "title", *labels), ("quantity",))
            only = {
                key: [one_of(each, known or [each], key) for each in as_list(spec[key], key)]
                for key, known in labels.items()
                if key in spec
            }
            axes = (
                one_of(spec.get("x", x), ("n", "fraction"), "x"),
                one_of(spec.get("y", "mean"), STATISTICS, "y"),
            )
            theory = tuple(map(_as_theory, as_list(spec["theory"], "theory") if "theory" in spec else ()))
            figures.append(
                Figure(
                    *axes,
                    only,
                    one_of(spec.get("log", ""), ("", "x", "y", "xy"), "log"),
                    theory,
                    str(spec.get("title", title)),
                )
            )
    return figures


def _as_theory(spec: Any) -> Theory:
    spec = as_table(spec, Theory._fields, ("label",))
    return Theory(str(spec.pop("label")), **{key: as_number(value, key) for key, value in spec.items()})
