"""A sweep's folder: `sweep.json` says what it is a sweep of, and `runs/*.parquet` hold the finished runs.

Every file appears whole or not at all, and a file of runs is never changed. Its name ends in its checksum.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tdkit.core.files import PathLike, replacing
from tdkit.experiments.results.labels import label
from tdkit.experiments.results.scoring import Block

VERSION = 1
HEADER = "sweep.json"
_COLUMNS = {
    "seed": "seeds",
    "score": "scores",
    "diverged": "diverged",
    "steps": "steps",
    "episodes": "episodes",
}
"""A file's columns, each with the field of a `Block` that it holds."""
_HELD_BYTES = 2**23  # of finished runs, beyond which they are written at once
_BYTES_A_RUN = 100  # besides its curve


def read_header(folder: Path) -> dict[str, Any] | None:
    """What a folder says about its sweep, or None if it holds no sweep yet."""
    path = folder / HEADER
    if not path.exists():
        if any(folder.glob("runs/*.parquet")):
            raise ValueError(f"{folder} holds runs but no {HEADER} to say what of. Use another folder.")
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise ValueError(
                f"it has format version {stored['version']}, and this tdkit reads {VERSION}; "
                "if a newer tdkit saved it, upgrade"
            )
        if stored["sha256"] != _checksum(json.dumps(stored["sweep"]).encode()):
            raise ValueError("its checksum does not match")
        return dict(stored["sweep"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or is not a tdkit sweep: {error}") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other sweeps, on this machine or another, from changing the header. A crash frees the lock."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        yield


def write_header(folder: Path, header: dict[str, Any]) -> None:
    """Make the folder if need be, and replace its header atomically."""
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    stored = {"version": VERSION, "sha256": _checksum(json.dumps(header).encode()), "sweep": header}
    with replacing(folder / HEADER) as scratch:
        scratch.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Store:
    """Reads and writes a folder's runs. A block's setting is its place in `keys` and in `rows`."""

    def __init__(self, folder: PathLike, keys: list[str], rows: list[dict[str, Any]]) -> None:
        self.folder, self.keys, self.rows = Path(folder, "runs"), keys, rows
        self._held: list[Block] = []
        self._began = self._written = time.monotonic()
        self._bytes = 0

    @cached_property
    def _database(self) -> Any:
        import duckdb

        return duckdb.connect(config={"threads": 1})

    def blocks(self) -> Iterator[Block]:
        """The stored runs of these settings, in the order in which they finished."""
        numbers: dict[str, list[int]] = {}
        for number, key in enumerate(self.keys):
            numbers.setdefault(key, []).append(number)
        for path in sorted(self.folder.glob("[0-9]*-*.parquet")):
            if not path.stem.endswith(_checksum(path.read_bytes())):
                raise ValueError(f"{path} is damaged. Delete it, and its runs will be made again.")
            pattern = "".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(path))
            query = "SELECT * EXCLUDE (setting) FROM read_parquet(?, hive_partitioning = false)"
            with _interruptible():
                table = self._database.execute(query, [pattern]).fetchnumpy()
            keys = table.pop("key")
            runs = {field: _plain(table.pop(column)) for column, field in _COLUMNS.items()}
            curves = np.column_stack([_plain(column) for column in table.values()])
            whole = Block(setting=0, curves=curves, **runs)
            for start, stop in pairwise([0, *np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys)]):
                for number in numbers.get(keys[start], ()):
                    yield whole.select(slice(start, stop))._replace(setting=number)

    def keep(self, blocks: list[Block], ahead: float) -> None:
        """Take finished runs, and write them if it is time. The next call is `ahead` seconds away.

        Failed runs are not kept, so that resuming tries them again.
        """
        self._held += [block for block in blocks if not block.error]
        self._bytes += sum(block.curves.nbytes + _BYTES_A_RUN * len(block.seeds) for block in blocks)
        now = time.monotonic()
        # Writing less often as time goes by keeps the files few, and puts at most 1% of the work at risk.
        interval = min(max(0.5, (now - self._began) / 100), 60)
        if now + ahead >= self._written + interval or self._bytes > _HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write the runs that are being held."""
        if self._held:
            self._write(self._held)
            self._held, self._bytes, self._written = [], 0, time.monotonic()

    def _write(self, blocks: list[Block]) -> None:
        import duckdb

        curves = np.concatenate([block.curves for block in blocks])
        numbers = sorted({block.setting for block in blocks})
        places = np.searchsorted(numbers, [block.setting for block in blocks]) + 1
        table = {"place": np.repeat(places, [len(block.seeds) for block in blocks])}
        for column, field in _COLUMNS.items():
            table[column] = np.concatenate([getattr(block, field) for block in blocks])
        table |= {f"curve_{point}": column for point, column in enumerate(np.ascontiguousarray(curves.T))}
        names = {"keys": [self.keys[n] for n in numbers], "labels": [label(self.rows[n]) for n in numbers]}
        staged = self.folder / f".{secrets.token_hex(8)}.partial"
        with replacing(staged) as scratch, _interruptible():
            try:
                self._database.register("finished", table)
                self._database.execute(
                    "COPY (SELECT $keys[place] AS key, $labels[place] AS setting, * EXCLUDE (place) "
                    "FROM finished) TO $path (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)",
                    names | {"path": str(scratch)},
                )
            except duckdb.Error as error:
                raise OSError(
                    f"Cannot write to {self.folder}: {error}. The runs that are there are safe, and the same "
                    "call carries on from them."
                ) from None
        staged.replace(self.folder / f"{time.time_ns() // 1000}-{_checksum(staged.read_bytes())}.parquet")


@contextmanager
def _interruptible() -> Iterator[None]:
    """DuckDB turns Ctrl-C into a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def _plain(column: Any) -> Any:
    """NaN is stored as null."""
    return column.filled(np.nan) if np.ma.is_masked(column) else np.asarray(column)
