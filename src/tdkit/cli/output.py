"""Printing results, for people or as JSON, and the flags that every command shares."""

import codecs
import io
import json
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from tdkit.core.checks import rounded
from tdkit.core.files import replaceable

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON value.")]
Plot = Annotated[Path | None, typer.Option(help="Draw the result in this file (.png, .svg or .pdf).")]

_SPELLINGS = {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "λ": "lambda"}
_SPELLINGS |= {"π": "pi", "ρ": "rho", "σ": "sigma", "Σ": "sum", "Π": "product", "∇": "grad", "‖": "|"}
_SPELLINGS |= {
    "±": "+-",
    "×": "x",
    "·": "*",
    "²": "^2",
    "ᵢ": "_i",
    "’": "'",
    "…": "...",
    "≥": ">=",
    "≤": "<=",
}


def allow_any_text() -> None:
    """Spell out what the output's encoding lacks. On Windows, a file or a pipe has no Greek letters."""
    codecs.register_error("tdkit-spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="tdkit-spell")


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _SPELLINGS.get(character, ascii(character)[1:-1]), error.start + 1


def check_outputs(*paths: Path | None, plot: Path | None = None) -> None:
    """Refuse, before any long work, files that could not be written after it."""
    for path in filter(None, (*paths, plot)):
        replaceable(path)
    if plot:
        from tdkit.reports.figures import picture_format

        picture_format(plot)


def print_json(result: Any) -> None:
    """Print one JSON value. JSON has no NaN or infinity, so they become null."""
    print(json.dumps(_plain(result), allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def text(value: Any) -> str:
    """A value for people to read, with numbers rounded."""
    if isinstance(value, float | np.floating):
        return rounded(float(value))
    return "" if value is None else str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print rows under headings, with numbers set to the right."""
    from rich import box, console, table
    from rich.text import Text

    rows = list(rows)
    shown = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, column in enumerate(columns):
        numbers = any(isinstance(row[place], int | float | np.number) for row in rows)
        shown.add_column(Text(column), justify="right" if numbers else "left", overflow="fold")
    for row in rows:
        shown.add_row(*(Text(text(cell)) for cell in row))
    output = console.Console()
    output.width = output.width if output.is_terminal else 200
    output.print(shown)


def print_facts(facts: dict[str, str]) -> None:
    """Print names and their facts in two aligned columns."""
    width = max(map(len, facts))
    for name, fact in facts.items():
        print(f"  {name:{width}}  {fact}")
