"""Tables in files, read through DuckDB.

In SQL the columns are called c0, c1, ..., and a user's words are passed only through `literal`.
"""

import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from tdkit.core import arrays, checks
from tdkit.tables import delimited, parquet, parsing, row_checks
from tdkit.tables.conversion import typed
from tdkit.tables.frames import Columns, OpenTable, row_name
from tdkit.tables.notation import literal
from tdkit.tables.spelling import NO_NUMBER, Spelling

JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NUMERIC = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")

LARGE = 2**27  # bytes of a file that DuckDB should not hold whole
THREADS = 2  # for such a file, since each needs memory of its own
LEAST_MEMORY = 270 * 10**6  # bytes, to sort in
COLUMN_MEMORY = 2 * 10**6  # each column is buffered apart


@contextmanager
def opened(path: Path, spelling: Spelling, expected: Iterable[str]) -> Iterator["File"]:
    """Open a file or a folder. Any failure to read it becomes a `ValueError` that names the cause."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}")
    with ExitStack() as resources:
        folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="tdkit-"))
        database = resources.enter_context(
            parsing.connect(temp_directory=folder, memory_limit=f"{arrays.MEMORY // 2}B")
        )
        worker = resources.enter_context(ThreadPoolExecutor(1))
        try:
            yield File(path, spelling, expected, database, Path(folder), worker)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {spelling.encoding or 'UTF-8'} text ({error}). Give its encoding "
                "(--encoding), such as cp1252 or utf-16"
            ) from None
        except (KeyboardInterrupt, duckdb.InterruptException, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "interrupted" not in str(error).lower():
                raise  # it is not DuckDB's form of Ctrl-C
            database.interrupt()
            # Waiting for DuckDB's threads and deleting gigabytes can take seconds.
            threading.Thread(target=resources.pop_all().close).start()
            raise KeyboardInterrupt from None
        except (duckdb.Error, pa.ArrowException, EOFError) as error:
            cause = " ".join(str(error).split("Possible")[0].split("LINE 1")[0].split())[:400]
            cause = cause.replace(str(Path(folder, "rows")), path.name)
            raise ValueError(f"Cannot read {path}: {cause}") from None


class File(OpenTable):
    """An open file. In `database`, `rows` has its columns, and a `rowid` that rises in the file's order."""

    def __init__(
        self,
        path: Path,
        spelling: Spelling,
        expected: Iterable[str],
        database: Any,
        folder: Path,
        worker: Executor,
    ) -> None:
        self.database, self.folder, self._worker = database, folder, worker
        self.untyped = False  # whether the format has only text, as CSV does
        self._categorical: set[str] = set()
        self._memory = self._most_memory = arrays.MEMORY // 2
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in parquet.SUFFIXES or path.is_dir():
            names = self._open_parquet(path)
        elif suffix in JSON:
            names = self._load_json(path, spelling)
        else:
            copy = delimited.copy_sheet if suffix in WORKBOOKS else delimited.copy_text
            layout = copy(path, folder / "rows", spelling, expected)
            names = layout.names
            spelling = replace(
                spelling,
                delimiter=layout.delimiter,
                shown_mark=layout.shown_mark,
                usual_mark=layout.usual_mark,
            )
            self._load_text(layout)
        super().__init__(names, spelling)
        self.types = list(self.described("rows").values())
        self.rows: int = database.execute("SELECT count(*) FROM rows").fetchall()[0][0]

    def limit_memory(self, columns: int) -> None:
        """Give DuckDB what it usually needs to scan and sort so many columns. Past that it works on disk."""
        # Prefetching would hold a whole row group, which is a million rows as pandas writes it.
        self.database.execute(f"SET threads = {THREADS}; SET disable_parquet_prefetching = true")
        self._allow(LEAST_MEMORY + COLUMN_MEMORY * columns)

    def _allow(self, memory: int) -> None:
        self._memory = min(memory, self._most_memory)
        self.database.execute(f"SET memory_limit = '{self._memory}B'")

    def run(self, statement: str) -> Any:
        """Run a long statement. DuckDB can take seconds to stop, so Ctrl-C does not wait for it.

        What it needs depends on the sizes of a file's pages and cells, which the file does not state. So
        when its memory runs out it gets more, up to half of what the process may use.
        """
        while True:
            work = self._worker.submit(self.database.execute, statement)
            while not work.done():  # once Polars is imported, Ctrl-C no longer breaks an endless wait
                wait([work], 0.05)
            if (
                not isinstance(work.exception(), duckdb.OutOfMemoryException)
                or self._memory == self._most_memory
            ):
                return work.result()
            self._allow(2 * self._memory)

    def described(self, source: str) -> dict[str, str]:
        """The names and SQL types of a table's or a subquery's columns."""
        return {row[0]: row[1] for row in self.database.execute(f"DESCRIBE FROM {source}").fetchall()}

    def _open_parquet(self, path: Path) -> list[str]:
        files = parquet.scan(path)
        self._categorical = files.categorical
        names = list(self.described(f"({files.query})"))
        self.database.execute(
            f"CREATE VIEW rows AS SELECT {_renamed(names)}, row_number() OVER () - 1 AS rowid "
            f"FROM ({files.query})"
        )
        return names

    def _load_json(self, path: Path, spelling: Spelling) -> list[str]:
        copy = self.folder / "rows"
        with delimited.open_text(path, spelling.encoding) as source, copy.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(source, out)
        if not copy.stat().st_size:
            raise ValueError("The file is empty")
        types = self.described(f"read_json({literal(copy)}, sample_size = -1, map_inference_threshold = -1)")
        for name, kind in types.items():
            if kind.endswith((")", "]")):  # a record or a list
                types[name] = "JSON"
            elif kind not in (*NUMERIC, "UBIGINT", "BOOLEAN"):  # DuckDB would guess what 03/04/2024 means
                types[name] = "VARCHAR"
        columns = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in types.items())
        self._load(
            f"SELECT {_renamed(types)} FROM read_json({literal(copy)}, columns = {{{columns}}})", len(types)
        )
        return list(types)

    def _load_text(self, layout: delimited.TextLayout) -> None:
        self.untyped = True
        cells = {f"c{i}": name for i, name in enumerate(layout.names)}
        columns = ", ".join(f"'{cell}': 'VARCHAR'" for cell in cells)
        copy = self.folder / "rows"
        options = f"""
            {literal(copy)}, columns = {{{columns}}}, delim = {literal(layout.delimiter)}, quote = '"',
            escape = '"', header = false, auto_detect = false, buffer_size = 8388608"""
        try:
            read = self._load(f"FROM read_csv({options})", len(cells))
        except (duckdb.InvalidInputException, duckdb.NotImplementedException):  # rows of other widths, say
            read = None
        if read is None or not row_checks.is_a_row_a_line(copy, read):
            expected = row_checks.checked_rows(copy, layout)
            if read != expected:
                read = self._load(
                    f"FROM read_csv({options}, null_padding = true, parallel = false)", len(cells)
                )
            if read < expected:
                raise ValueError(
                    f"Only {read:,} of the file's {expected:,} rows could be read. Check its quotes"
                )
        blank = " AND ".join(f"coalesce(trim({cell}), '') = ''" for cell in cells)
        header = " AND ".join(f"{cell} = {literal(name)}" for cell, name in cells.items() if name)
        self.run(f"DELETE FROM rows WHERE ({blank}) OR ({header})")

    def _load(self, query: str, columns: int) -> int:
        if (self.folder / "rows").stat().st_size > LARGE:
            self.limit_memory(columns)
        return int(self.run(f"CREATE OR REPLACE TABLE rows AS {query}").fetchall()[0][0])

    def refuse_margins(self, sequence: str | None, time: str) -> None:
        if not self.untyped or self.rows < 2:
            return
        found = [self.matches(name)[:1] if name else [] for name in (sequence, time)]
        ids, times = (f"c{places[0]}" if places else None for places in found)
        if margin := row_checks.margin(self.database, self.rows, ids, times, self.spelling.blanks(NO_NUMBER)):
            rowid, *cells = margin
            shown = checks.show.repr(", ".join(filter(None, cells)))
            raise ValueError(
                f"The table's {self._row_name(rowid)}, {shown}, looks like totals, units or a note, and not "
                f"like a step of a sequence. Remove it, or fill in its {time!r} and its id"
            )

    def _row_name(self, rowid: int) -> str:
        return row_name(
            self.database.execute(f"SELECT count(*) FROM rows WHERE rowid < {rowid}").fetchall()[0][0]
        )

    def expression(self, name: str, want: str) -> str:
        """SQL for a column, with its numbers and times parsed. It may disturb the order of the rows."""
        i = self.find(name)
        cell, kind = f"c{i}", self.types[i]
        if kind == "BLOB":  # text, from a writer that does not mark it as such
            return f"decode({cell})"
        if want in ("id", "text", "flag", "vector"):
            return f"{cell}::VARCHAR" if kind.startswith(("DECIMAL", "HUGEINT", "UUID")) else cell
        if want == "any" and self.names[i] in self._categorical:
            return cell
        parser = parsing.Parser(self.database, cell, name, want, self.spelling, self._row_name)
        if kind.removeprefix("U").startswith(NUMERIC):
            return parser.of_numbers(cell)
        if kind == "TIME":
            return f"DATE '1970-01-01' + {cell}"
        return (kind == "VARCHAR" and parser.of_text()) or cell

    def select(self, wants: Mapping[str, str]) -> str:
        """A query for the wanted columns, as w0, w1, ..., and `rowid`."""
        values = (f"{self.expression(name, want)} AS w{i}" for i, (name, want) in enumerate(wants.items()))
        return f"SELECT {', '.join(values)}, rowid FROM rows"

    def columns(self, frame: Any, wants: Mapping[str, str]) -> Columns:
        """The columns of a pandas frame that holds some of the rows of `select(wants)`."""

        def where(row: int) -> str:
            return self._row_name(frame["rowid"].iloc[row])

        return {
            name: typed(name, frame[f"w{i}"], want, self.spelling, where, parse=False)
            for i, (name, want) in enumerate(wants.items())
        }

    def read(self, wants: Mapping[str, str]) -> Columns:
        advice = 'Split it, or fit with model="linear", which streams.'
        arrays.check_fits("The table", 16 * self.rows * len(wants), advice)
        frame = self.database.execute(self.select(wants)).df()
        columns = self.columns(frame, wants)
        if frame["rowid"].is_monotonic_increasing:
            return columns
        order = np.argsort(frame["rowid"].to_numpy(), kind="stable")
        return {name: column.take(order) for name, column in columns.items()}


def _renamed(names: Iterable[str]) -> str:
    return ", ".join(f"#{i + 1} AS c{i}" for i, _ in enumerate(names))
