"""`jax-ell density`."""

import json
from typing import Annotated, Any

import numpy as np
from typer import Option

import jax_ell as ell
from jax_ell.cli import shared
from jax_ell.cli.facts import data_facts, facts_as_text
from jax_ell.cli.fit_summary import Section
from jax_ell.cli.fit_text import section_as_text
from jax_ell.cli.outputs import checked_outputs, deliver, plot_writer
from jax_ell.cli.progress import progress
from jax_ell.cli.samples import read_rows
from jax_ell.distributions.base import show

_METHODS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "auto": (ell.holdout, ()),
    "histogram": (ell.histogram, ("bins", "pieces")),
    "wavelet": (ell.wavelet_density, ("level", "basis")),
    "kernel": (ell.kernel_density, ("bandwidth",)),
    "monotone": (ell.monotone_density, ("start", "pieces")),
}
_LEVELS = 0.05, 0.25, 0.5, 0.75, 0.95


def density(
    data: shared.Data,
    method: Annotated[
        str | None,
        Option(help=f"One of {', '.join(_METHODS)}. By default, the first that takes the options given."),
    ] = None,
    bins: shared.Bins = None,
    pieces: Annotated[int | None, Option(help="At most this many pieces, on free breakpoints.")] = None,
    level: Annotated[float | None, Option(help="A wavelet's level J, for cells of width 2^-J.")] = None,
    basis: Annotated[str | None, Option(help="haar, a wavelet such as db2 or sym4, or cosine.")] = None,
    bandwidth: Annotated[float | None, Option(help="The kernel's standard deviation.")] = None,
    start: Annotated[float | None, Option(help="Where a non-increasing density starts.")] = None,
    column: shared.Columns = None,
    missing: shared.Missing = "error",
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    as_json: shared.Json = False,
    plot: shared.Plot = None,
    save: shared.Save = None,
) -> None:
    """Estimate a density without assuming a family."""
    options = {
        "bins": bins,
        "pieces": pieces,
        "level": level,
        "basis": basis,
        "bandwidth": bandwidth,
        "start": start,
    }
    options = {name: value for name, value in options.items() if value is not None}
    if method is not None and (method := method.lower()) not in _METHODS:
        raise ValueError(f"unknown method {method!r}: use one of {', '.join(_METHODS)}")
    fitting = [
        name for name, (_, known) in _METHODS.items() if method in (None, name) and set(options) <= set(known)
    ]
    if not fitting:
        owner = "one method" if method is None else f"--method {method}"
        raise ValueError(f"{' with '.join(f'--{name}' for name in options)} does not apply to {owner}")
    outputs = checked_outputs(data, save=save, plot=plot)
    rows = read_rows(data, column, missing, decimal, header)
    with progress("Estimating the density"):
        result = _METHODS[fitting[0]][0](rows.frame, **options)

    record = _as_record(result) | rows.record
    text = json.dumps(record, indent=2, allow_nan=False) if as_json else _as_text(record)
    deliver(
        text,
        outputs,
        {"--save": result.save, "--plot": plot_writer(lambda ax: result.plot(rows.frame, ax=ax))},
    )


def _as_record(result: Any) -> dict[str, Any]:
    estimate, dist = getattr(result, "estimate", result), result.dist
    record = {"method": result.method, "outside": float(result.outside), "candidates": None}
    record |= {name: np.asarray(value).tolist() for name, value in estimate.settings().items()}
    record |= {"mean": dist.mean().tolist(), "std": dist.std().tolist()}
    if estimate is not result:
        record["candidates"] = result.to_frame().to_dict("records")
    if isinstance(dist, ell.Histogram):
        record |= {"edges": dist.edges.tolist(), "heights": dist.heights.tolist()}
    if not dist.event_shape:
        low, high = dist.quantile([0.001, 0.999])
        points = np.union1d(np.linspace(low, high, 256), dist.quantile(np.linspace(0.001, 0.999, 256)))
        record["quantiles"] = dict(zip(map(str, _LEVELS), dist.quantile(_LEVELS).tolist(), strict=True))
        record["curve"] = {"x": points.tolist(), "density": np.exp(dist.log_prob(points)).tolist()}
    return record


def _as_text(record: dict[str, Any]) -> str:
    facts = [*data_facts(record), ("Estimate", record["method"])]
    facts += [
        (name.title(), show(np.array(record[name]))) for name in ("start", "mean", "std") if name in record
    ]
    if "quantiles" in record:
        parts = (f"{float(level):.0%}: {show(value)}" for level, value in record["quantiles"].items())
        facts.append(("Quantiles", ", ".join(parts)))
    if record["outside"]:
        left_out = round(record["outside"] * record["n"])
        facts.append(("Left out", f"{left_out:,} ({record['outside']:.1%}), beyond the estimate's range"))
    if not record["candidates"]:
        return facts_as_text(facts)
    table = [[row["candidate"], f"{row['criterion']:.3g}"] for row in record["candidates"][:5]]
    title = f"The best of {len(record['candidates'])} candidates, on held-out data"
    note = "A criterion is the most by which any other candidate wins its test."
    ranking = Section(title, [["candidate", "criterion"], *table], [note])
    return f"{facts_as_text(facts)}\n\n{section_as_text(ranking)}"
