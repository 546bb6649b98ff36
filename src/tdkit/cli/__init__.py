"""The `tdkit` command: parsing and printing only. Each command imports what it needs when it runs."""

import os
import sys
from typing import Annotated

import typer

from tdkit import __version__
from tdkit.cli import experimenting, learning, logs, output, predicting, solving
from tdkit.core.errors import DivergenceError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"tdkit {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Temporal-difference learning: learn from an environment, or predict outcomes from a table."""


app.command()(learning.learn)
app.command()(learning.evaluate)
app.command()(learning.export)
app.command()(solving.solve)
app.command()(logs.record)
app.command()(logs.fit_q)
app.command()(logs.estimate)
app.command()(predicting.fit)
app.command()(predicting.predict)
app.command()(experimenting.sweep)
app.command()(experimenting.reproduce)
app.command("list")(solving.catalogue)


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake is a short message and exit status 2. Set TDKIT_TRACEBACK=1 to see where it arose."""
    output.allow_any_text()
    try:
        app(arguments, prog_name="tdkit")
    except (ValueError, TypeError, OSError, ImportError, MemoryError, DivergenceError) as error:
        if os.environ.get("TDKIT_TRACEBACK"):
            raise
        print(f"Error: {str(error) or type(error).__name__}", file=sys.stderr)
        sys.exit(2)
