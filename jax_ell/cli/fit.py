"""`jax-ell fit`."""

import json
from typing import Annotated, Any

from typer import Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.auto import compare_families
from jax_ell.cli.fit_columns import fit_columns
from jax_ell.cli.fit_html import MOST_ROWS, report_writer
from jax_ell.cli.fit_record import as_record
from jax_ell.cli.fit_summary import facts, sections
from jax_ell.cli.fit_text import as_text
from jax_ell.cli.intervals import interval_record
from jax_ell.cli.options import (
    BOUNDS_FORM,
    FIT_FAMILIES,
    FIXED_FORM,
    check_seed,
    is_multivariate,
    parse_loss,
    parse_model,
)
from jax_ell.cli.outputs import checked_outputs, deliver, plot_writer
from jax_ell.cli.progress import progress
from jax_ell.cli.samples import read_rows
from jax_ell.io.flagged import write_flagged
from jax_ell.io.reader import read_column
from jax_ell.plotting.densities import mark_flagged


def fit(
    data: shared.Data,
    family: Annotated[
        str,
        Option(
            help=f"One of {', '.join(FIT_FAMILIES)}; auto, to compare the plausible ones; or "
            "multivariatenormal, which takes every numeric column unless some are named."
        ),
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
    column: shared.Columns = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: shared.Plot = None,
    flagged: shared.Flagged = None,
    report: shared.Report = None,
    save: shared.Save = None,
) -> None:
    """Estimate a family's parameters, with confidence intervals, and flag the outliers."""
    sizes = {"components": components, "categories": categories, "bins": bins}
    several = len(column or ()) > 1 or is_multivariate(family)
    named_family, model = parse_model(
        "normal" if is_multivariate(family) else family, fixed or [], bounds or [], sizes
    )
    if several and named_family is not ell.Normal:
        raise ValueError(f"several columns need --family normal, not {family}")
    chosen_loss = parse_loss(loss, interval)
    _check_bootstrap(replicates, level, seed, bootstrap_rows)
    outputs = checked_outputs(data, save=save, flagged=flagged, plot=plot, report=report)
    if several:
        rows = read_rows(data, column, missing, decimal, header, others=not column)
        return fit_columns(rows, data, model, chosen_loss, loss.lower(), level, as_json, outputs)

    observed = read_column(
        data, column=column[0] if column else None, missing=missing, decimal=decimal, header=header
    )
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

    writers = {
        "--save": result.save,
        "--flagged": lambda path: write_flagged(
            path, observed.table, observed.places, result.outliers, result.weights
        ),
        "--plot": plot_writer(draw),
        "--report": report_writer(
            f"{record['family']} fit to {record['column']}",
            data,
            facts(record),
            sections(record, MOST_ROWS),
            draw,
        ),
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
