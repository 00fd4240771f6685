"""`jax-ell select`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jax_ell as ell
from jax_ell.cli.options import AXIS_FORMS, FAMILIES, parse_candidates, parse_loss
from jax_ell.cli.report import as_record, as_text
from jax_ell.io.reader import read_column
from jax_ell.plotting.files import figure_file


def select(
    data: Annotated[str, Argument(help="A CSV, TSV, Parquet or .npy file, or - for standard input.")],
    family: Annotated[str, Option(help=f"One of {', '.join(FAMILIES)}.")],
    grid: Annotated[list[str] | None, Option(help=f"Once for each parameter: {AXIS_FORMS}.")] = None,
    loss: Annotated[
        str, Option(help="tv, hellinger, rho, kl, wasserstein, or l2, l1.5, l3 and so on.")
    ] = "tv",
    interval: Annotated[str | None, Option(help="LOW:HIGH, the interval of the Wasserstein loss.")] = None,
    epsilon: Annotated[
        float, Option(help="Also report the candidates this close to the least criterion.")
    ] = 0.0,
    column: Annotated[str | None, Option(help="A name, or a position counted from 0.")] = None,
    missing: Annotated[
        str, Option(help="error, or omit to skip and count cells that hold no number.")
    ] = "error",
    decimal: Annotated[str | None, Option(help="The decimal mark, . or , where a file is ambiguous.")] = None,
    header: Annotated[
        bool | None, Option(help="Whether the file has a header, where that is ambiguous.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of text.")] = False,
    plot: Annotated[
        Path | None, Option(help="Draw the estimate over the data, to a .png, .pdf or .svg file.")
    ] = None,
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
