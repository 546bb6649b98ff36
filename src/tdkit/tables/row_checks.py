"""Makes sure that every row of a delimited file is read, and into the right columns.

DuckDB drops the rest of a file after an open quote, and pads any short row. A file with one full row on each
line has neither fault. Any other is gone through line by line here, which is slower.
"""

import csv
import re
from pathlib import Path
from typing import Any

from tdkit.tables.delimited import TextLayout
from tdkit.tables.notation import listed, literal

_TOTALS = r"(?i)\s*(grand |sub-?)?(total[es]?|summe|sum|gesamt|average|mean):?\s*"


def is_a_row_a_line(path: Path, rows: int) -> bool:
    """Whether the `rows` that DuckDB found in a file are sure to be all of its lines."""
    lines, quoted = 0, False
    with path.open("rb") as file:
        while block := file.read(2**20):
            lines += block.count(b"\n")
            quoted = quoted or b'"' in block
    return lines == rows or not quoted  # without quotes, only empty lines are skipped


def checked_rows(path: Path, layout: TextLayout) -> int:
    """How many rows a file has. It is refused if a stray quote swallows some, or if one has lost cells."""
    width = max(i for i, name in enumerate(layout.names) if name or not i) + 1
    rows, line, writes_blanks = 0, 0, False
    previous: list[str] = []
    short: list[tuple[int, int]] = []
    with path.open(encoding="utf-8") as file:
        reader = csv.reader(file, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if reader.line_num > line + 1 and _are_rows(cells, previous, layout):
                    raise csv.Error
                if any(cells):
                    previous = cells
                    writes_blanks = writes_blanks or not cells[-1]
                    if len(cells) < width and len(short) < 2:
                        short.append((layout.first_line + line, len(cells)))
                rows += bool(cells)
                line = reader.line_num
        except csv.Error:
            raise ValueError(
                f'Line {layout.first_line + line} has a quote (") that is not closed at the end of its cell, '
                "so rows would be lost. Close it or remove it"
            ) from None
    # Some programs leave out the empty cells at the end of a row. They do so throughout the file.
    if short and (writes_blanks or len(short) == 1):
        raise ValueError(
            f"Line {short[0][0]} has {short[0][1]} cells, but the table has {width} columns. If the file is "
            "not cut off there, fill that row out with empty cells, or remove it"
        )
    return rows


def margin(database: Any, rows: int, ids: str | None, times: str | None, blanks: list[str]) -> Any:
    """The `rowid` and cells of the first or last of the table `rows`, if it is units, totals or a note.

    Such a row is called "Total", or has a word for its time, or has a digit in neither its time nor its id.
    Each of those is a sign only where the other rows differ.
    """
    is_total = f"regexp_full_match({ids or 'c0'}, {literal(_TOTALS)})"
    signs = {is_total: 1}  # with the most rows that may show each
    if times:
        is_given = f"NOT list_contains({listed(blanks)}, lower(trim({times})))"
        signs[f"NOT {_has_digit(times)} AND {is_given}"] = rows // 2
    if times and ids:
        signs[f"NOT {_has_digit(times)} AND NOT {_has_digit(ids)}"] = rows // 2
    edges = database.execute("SELECT min(rowid), max(rowid) FROM rows").fetchone()
    for sign, most in signs.items():
        row = database.execute(f"SELECT rowid, * FROM rows WHERE rowid IN {edges} AND {sign}").fetchone()
        if row and database.execute(f"SELECT count_if({sign}) FROM rows").fetchone()[0] <= most:
            return row
    return None


def _has_digit(cell: str) -> str:
    return f"regexp_matches(coalesce({cell}, ''), '[0-9]')"


def _are_rows(cells: list[str], previous: list[str], layout: TextLayout) -> bool:
    """Whether a row that spans lines is really several rows between two stray quotes, and not prose.

    It is if each line has as many cells as a row, and over half as many figures as the `previous` row.
    """
    lines = [line.split(layout.delimiter) for line in layout.delimiter.join(cells).split("\n") if line]
    figures = sum(bool(re.search(r"\d", cell)) for cell in previous)

    def is_row(line: list[str]) -> bool:
        figures_or_blanks = sum(bool(re.search(r"\d|^$", cell)) for cell in line)
        return len(line) >= len(layout.names) and figures_or_blanks > figures / 2

    return len(lines) > 1 and all(map(is_row, lines))
