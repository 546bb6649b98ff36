"""A Parquet file, or a folder of them, as one query for DuckDB."""

import glob
import itertools
import json
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tdkit.tables.notation import listed

SUFFIXES = (".parquet", ".pq")
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


class ParquetFiles(NamedTuple):
    query: str
    categorical: set[str]  # the columns that were saved as categories


def scan(path: Path) -> ParquetFiles:
    """The files' columns are joined by name, each in the widest type that any file gives it."""
    paths = _parts(path.resolve()) if path.is_dir() else [path.resolve()]
    schemas = [pq.read_schema(part) for part in paths]
    fields = {(field.name, field.type) for schema in schemas for field in schema}
    mixed = {name for name, kind in fields if kind != pa.float32()}

    queries = []
    conversions = {part: _conversions(schema, mixed) for part, schema in zip(paths, schemas, strict=True)}
    for replaced, alike in itertools.groupby(paths, conversions.get):
        queries.append(
            f"""SELECT * {replaced} FROM read_parquet(
                {listed(glob.escape(str(part)) for part in alike)}, union_by_name = true,
                hive_partitioning = {path.is_dir()}, hive_types_autocast = false
            )"""
        )
    categorical = {name for name, kind in fields if pa.types.is_dictionary(kind)}
    return ParquetFiles(" UNION ALL BY NAME ".join(queries), categorical)


def _parts(folder: Path) -> list[Path]:
    """Writers keep unfinished work and their own notes under names that start with _ or a dot."""
    parts = []
    for path in sorted(folder.rglob("*"), key=str):
        hidden = any(name[0] in "_." and "=" not in name for name in path.relative_to(folder).parts)
        if path.is_file() and not hidden and path.suffix.lower() in (*SUFFIXES, ".parq", ""):
            with path.open("rb") as file:
                if path.suffix or file.read(4) == b"PAR1":  # Hive gives its files no suffix
                    parts.append(path)
    if not parts:
        raise ValueError(f"Cannot read {folder}: the folder has no Parquet files")
    return parts


def _conversions(schema: Any, mixed: set[str]) -> str:
    """A REPLACE clause for the types that DuckDB would get wrong."""
    conversions = []
    for field in schema:
        cell = '"' + field.name.replace('"', '""') + '"'
        if pa.types.is_duration(field.type):  # stored as bare integers, whose unit only Arrow's notes give
            conversions.append(
                f"to_microseconds(({cell} * {_MICROSECONDS[field.type.unit]:e})::BIGINT) AS {cell}"
            )
        elif frequency := _frequency(field):
            conversions.append(f"{_period_start(cell, frequency)} AS {cell}")
        elif field.type == pa.float32() and field.name in mixed:  # it would round another file's integers
            conversions.append(f"{cell}::DOUBLE AS {cell}")
    return f"REPLACE ({', '.join(conversions)})" if conversions else ""


def _frequency(field: Any) -> str | None:
    """Of a column of pandas' periods. Arrow knows their type only once pandas has used it."""
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type, "freq", None)


def _period_start(cell: str, frequency: str) -> str:
    """A period is stored as a count from the one that holds the start of 1970."""
    if frequency == "B":  # business days are uneven, so they stay a count
        return cell
    zero, one = (pd.Period(ordinal=count, freq=frequency).start_time for count in (0, 1))
    if (one - zero).days >= 28:
        step = f"to_months(({cell} * {round((one - zero).days / 30.4)})::INTEGER)"
    else:
        step = f"to_microseconds(({cell} * {(one - zero).value / 1000})::BIGINT)"
    return f"TIMESTAMP '{zero}' + {step}"
