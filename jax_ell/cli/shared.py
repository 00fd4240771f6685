"""The arguments and options that the commands have in common."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[str, Argument(help="A CSV, TSV, Parquet or .npy file, or - for standard input.")]
Loss = Annotated[str, Option(help="tv, hellinger, rho, kl, wasserstein, or l2, l1.5, l3 and so on.")]
Interval = Annotated[str | None, Option(help="LOW:HIGH, the interval of the Wasserstein loss.")]
Column = Annotated[str | None, Option(help="A name, or a position counted from 0.")]
Missing = Annotated[str, Option(help="error, or omit to skip and count cells that hold no number.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , where a file is ambiguous.")]
Header = Annotated[bool | None, Option(help="Whether the file has a header, where that is ambiguous.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Plot = Annotated[Path | None, Option(help="Draw the estimate over the data, to a .png, .pdf or .svg file.")]
Columns = Annotated[
    list[str] | None, Option(help="A name, or a position counted from 0. Repeat it for several dimensions.")
]
Components = Annotated[int | None, Option(help="How many components a normalmixture has.")]
Bins = Annotated[int | None, Option(help="How many bins a histogram has.")]
Seed = Annotated[int, Option(help="The seed of the resampling.")]
Flagged = Annotated[
    Path | None, Option(help="Write every row with its outlier flag and weight, to a .csv or .tsv file.")
]
Save = Annotated[Path | None, Option(help="Write the result as JSON that ell.load reads.")]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML page.")]
