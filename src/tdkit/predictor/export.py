"""Writes a file's rows out again, with predictions beside them."""

import shutil
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from tdkit.core.files import replacing
from tdkit.predictor.estimator import TDPredictor
from tdkit.predictor.options import spelling_of
from tdkit.tables.files import File, literal, opened

FORMATS = {
    ".csv": "FORMAT csv",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".parquet": "FORMAT parquet",
    ".jsonl": "FORMAT json",
    ".json": "FORMAT json, ARRAY true",
}
_FORMULA = r"\s*[=+@\t\r-].*"
_HARMLESS = r"\s*[+-]?[$€£]?[\d.,' ]*([eE][+-]?\d+)?%?\s*"  # a signed number


def output_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"Cannot write {path}: end its name in one of {', '.join(FORMATS)}")
    return path.suffix.lower()


def write_predictions(predictor: TDPredictor, source: Path, suffix: str, path: Path | None) -> int:
    """To `path`, or to standard output. Returns the number of rows."""
    expected = [*predictor.features_, str(predictor.sequence), str(predictor.time)]
    with opened(source, spelling_of(predictor), expected) as file:
        added = {"prediction": predictor.predict(file)}
        if added["prediction"].dtype == object:
            chances = zip(predictor.classes_, predictor.predict_proba(file).T, strict=True)
            added |= {f"probability_{label}": values for label, values in chances}
        _write_rows(file, added, suffix, path)
        return file.rows


def _write_rows(file: File, added: dict[str, Any], suffix: str, path: Path | None) -> None:
    file.database.register(
        "added", pd.DataFrame({f"a{i}": values for i, values in enumerate(added.values())})
    )
    cells = [f"c{i}" for i in range(len(file.names))] + [f"a{i}" for i in range(len(added))]
    names = [f"previous_{name}" if name in added else name or "unnamed" for name in file.names] + list(added)
    if suffix in (".csv", ".tsv"):  # a spreadsheet would run text that looks like a formula
        kinds = dict(row[:2] for row in file.database.execute("DESCRIBE FROM rows, added").fetchall())
        cells = [_as_text(cell) if kinds[cell].startswith(("VARCHAR", "ENUM")) else cell for cell in cells]
        names = list(
            file.database.execute("SELECT " + ", ".join(_as_text(literal(n)) for n in names)).fetchone()
        )
    listed = ", ".join(
        f'''{cell} AS "{name.replace('"', '""')}"''' for cell, name in zip(cells, names, strict=True)
    )

    def copy_to(target: Path) -> None:
        query = f"SELECT {listed} FROM rows POSITIONAL JOIN added"
        file.run(f"COPY ({query}) TO {literal(target)} ({FORMATS[suffix]}, USE_TMP_FILE false)")

    if path is not None:
        with replacing(path) as scratch:
            copy_to(scratch)
        return
    copy_to(file.folder / "out")
    with (file.folder / "out").open(encoding="utf-8", newline="") as written:
        shutil.copyfileobj(written, sys.stdout)


def _as_text(cell: str) -> str:
    formula, harmless = (f"regexp_full_match({cell}, {literal(p)}, 's')" for p in (_FORMULA, _HARMLESS))
    return f"CASE WHEN {formula} AND NOT {harmless} THEN '''' || {cell} ELSE {cell} END"
