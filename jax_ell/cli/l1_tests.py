"""`jax-ell test` and `jax-ell gof`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.facts import Fact, data_facts
from jax_ell.cli.l1_report import as_record, as_text
from jax_ell.cli.options import (
    BOUNDS_FORM,
    FIT_FAMILIES,
    FIXED_FORM,
    check_seed,
    parse_model,
    parse_partition,
)
from jax_ell.cli.outputs import check_plot, conclude
from jax_ell.cli.progress import progress
from jax_ell.cli.samples import labelled_facts, read_rows
from jax_ell.distributions.parameters import declarations

Method = Annotated[str, Option(help="resampling, or the published asymptotic or strong threshold.")]
Partition = Annotated[
    str | None,
    Option(
        help="tree, quantile or cubic; quantile:CELLS, tree:CELLS or cubic:WIDTH; or edges such as 0,1,5."
    ),
]
Alpha = Annotated[float, Option(help="The level of the test.")]
Resamples = Annotated[int | None, Option(help="How many resamples to draw.")]
Plot = Annotated[Path | None, Option(help="Draw where the two differ, to a .png, .pdf or .svg file.")]


def test(
    first: shared.Data,
    second: Annotated[str, Argument(help="The other sample, in a file of any of those kinds.")],
    method: Method = "resampling",
    partition: Partition = None,
    alpha: Alpha = 0.05,
    resamples: Resamples = None,
    seed: shared.Seed = 0,
    column: shared.Columns = None,
    second_column: Annotated[
        list[str] | None, Option(help="The second file's columns, if they differ.")
    ] = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: Plot = None,
) -> None:
    """Test whether two samples come from one distribution, and show where they differ."""
    if first == second == "-":
        raise ValueError("only one of the two samples can come from standard input")
    check_seed(seed)
    for path in first, second:
        check_plot(path, plot)
    options = {
        "method": method,
        "partition": parse_partition(partition),
        "alpha": alpha,
        "resamples": resamples,
    }
    x = read_rows(first, column, missing, decimal, header)
    y = read_rows(second, second_column or column, missing, decimal, header)
    result = ell.two_sample_test(x.frame, y.frame.to_numpy(), key=seed, **options)

    files = ["standard input" if path == "-" else path for path in (first, second)]
    record = as_record(result, seed) | {
        "x": {"file": files[0]} | x.record,
        "y": {"file": files[1]} | y.record,
    }
    facts = labelled_facts("x", record["x"]) + labelled_facts("y", record["y"])
    text = as_text(record, facts, "the samples come from one distribution")
    names = Path(files[0]).name, Path(files[1]).name
    labels = names if names[0] != names[1] else ("the first sample", "the second sample")
    conclude(record, text, as_json, plot, lambda ax: result.plot(ax=ax, labels=labels))


def gof(
    data: shared.Data,
    family: Annotated[str, Option(help=f"One of {', '.join(FIT_FAMILIES)}.")] = "normal",
    fixed: Annotated[
        list[str] | None,
        Option(help=f"Hold a parameter: {FIXED_FORM}. Hold them all to test one distribution."),
    ] = None,
    bounds: Annotated[list[str] | None, Option(help=f"Bound a parameter: {BOUNDS_FORM}.")] = None,
    components: shared.Components = None,
    bins: shared.Bins = None,
    method: Method = "resampling",
    partition: Partition = None,
    alpha: Alpha = 0.05,
    resamples: Resamples = None,
    seed: shared.Seed = 0,
    column: shared.Columns = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: Plot = None,
) -> None:
    """Test whether a sample comes from a family, or from one distribution, and show where it does not."""
    check_seed(seed)
    check_plot(data, plot)
    null, model = parse_model(
        family, fixed or [], bounds or [], {"components": components, "bins": bins}, auto=False
    )
    options = {
        "method": method,
        "partition": parse_partition(partition),
        "alpha": alpha,
        "resamples": resamples,
    }
    rows = read_rows(data, column, missing, decimal, header)
    null, model = _null_hypothesis(null, model, rows.frame.shape[1])
    with progress("Testing"):
        result = ell.goodness_of_fit(rows.frame, null, key=seed, **options, **model)

    fitted = isinstance(null, type)
    assert result.dist is not None
    parameters = {name: np.asarray(value).tolist() for name, value in result.dist.parameters.items()}
    record = {"family": result.dist.family, "parameters": parameters, "fitted": fitted}
    record |= as_record(result, seed) | rows.record
    facts: list[Fact] = [*data_facts(record), ("Fitted" if fitted else "Against", str(result.dist))]
    text = as_text(
        record, facts, f"the data follow {'some ' + result.dist.family if fitted else 'this distribution'}"
    )
    conclude(record, text, as_json, plot, lambda ax: result.plot(ax=ax))


def _null_hypothesis(family: Any, model: dict[str, Any], dimension: int) -> tuple[Any, dict[str, Any]]:
    if set(model["fixed"]) == set(declarations(family)) and not model["bounds"]:
        return family(**model["fixed"]), {}
    model = {name: value for name, value in model.items() if value != {}}
    return (ell.MultivariateNormal if family is ell.Normal and dimension > 1 else family), model
