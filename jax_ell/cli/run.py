"""`jax-ell run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jax_ell as ell

_MOST_ROWS = 60


def run(
    config: Annotated[Path, Argument(help="A TOML file that describes the study.")],
    output: Annotated[
        Path | None, Option(help="The folder for the results: results/NAME by default.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Discard any study in that folder.")] = False,
    replicates: Annotated[int | None, Option(help="In place of the config's.")] = None,
    seed: Annotated[int | None, Option(help="In place of the config's.")] = None,
    batch_size: Annotated[int | None, Option(help="The replicates between two checkpoints.")] = None,
) -> None:
    """Run a simulation study, or resume it, and write its table and figures."""
    output = Path("results", config.stem) if output is None else output
    given = {"replicates": replicates, "seed": seed, "batch_size": batch_size}
    changes: dict = {name: value for name, value in given.items() if value is not None}
    table = ell.run_study(config, output=output, overwrite=overwrite, **changes)

    labels = [each for each in table.columns[:5] if table[each].nunique() > 1 or each == "estimator"]
    shown = table[
        [*labels, "quantity", "mean", "mean_se", "bias", "rmse", *["failed"] * bool(table.failed.any())]
    ]
    print(
        shown.dropna(axis=1, how="all").to_string(
            index=False, max_rows=_MOST_ROWS, float_format="{:.4g}".format, na_rep=""
        )
    )
    print(f"\nThe table, the figures and the config are in {output}")
