"""`jax-ell regress`."""

from typing import Annotated, Any

from typer import Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.fit_summary import Section, rounded
from jax_ell.cli.options import parse_fixed
from jax_ell.cli.outputs import checked_outputs
from jax_ell.cli.progress import progress
from jax_ell.cli.row_report import report_rows, row_record
from jax_ell.cli.samples import read_rows
from jax_ell.distributions.base import show
from jax_ell.estimators.regress import FAMILIES


def regress(
    data: shared.Data,
    target: Annotated[str, Option(help="The response: a name, or a position counted from 0.")],
    column: Annotated[
        list[str] | None,
        Option(help="A predictor. Repeat it, or leave it out for every other numeric column."),
    ] = None,
    family: Annotated[str, Option(help=f"One of {', '.join(FAMILIES)}.")] = "normal",
    fixed: Annotated[list[str] | None, Option(help="Hold the errors' scale or df: NAME=VALUE.")] = None,
    intercept: Annotated[bool, Option(help="Whether to fit an intercept.")] = True,
    loss: Annotated[str, Option(help="tv, hellinger, rho or kl.")] = "tv",
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: shared.Plot = None,
    flagged: shared.Flagged = None,
    report: shared.Report = None,
    save: shared.Save = None,
) -> None:
    """Regress one column on others, with standard errors, and flag the outliers."""
    held = parse_fixed(fixed or [])
    outputs = checked_outputs(data, save=save, flagged=flagged, plot=plot, report=report)
    rows = read_rows(data, [target, *(column or [])], missing, decimal, header, others=not column)
    X, y = rows.frame.iloc[:, 1:], rows.frame.iloc[:, 0]
    if X.empty:
        raise ValueError(f"there is no numeric column on which to regress {y.name!r}")
    with progress("Fitting the regression"):
        result = ell.reweight(
            X, y, ell.regress(X, y, family=family, loss=loss, fixed=held, intercept=intercept)
        )

    frame = result.to_frame()
    record = {
        "family": result.family,
        "target": y.name,
        "coefficients": frame.reset_index(names="name").to_dict("records"),
        "scale": float(result.scale),
        "dispersion": float(result.dispersion),
    } | row_record(result, rows, loss.lower())

    def draw(ax: Any) -> None:
        result.plot(X, y, ax=ax).set_ylabel(y.name, parse_math=False)

    report_rows(
        result, rows, data, record, [_coefficients(record, result.errors is not None)], draw, as_json, outputs
    )


def _coefficients(record: dict[str, Any], has_scale: bool) -> Section:
    table = [["", "estimate", "std. error", "95% interval", "p-value", "raw"]]
    for row in record["coefficients"]:
        estimate, raw, *ends = rounded((row["estimate"], row["raw"], row["low"], row["high"]))
        table.append(
            [row["name"], estimate, f"{row['stderr']:.3g}", " to ".join(ends), f"{row['pvalue']:.2g}", raw]
        )
    notes = [
        "The estimates are maximum likelihood on the rows that are kept, started from the raw ℓ-estimate."
    ]
    if has_scale:
        notes.append(f"The errors' scale is {show(record['scale'])}.")
    if record["dispersion"] > 1:
        notes.append(
            f"The variance is {record['dispersion']:.3g} times the model's, and the errors allow for that."
        )
    return Section("Coefficients", table, notes)
