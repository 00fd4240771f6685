"""The record of a fit in words and tables, ready for a terminal or a web page."""

import math
from typing import Any, NamedTuple

import numpy as np

from jax_ell.cli.facts import Fact, data_facts, unit_of
from jax_ell.distributions.base import show


class Section(NamedTuple):
    """A table, whose first row is its header, and sentences on it. `words` are its columns of text."""

    title: str
    table: list[list[str]]
    notes: list[str]
    words: tuple[int, ...] = (0,)


def facts(record: dict[str, Any]) -> list[Fact]:
    chosen = ", chosen by the comparison below" if record["comparison"] else ""
    return [
        ("Family", record["family"] + chosen),
        *data_facts(record),
        ("Loss", record["loss"]),
        ("Flagged", f"{len(record['flagged']):,}; {record['contamination']:.1%} of the weight is discounted"),
        *(("Warning", warning) for warning in record["warnings"]),
    ]


def sections(record: dict[str, Any], most_rows: int) -> list[Section]:
    """`most_rows` cuts the list of flagged rows."""
    return [
        _estimates(record),
        *([_comparison(record)] if record["comparison"] else []),
        *([_flagged(record, most_rows)] if record["flagged"] else []),
    ]


def _estimates(record: dict[str, Any]) -> Section:
    interval = record["interval"]
    table = [
        ["parameter", "reweighted", *([f"{100 * interval['level']:g}% interval"] if interval else []), "raw"]
    ]
    for name, value in record["parameters"].items():
        sources = [record["parameters"], record["raw"]["parameters"]]
        sources += [interval["low"], interval["high"]] if interval else []
        for k, numbers in enumerate(zip(*(np.ravel(source[name]) for source in sources), strict=True)):
            label, fixed = f"{name}[{k}]" if np.ndim(value) else name, name in record["fixed"]
            estimate, raw, *ends = rounded(numbers)
            ranges = ["" if fixed else " to ".join(ends)] if interval else []
            table.append([label + " (fixed)" * fixed, estimate, *ranges, raw])
    notes = [
        "Use the reweighted estimate: it has the accuracy of maximum likelihood on the points it retains.",
        "The raw ℓ-estimate is its starting point. It has a guarantee against any contamination, "
        "but an error about the size of the contaminated fraction.",
    ]
    return Section("Estimates", table, notes + ([_interval_note(interval, record["n"])] if interval else []))


def rounded(numbers: tuple[float, ...]) -> list[str]:
    """An estimate, the raw one and any interval, to the decimal place that the interval's width supports."""
    width = numbers[3] - numbers[2] if len(numbers) == 4 else 0
    if not (1e-9 < width < 1e9 and max(map(abs, numbers)) < 1e12):
        return [show(number) for number in numbers]
    return [f"{number:.{max(2 - math.floor(math.log10(width)), 0)}f}" for number in numbers]


def _interval_note(interval: dict[str, Any], n: int) -> str:
    note = (
        f"The intervals are for the reweighted estimate, from {interval['replicates']:,} bootstrap replicates"
    )
    note += f", of which {interval['failed']:,} failed." if interval["failed"] else "."
    if interval["subsampled"]:
        note += " They allow for an estimate that rests on a few extreme values."
    if interval["rows"] < n:
        note += (
            f" To save time they were found on {interval['rows']:,} random rows, then centred on the "
            f"estimate from all {n:,} and narrowed by √({interval['rows']:,}/{n:,})"
            f"{', which leaves them too wide for such an estimate' * interval['subsampled']}. "
            f"--bootstrap-rows {n} uses every row."
        )
    return note


def _comparison(record: dict[str, Any]) -> Section:
    comparison = record["comparison"]
    table = [["family", "score", "flagged", "reweighted estimate"]] + [
        [
            row["family"] + " (chosen)" * (row["family"] == record["family"]),
            f"{row['score']:,.1f}",
            f"{row['flagged']:,}",
            ", ".join(f"{name}={show(value)}" for name, value in row["parameters"].items())
            + f" ({row['status']})" * (row["status"] != "OK"),
        ]
        for row in comparison["families"]
    ]
    notes = [
        f"The data look like {comparison['kind']}. The score is BIC plus a charge for what a family "
        f"discounts, less the best score, so lower is better. Within {comparison['tie']:g} the data cannot "
        "tell, and the simpler or more conventional family is chosen.",
        *(f"{family} could not be fitted: {reason}." for family, reason in comparison["failed"].items()),
    ]
    return Section("Families compared", table, notes, (0, 3))


def _flagged(record: dict[str, Any], most_rows: int) -> Section:
    unit, flagged = unit_of(record), record["flagged"]
    table = [[unit, "value", "weight"]] + [
        [str(row[unit]), f"{row['value']:.15g}", f"{row['weight']:.3f}"] for row in flagged[:most_rows]
    ]
    rest = len(flagged) - most_rows
    notes = [f"And {rest:,} more: --json and --flagged give them all."] if rest > 0 else []
    return Section("Flagged rows", table, notes, ())
