"""Finds the table in a text file or a workbook, and copies its rows out as plain UTF-8 for DuckDB."""

import csv
import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

from tdkit.core import checks
from tdkit.tables.frames import simplified
from tdkit.tables.notation import decimal_marks
from tdkit.tables.spelling import Spelling

HEAD = 200  # lines that are searched for the header
UNREAD = (".zip", ".bz2", ".xz", ".zst", ".7z", ".feather", ".arrow", ".pkl", ".dta", ".sav", ".sas7bdat")
SPACES = " "  # stands for any run of white space


class TextLayout(NamedTuple):
    """What is needed to read the copy of a table's rows."""

    names: list[str]
    delimiter: str
    shown_mark: str | None  # these two are as in `Spelling`
    usual_mark: str | None
    first_line: int = 1  # of the original file


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """Open a text file, which may be gzipped. Every kind of line break is read as a newline."""
    if path.suffix.lower() in UNREAD:
        raise ValueError(
            f"Cannot read a {path.suffix} file. Unpack it, or load it with pandas and pass the frame"
        )
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        return opener(path, "rt", encoding=encoding or "utf-8-sig")  # type: ignore[no-any-return]
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, such as cp1252, not {encoding!r}") from None


def copy_text(path: Path, out: Path, spelling: Spelling, expected: Iterable[str]) -> TextLayout:
    """Copy the rows below the header, which the `expected` names of columns tell from a title."""
    with open_text(path, spelling.encoding) as source, out.open("w", encoding="utf-8", newline="") as copy:
        head = [line.lstrip("\ufeff") for line in itertools.islice(source, HEAD)]
        if "\0" in "".join(head):
            raise UnicodeError("it has NUL characters")
        wanted = set(map(simplified, expected))
        # On a tie the earlier wins: commas may be decimal marks, and spaces may be part of the text.
        delimiter = max("\t;,|" + SPACES, key=lambda mark: _fit(_split(head, mark), wanted, mark))
        rows = _split(head, delimiter)
        names, start = _header([cells for cells, _ in rows], wanted, spelling.names)
        skipped = rows[start - 1][1] if start else 0
        body = head[skipped:]
        if delimiter == SPACES:
            copy.writelines(" ".join(line.split()) + "\n" for line in itertools.chain(body, source))
        else:
            copy.writelines(body)
            last = body[-1] if body else "\n"
            while block := source.read(2**20):
                copy.write(last := block)
            if not last.endswith("\n"):  # so that each row has its line break to be counted by
                copy.write("\n")
    marks = decimal_marks({cell for cells, _ in rows[start:] for cell in cells})
    shown_mark = min(marks) if len(marks) == 1 else None
    if shown_mark:
        usual_mark = shown_mark
    elif delimiter == ";" or (marks and delimiter != ","):  # 1.234 is as likely to be a thousand as not
        usual_mark = None
    else:
        usual_mark = "."
    return TextLayout(names, delimiter, shown_mark, usual_mark, skipped + 1)


def copy_sheet(path: Path, out: Path, spelling: Spelling, expected: Iterable[str]) -> TextLayout:
    """The named sheet or, failing that, the first with the most of the `expected` columns."""
    import python_calamine

    wanted = set(map(simplified, expected))
    try:
        book = python_calamine.CalamineWorkbook.from_path(path)
        titles = book.sheet_names
        if spelling.sheet is not None:
            titles = [checks.choice("sheet", spelling.sheet, titles)]
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False).to_python() for title in titles]
    except python_calamine.CalamineError as error:
        raise ValueError(f"{path} is damaged or is not a workbook: {error}") from None
    heads = [[list(map(spelling.written, row)) for row in sheet[:HEAD]] for sheet in sheets]
    scores = [max((_named(row, wanted) for row in head), default=0) for head in heads]
    best = scores.index(max(scores))
    if max(scores) and scores.count(max(scores)) > 1:
        listed = ", ".join(
            repr(title) for title, score in zip(titles, scores, strict=True) if score == max(scores)
        )
        raise ValueError(f"{path} has the table on several sheets: {listed}. Choose one with sheet (--sheet)")
    names, start = _header(heads[best], wanted, spelling.names)
    with out.open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy, lineterminator="\n").writerows(
            map(spelling.written, row) for row in sheets[best][start:]
        )
    # A number that was typed as text may have points between its thousands.
    texts = (cell for row in sheets[best][start : start + HEAD] for cell in row if isinstance(cell, str))
    if any(re.fullmatch(r"\W*[1-9]\d{0,2}(\.\d{3})+\W*", text) for text in texts):
        return TextLayout(names, ",", shown_mark=",", usual_mark=None)
    return TextLayout(names, ",", shown_mark=".", usual_mark=".")


def _split(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """Each row's cells, and the number of lines up to its end."""
    reader = csv.reader(
        (" ".join(line.split()) for line in lines) if delimiter == SPACES else lines,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    try:
        return [(cells, reader.line_num) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} cannot be read as part of a table: {error}") from None


def _named(cells: list[str], wanted: set[str]) -> int:
    return len(wanted & set(map(simplified, cells)))


def _fit(rows: list[tuple[list[str], int]], wanted: set[str], delimiter: str) -> tuple[int, bool, int]:
    """How well a delimiter works: by the names that it finds, and then by how many rows are equally wide."""
    widths = Counter(len(cells) for cells, _ in rows if cells)
    width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
    named = max((_named(cells, wanted) for cells, _ in rows if len(cells) <= 2 * width), default=0)
    return named, width > 1 and delimiter != SPACES, count if width > 1 else 0


def _header(rows: list[list[str]], wanted: set[str], given: tuple[str, ...]) -> tuple[list[str], int]:
    """The columns' names, and the row at which the data starts."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    if not any(filled):
        raise ValueError("The file is empty")
    top = max(range(len(rows)), key=lambda i: (_named(rows[i], wanted), filled[i] > max(filled) / 2))
    names = [cell.strip() for cell in rows[top]]
    if given:  # then it takes more than a label that happens to be a column's name
        is_header = _named(names, wanted) > min(len(wanted), len(names)) / 2
    else:
        is_header = _named(names, wanted) > 0 or not all(re.fullmatch(r"[-+\d.,eE]*", x) for x in names)
    if is_header:
        return names, top + 1
    # Without a header, a first row with many empty cells must not be taken for a title.
    top = next((i for i in range(top) if len(rows[i]) >= len(names) and filled[i] > 1), top)
    if len(given) > len(names):
        raise ValueError(f"names (--names) has {len(given)} names, but the file has {len(names)} columns")
    return [*given, *(f"column{i + 1}" for i in range(len(given), len(names)))], top
