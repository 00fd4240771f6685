"""The `jax-ell` command."""

import sys

import typer

from jax_ell.cli.cache import keep_compiled_programs
from jax_ell.cli.fit import fit
from jax_ell.cli.select import select

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
app.command()(fit)
app.command()(select)


@app.callback()
def _describe() -> None:
    """Robust estimation with Baraud's ℓ-estimators."""


def main() -> None:
    keep_compiled_programs()
    try:
        app()
    except (ValueError, OSError) as error:
        print(f"jax-ell: {error}", file=sys.stderr)
        sys.exit(1)
