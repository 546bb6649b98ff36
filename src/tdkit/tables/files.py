"""Tables in files, read through DuckDB.

In SQL the columns are called c0, c1, ..., and a user's words are passed only through `literal`.
"""

import glob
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
import pandas as pd

from tdkit.core import arrays
from tdkit.tables import delimited
from tdkit.tables.frames import Columns, Frame, OpenTable
from tdkit.tables.spelling import ISO_DATE, NO_NUMBER, Spelling

PARQUET = (".parquet", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


@contextmanager
def opened(path: Path, spelling: Spelling, expected: Iterable[str]) -> Iterator["File"]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}")
    with ExitStack() as resources:
        folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="tdkit-"))
        config: dict[str, Any] = {"temp_directory": folder, "autoinstall_known_extensions": False}
        database = resources.enter_context(duckdb.connect(config=config))
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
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
        except (duckdb.Error, EOFError) as error:
            cause = " ".join(str(error).split("Possible")[0].split("LINE 1")[0].split())[:400]
            cause = cause.replace(str(Path(folder, "rows")), path.name)
            raise ValueError(f"Cannot read {path}: {cause}") from None


class File(OpenTable):
    """The view `rows` has the file's columns, and `rowid`."""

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
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        large = sum(file.stat().st_size for file in (path, *path.glob("*"))) > 2**27
        if large:
            self.limit_memory()
        if suffix in PARQUET or path.is_dir():
            names = self._open_parquet(path)
        elif suffix in JSON:
            names = self._load_json(path, spelling)
        else:
            copy = delimited.copy_sheet if suffix in WORKBOOKS else delimited.copy_text
            names, delimiter, usual_mark = copy(path, folder / "rows", spelling, expected)
            spelling = replace(spelling, usual_mark=usual_mark)
            self._load_text(names, delimiter)
        super().__init__(names, spelling)
        self.types = [row[1] for row in database.execute("DESCRIBE rows").fetchall()]
        self.rows: int = self._one("SELECT count(*) FROM rows")

    def limit_memory(self) -> None:
        """Beyond this, DuckDB works on disk."""
        self.database.execute("SET threads = 2; SET memory_limit = '320MB'")

    def run(self, statement: str) -> None:
        """For long work. DuckDB can take seconds to stop, so it is waited for where Ctrl-C need not be."""
        work = self._worker.submit(self.database.execute, statement)
        while not work.done():  # once Polars is imported, Ctrl-C no longer breaks an endless wait
            wait([work], 0.05)
        work.result()

    def _one(self, query: str) -> Any:
        return self.database.execute(query).fetchone()[0]

    def _names(self, source: str) -> list[str]:
        return [row[0] for row in self.database.execute(f"DESCRIBE FROM {source}").fetchall()]

    def _open_parquet(self, path: Path) -> list[str]:
        pattern = glob.escape(str(path.resolve())) + ("/**/*.parquet" if path.is_dir() else "")
        source = f"read_parquet({literal(pattern)}, hive_partitioning = {path.is_dir()})"
        names = self._names(source)
        renamed = ", ".join(f"#{i + 1} AS c{i}" for i in range(len(names)))
        self.database.execute(
            f"CREATE VIEW rows AS SELECT {renamed}, row_number() OVER () - 1 AS rowid FROM {source}"
        )
        return names

    def _load_json(self, path: Path, spelling: Spelling) -> list[str]:
        copy = self.folder / "rows"
        with delimited.open_text(path, spelling.encoding) as source, copy.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(source, out)
        names = self._names(f"read_json({literal(copy)}, sample_size = -1, map_inference_threshold = -1)")
        # As text, because DuckDB would guess what 03/04/2024 means.
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
        renamed = ", ".join(f"#{i + 1} AS c{i}" for i in range(len(names)))
        source_sql = f"read_json({literal(copy)}, columns = {{{columns}}})"
        self.run(f"CREATE TABLE rows AS SELECT {renamed} FROM {source_sql}")
        return names

    def _load_text(self, names: list[str], delimiter: str) -> None:
        cells = [f"c{i}" for i in range(len(names))]
        columns = ", ".join(f"'{cell}': 'VARCHAR'" for cell in cells)
        filled = " OR ".join(f"trim({cell}) <> ''" for cell in cells)
        header = " AND ".join(
            f"{cell} = {literal(name)}" for cell, name in zip(cells, names, strict=True) if name
        )
        self.run(
            f"""CREATE TABLE rows AS FROM read_csv(
                {literal(self.folder / "rows")}, columns = {{{columns}}}, delim = {literal(delimiter)},
                quote = '"', escape = '"', header = false, auto_detect = false, null_padding = true,
                parallel = false, buffer_size = 8388608
            ) WHERE ({filled}) AND ({header}) IS NOT TRUE"""
        )

    def expression(self, name: str, want: str) -> str:
        """SQL for a column. Text that is all plain numbers or ISO dates is converted here, for speed."""
        i = self.find(name)
        cell, spelling = f"c{i}", self.spelling
        if self.types[i] != "VARCHAR":
            exact = want in ("id", "text") and self.types[i].startswith(("DECIMAL", "HUGEINT", "UUID"))
            return f"{cell}::VARCHAR" if exact else cell
        if want in ("id", "text"):
            return cell
        blanks = ", ".join(literal(word.strip().lower()) for word in (*NO_NUMBER, *spelling.missing))
        mark = spelling.decimal or spelling.usual_mark
        number = {
            ".": cell,
            ",": f"CASE WHEN NOT contains({cell}, '.') THEN replace({cell}, ',', '.') END",
            None: f"CASE WHEN NOT contains({cell}, '.') THEN {cell} END",
        }[mark]
        plain = [
            f"TRY_CAST(CASE WHEN NOT contains({cell}, '_') THEN {number} END AS DOUBLE)",
            f"TRY_CAST(CASE WHEN regexp_full_match({cell}, '{ISO_DATE}') THEN {cell} END AS TIMESTAMPTZ)",
        ]
        for value in plain[bool(spelling.date_format and want in ("time", "date")) :]:
            unread = (
                f"FROM rows WHERE CASE WHEN {value} IS NULL THEN lower(trim({cell})) NOT IN ({blanks}) END"
            )
            if not self._one(f"SELECT EXISTS ({unread})"):
                return value
        return cell

    def select(self, wants: Mapping[str, str]) -> str:
        return ", ".join(
            f"{self.expression(name, want)} AS w{i}" for i, (name, want) in enumerate(wants.items())
        )

    def read(self, wants: Mapping[str, str]) -> Columns:
        advice = 'Split it, or fit with model="linear", which streams.'
        arrays.check_fits("The table", 16 * self.rows * len(wants), advice)
        frame: pd.DataFrame = self.database.execute(f"SELECT {self.select(wants)} FROM rows").df()
        frame.columns = list(wants)
        return Frame(frame, self.spelling).read(wants)
