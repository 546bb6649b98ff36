"""Writes rows as CSV, TSV, Parquet or JSON, to a file or to standard output."""

import io
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from tdkit.core.files import replacing
from tdkit.tables import parsing
from tdkit.tables.columns import WHOLE
from tdkit.tables.files import File
from tdkit.tables.notation import CURRENCY, JOINED_UNITS, literal

FORMATS = {
    ".csv": "FORMAT csv",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".parquet": "FORMAT parquet",
    ".jsonl": "FORMAT json",
    ".json": "FORMAT json, ARRAY true",
}
SPREADSHEETS = (".csv", ".tsv")
_FORMULA = r"\s*[=+@\t\r-].*"
_HARMLESS = r"\s*[+-]?[$€£]?[\d.,' ]*([eE][+-]?\d+)?%?\s*"  # a signed number
# What a number would lose: a code's leading zero or plus, a long id's last digits, a unit or a currency.
_MORE_THAN_A_NUMBER = rf"^\s*(\+|0\d+\s*$|\d{{16,}}\s*$)|{CURRENCY}|\d(\s*(%|°.?|\s\pL+)|{JOINED_UNITS})\s*$"


def output_format(path: Path) -> str:
    """The suffix of a file that can be written."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"Cannot write {path}: end its name in one of {', '.join(FORMATS)}")
    return path.suffix.lower()


def write_frame(frame: pd.DataFrame, suffix: str, path: Path | None) -> None:
    """Write a pandas frame's columns in the format of `suffix`, to `path` or else to standard output."""
    cells = [f"c{i}" for i in range(frame.shape[1])]
    with parsing.connect() as database:
        database.register("rows", frame.set_axis(cells, axis=1))
        _write(database, database.execute, "FROM rows", list(map(str, frame.columns)), suffix, path)


def write_beside(
    file: File, added: dict[str, Any], suffix: str, path: Path | None, wants: dict[str, str] | None = None
) -> None:
    """Write a file's rows again, each with its value of the `added` columns.

    A column of the file that has the name of an added one becomes `previous_` that name. `wants` says how
    some columns were read, for a format that has types which the file lacked.
    """
    database, cells = file.database, [f"c{i}" for i in range(len(file.names))]
    if file.untyped and suffix not in SPREADSHEETS:
        wants = wants or {}
        names = dict(enumerate(file.names)) | {i: name for name in wants for i in file.matches(name)}
        cells = [_typed_cell(file, cells[i], name, wants.get(name)) for i, name in names.items()]
    database.register("added", pd.DataFrame({f"a{i}": values for i, values in enumerate(added.values())}))
    listed = ", ".join([*cells, *(f"a{i}" for i in range(len(added)))])
    query = f"SELECT {listed} FROM (SELECT *, rowid AS rowid FROM rows) POSITIONAL JOIN added"
    if any("SELECT" in cell for cell in cells):  # a look-up may disturb the order
        query += " ORDER BY rowid"
    _write(database, file.run, query, [*_other_names(file.names, list(added)), *added], suffix, path)


def _other_names(names: list[str], ours: list[str]) -> list[str]:
    """Names that differ from ours in more than case, which DuckDB and spreadsheets ignore."""
    taken, result = {name.casefold() for name in ours}, []
    for name in names:
        name = name or "unnamed"
        if name.casefold() in taken:
            while name.casefold() in taken | {other.casefold() for other in names}:
                name = f"previous_{name}"
        result.append(name)
    return result


def _typed_cell(file: File, cell: str, name: str, want: str | None) -> str:
    """A column of text as numbers, dates or booleans, where that is certain and loses nothing."""

    def some(condition: str) -> bool:
        return bool(file.database.execute(f"SELECT 1 FROM rows WHERE {condition} LIMIT 1").fetchall())

    if not some(f"NOT regexp_full_match({cell}, {literal(WHOLE.pattern)})"):
        return f"{cell}::BIGINT"
    if not some(f"lower({cell}) NOT IN ('true', 'false')"):
        return f"{cell}::BOOLEAN"
    if want in ("id", "text"):
        return cell
    if want is None and some(f"regexp_matches({cell}, {literal(_MORE_THAN_A_NUMBER)})"):
        return cell
    try:
        return parsing.Parser(file.database, cell, name, "any", file.spelling, str).of_text() or cell
    except ValueError:  # nothing depends on this column, so it may stay as it was written
        return cell


def _write(database: Any, run: Any, query: str, names: list[str], suffix: str, path: Path | None) -> None:
    cells = [f"#{i + 1}" for i in range(len(names))]
    if suffix in SPREADSHEETS:  # a spreadsheet would run text that looks like a formula
        for i, (_, kind, *_) in enumerate(database.execute(f"DESCRIBE {query}").fetchall()):
            if kind.startswith(("VARCHAR", "ENUM")):
                cells[i] = _as_text(f"{cells[i]}::VARCHAR")
        names = database.execute("SELECT " + ", ".join(_as_text(literal(name)) for name in names)).fetchall()[
            0
        ]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    listed = ", ".join(f"{cell} AS {name}" for cell, name in zip(cells, quoted, strict=True))

    def copy_to(target: Path) -> None:
        options = f"{FORMATS[suffix]}, USE_TMP_FILE false"
        run(f"COPY (SELECT {listed} FROM ({query})) TO {literal(target)} ({options})")

    if path is not None:
        with replacing(path) as scratch:
            copy_to(scratch)
        return
    with tempfile.TemporaryDirectory(prefix="tdkit-") as folder:
        copy_to(Path(folder, "out"))
        if isinstance(sys.stdout, io.TextIOWrapper):  # the console's encoding may lack the user's letters
            sys.stdout.reconfigure(encoding="utf-8")
        with Path(folder, "out").open(encoding="utf-8", newline="") as written:
            shutil.copyfileobj(written, sys.stdout)


def _as_text(cell: str) -> str:
    formula, harmless = (f"regexp_full_match({cell}, {literal(p)}, 's')" for p in (_FORMULA, _HARMLESS))
    return f"CASE WHEN {formula} AND NOT {harmless} THEN '''' || {cell} ELSE {cell} END"
