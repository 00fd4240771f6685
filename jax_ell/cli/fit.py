"""`jax-ell fit`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.auto import compare_families
from jax_ell.cli.fit_html import as_html
from jax_ell.cli.fit_record import as_record
from jax_ell.cli.fit_text import as_text
from jax_ell.cli.intervals import interval_record
from jax_ell.cli.options import BOUNDS_FORM, FIT_FAMILIES, FIXED_FORM, check_seed, parse_loss, parse_model
from jax_ell.cli.outputs import check_outputs, check_plot, check_suffix, deliver, plot_writer
from jax_ell.cli.progress import progress
from jax_ell.io.flagged import SUFFIXES, write_flagged
from jax_ell.io.reader import read_column
from jax_ell.plotting.densities import mark_flagged
from jax_ell.plotting.files import inline_svg


def fit(
    data: shared.Data,
    family: Annotated[
        str, Option(help=f"One of {', '.join(FIT_FAMILIES)}, or auto to compare the plausible ones.")
    ] = "normal",
    components: shared.Components = None,
    categories: Annotated[int | None, Option(help="How many categories a categorical has.")] = None,
    bins: shared.Bins = None,
    fixed: Annotated[list[str] | None, Option(help=f"Hold a parameter: {FIXED_FORM}.")] = None,
    bounds: Annotated[list[str] | None, Option(help=f"Bound a parameter: {BOUNDS_FORM}.")] = None,
    loss: shared.Loss = "tv",
    interval: shared.Interval = None,
    replicates: Annotated[int, Option(help="Bootstrap replicates, or 0 for no confidence intervals.")] = 200,
    level: Annotated[float, Option(help="The coverage of the confidence intervals.")] = 0.95,
    seed: shared.Seed = 0,
    bootstrap_rows: Annotated[
        int, Option(help="Bootstrap this many rows of a larger file, and rescale the confidence intervals.")
    ] = 10_000,
    column: shared.Column = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: shared.Plot = None,
    flagged: Annotated[
        Path | None, Option(help="Write every row with its outlier flag and weight, to a .csv or .tsv file.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page.")] = None,
    save: Annotated[Path | None, Option(help="Write the result as JSON that ell.load reads.")] = None,
) -> None:
    """Estimate a family's parameters, with confidence intervals, and flag the outliers."""
    sizes = {"components": components, "categories": categories, "bins": bins}
    named_family, model = parse_model(family, fixed or [], bounds or [], sizes)
    chosen_loss = parse_loss(loss, interval)
    _check_bootstrap(replicates, level, seed, bootstrap_rows)
    paths = {"--save": save, "--flagged": flagged, "--plot": plot, "--report": report}
    outputs = {option: path for option, path in paths.items() if path is not None}
    check_outputs(data, outputs)
    if flagged is not None:
        check_suffix("--flagged", flagged, SUFFIXES)
    check_plot(data, plot)

    observed = read_column(data, column=column, missing=missing, decimal=decimal, header=header)
    x = observed.values

    def estimate(family: type[ell.Distribution]) -> ell.Reweighted:
        return ell.reweight(x, ell.fit(x, family, loss=chosen_loss, **model))

    comparison = intervals = None
    if named_family is None:
        result, comparison = compare_families(x, estimate)
    else:
        with progress(f"Fitting {named_family.__name__}"):
            result = estimate(named_family)
    if replicates:
        with progress(f"Bootstrapping {replicates:,} replicates"):
            intervals = interval_record(
                result, x, replicates=replicates, level=level, seed=seed, most_rows=bootstrap_rows
            )
    record = as_record(result, observed, loss.lower(), intervals, comparison)

    def draw(ax: Any) -> None:
        result.plot(x, ax=ax).set_xlabel(observed.name, parse_math=False)
        mark_flagged(ax, x[result.outliers])

    def write_report(path: Path) -> None:
        source = "standard input" if data == "-" else Path(data).name
        path.write_text(as_html(record, source, inline_svg(draw)), encoding="utf-8", errors="replace")

    writers = {
        "--save": result.save,
        "--flagged": lambda path: write_flagged(path, observed, result.outliers, result.weights),
        "--plot": plot_writer(draw),
        "--report": write_report,
    }
    deliver(json.dumps(record, indent=2, allow_nan=False) if as_json else as_text(record), outputs, writers)


def _check_bootstrap(replicates: int, level: float, seed: int, rows: int) -> None:
    if replicates < 0 or replicates == 1:
        raise ValueError(f"--replicates must be at least 2, or 0 for no intervals, got {replicates}")
    if not 0 < level < 1:
        raise ValueError(f"--level must lie strictly between 0 and 1, such as 0.95, got {level:g}")
    check_seed(seed)
    if rows < 100:
        raise ValueError(f"--bootstrap-rows must be at least 100, got {rows}")
