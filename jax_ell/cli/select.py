"""`jax-ell select`."""

import json
from typing import Annotated

from typer import Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.options import AXIS_FORMS, FAMILIES, parse_candidates, parse_loss
from jax_ell.cli.select_report import as_record, as_text
from jax_ell.io.reader import read_column
from jax_ell.plotting.files import figure_file


def select(
    data: shared.Data,
    family: Annotated[str, Option(help=f"One of {', '.join(FAMILIES)}.")],
    grid: Annotated[list[str] | None, Option(help=f"Once for each parameter: {AXIS_FORMS}.")] = None,
    loss: shared.Loss = "tv",
    interval: shared.Interval = None,
    epsilon: Annotated[
        float, Option(help="Also report the candidates this close to the least criterion.")
    ] = 0.0,
    column: shared.Column = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: shared.Plot = None,
) -> None:
    """Choose the candidate on a grid that stands up best to all the others."""
    candidates, axes = parse_candidates(family, grid or [])
    chosen_loss = parse_loss(loss, interval)
    observed = read_column(data, column=column, missing=missing, decimal=decimal, header=header)
    result = ell.select(observed.values, candidates, loss=chosen_loss, epsilon=epsilon)

    record = as_record(result, observed, candidates, axes, loss.lower())
    print(json.dumps(record, indent=2, allow_nan=False) if as_json else as_text(record, result))
    if plot is not None:
        with figure_file(plot) as ax:
            result.plot(observed.values, ax=ax).set_xlabel(observed.name, parse_math=False)
