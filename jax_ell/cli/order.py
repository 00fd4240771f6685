"""`jax-ell order`."""

from typing import Annotated, Any

import numpy as np
from typer import Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.facts import data_facts, facts_as_text, unit_of
from jax_ell.cli.fit_summary import Section
from jax_ell.cli.fit_text import section_as_text
from jax_ell.cli.options import BOUNDS_FORM, FAMILIES, FIXED_FORM, check_seed, parse_nested
from jax_ell.cli.outputs import check_plot, conclude
from jax_ell.cli.progress import progress
from jax_ell.cli.samples import read_rows
from jax_ell.distributions.base import show
from jax_ell.distributions.model import flat_parameters
from jax_ell.io.column import list_places


def order(
    data: shared.Data,
    family: Annotated[
        str, Option(help=f"The components' family, one of {', '.join(FAMILIES)}; or exponentialfamily.")
    ] = "normal",
    max_order: Annotated[int, Option(help="The highest order to try.")] = 6,
    rule: Annotated[
        str, Option(help="robust, which sets outliers aside, or the published split.")
    ] = "robust",
    contamination: Annotated[
        float | None, Option(help="The share of outliers to allow for: 0.05 by default.")
    ] = None,
    width: Annotated[float | None, Option(help="The side of the cubes, for --rule split.")] = None,
    fixed: Annotated[
        list[str] | None, Option(help=f"Hold a parameter of every component: {FIXED_FORM}.")
    ] = None,
    bounds: Annotated[list[str] | None, Option(help=f"Bound a parameter: {BOUNDS_FORM}.")] = None,
    seed: shared.Seed = 0,
    column: shared.Columns = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: shared.Plot = None,
) -> None:
    """Choose how many components a mixture needs, and estimate them."""
    check_seed(seed)
    check_plot(data, plot)
    nested, model = parse_nested(family, fixed or [], bounds or [])
    rows = read_rows(data, column, missing, decimal, header)
    options: dict[str, Any] = {
        "max_order": max_order,
        "rule": rule,
        "contamination": contamination,
        "width": width,
    }
    with progress("Fitting each order"):
        result = ell.select_order(rows.frame, nested, key=seed, **options, **model)

    dist = result.dist
    record = {
        "order": int(result.order),
        "fits": bool(result.fits),
        "rule": rule,
        "family": dist.components.family if isinstance(dist, ell.Mixture) else dist.family,
        "parameters": {
            name.removeprefix("components."): np.asarray(value).tolist()
            for name, value in flat_parameters(dist).items()
        },
        "criterion": float(result.criterion),
        "distances": result.distances.tolist(),
        "threshold": float(result.threshold),
        f"set_aside_{rows.unit}s": rows.frame.index[result.outliers].tolist(),
        "warnings": [str(result.status)] if result.status else [],
    } | rows.record

    def draw(ax: Any) -> None:
        result.plot(rows.frame, ax=ax)
        if not dist.event_shape:
            ax.set_xlabel(record["column"], parse_math=False)

    conclude(record, _as_text(record), as_json, plot, draw)


def _as_text(record: dict[str, Any]) -> str:
    unit, parameters = unit_of(record), record["parameters"]
    aside = record[f"set_aside_{unit}s"]
    facts = [
        *data_facts(record),
        (
            "Order",
            f"{record['order']}"
            + ("" if record["fits"] else ", the best of those tried, but it does not fit"),
        ),
        ("Set aside", f"{len(aside):,}, on {list_places(unit, aside)}" if aside else "none"),
        *(("Warning", warning) for warning in record["warnings"]),
    ]
    columns = [
        values if isinstance(values, list) else [values] * record["order"] for values in parameters.values()
    ]
    rows = [[" ".join(show(np.array(value)).split()) for value in row] for row in zip(*columns, strict=True)]
    distances = [
        [str(k), f"{distance:.4f}", "yes" if distance <= record["threshold"] else "no"]
        for k, distance in enumerate(record["distances"], 1)
    ]
    sections = (
        Section(f"Estimate: {record['family']}", [list(parameters), *rows], [], ()),
        Section(
            f"L1 distances, against a threshold of {record['threshold']:.4f}",
            [["order", "distance", "fits"], *distances],
            [],
            (),
        ),
    )
    return "\n\n".join([facts_as_text(facts), *map(section_as_text, sections)])
