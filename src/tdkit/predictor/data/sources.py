"""The three places where a fit's rows can be: in memory, in a file too long for it, or on a Dask cluster.

A source runs a job over each of its parts and adds up the results.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.task import Task
from tdkit.tables.frames import DaskFrame, Frame
from tdkit.tables.labels import POINT_ZERO
from tdkit.tables.notation import literal
from tdkit.tables.spelling import Spelling

# Takes a part, and what the part before left for it. Returns its result, and what it leaves for the next.
Job = Callable[[Sequences, Any], tuple[Any, Any]]
IN_MEMORY = 10_000_000  # cells of a file; a linear fit streams a larger one
ROW = "tdkit row"  # the column that numbers a Dask frame's rows
PART = 2_000_000  # cells of a part


class RowSource(Protocol):
    """The rows of a table in order of sequence and time, one part after another."""

    def total(self, task: Task, job: Job) -> Any:
        """The sum of the job's results over all the parts."""

    def head(self, task: Task, rows: int) -> Sequences:
        """At least `rows` rows if there are as many, of sequences picked at random."""


class Loaded:
    """A table in memory, which is a single part."""

    def __init__(self, sequences: Sequences) -> None:
        self.sequences = sequences

    def total(self, task: Task, job: Job) -> Any:
        return job(self.head(task, 0), None)[0]

    def head(self, task: Task, rows: int) -> Sequences:
        self.sequences.task = task
        return self.sequences


class Stream:
    """A file that DuckDB has sorted into a temporary one."""

    def __init__(self, file: Any, task: Task, lags: int) -> None:
        self._file, self._lags, self._names = file, lags, list(task.wants())
        self._path = literal(file.folder / "sorted.parquet")
        file.limit_memory(len(self._names))
        query = file.select(task.wants())
        order = [f"w{self._names.index(task.time)}", "rowid"]  # tied times keep the file's order
        if task.sequence:  # by hash, so that the first rows are a fair sample
            cell = f"w{self._names.index(task.sequence)}"
            if file.described(f"({query})")[cell] == "VARCHAR":  # as `labels.as_id` will spell it
                cell = rf"regexp_replace(trim({cell}), {literal(POINT_ZERO)}, '\1')"
            order = [f"hash({cell})", cell, *order]
        file.run(
            f"COPY (FROM ({query}) ORDER BY {', '.join(order)}) TO {self._path} "
            "(FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE 32768)"
        )

    def _sequences(self, task: Task, frame: Any) -> Sequences:
        wants = task.wants()
        columns = self._file.columns(frame, {name: wants.get(name, "text") for name in self._names})
        return Sequences.sort(task, columns, in_order=True)

    def total(self, task: Task, job: Job) -> Any:
        """Each part's last row is left for the next part, which knows what follows it."""
        total, carry, kept, fetched = None, None, None, 0
        reader = self._file.database.execute(f"FROM read_parquet({self._path})")
        while fetched < self._file.rows:
            frame = reader.fetch_df_chunk(PART // (2048 * len(self._names)) + 1)
            fetched += len(frame)
            start = 0 if kept is None else len(kept) - 1
            frame = pd.concat([kept, frame], ignore_index=True)
            own = slice(start, len(frame) - (fetched < self._file.rows))
            result, carry = job(replace(self._sequences(task, frame), own=own), carry)
            total, kept = result if total is None else total + result, frame[-self._lags - 1 :].copy()
        return total

    def head(self, task: Task, rows: int) -> Sequences:
        head = self._sequences(
            task, self._file.database.execute(f"FROM read_parquet({self._path}) LIMIT {rows}").df()
        )
        if len(head) == self._file.rows or len(head.starts) == 1:
            return head
        return head.take(np.arange(head.starts[-1]))  # the last sequence may be cut


class Partitions:
    """A Dask frame, shuffled so that each sequence lies in one partition."""

    def __init__(self, table: DaskFrame, task: Task) -> None:
        import dask

        self.spelling, names = table.spelling, list(task.wants())
        frame = table.select(names)
        frame = frame.map_partitions(_numbered)
        if task.sequence is None:
            frame = frame.repartition(npartitions=1)
        else:
            frame = frame.shuffle(on=frame.columns[names.index(task.sequence)], ignore_index=True)
        self._parts = list(dask.persist(*frame.to_delayed()))

    def _map(self, task: Task, job: Job, parts: list[Any]) -> list[Any]:
        import dask

        work = dask.delayed(
            _Work(task, self.spelling, job), name="tdkit-" + os.urandom(8).hex(), traverse=False
        )
        return [result for result in dask.compute(*map(work, parts)) if result is not None]

    def total(self, task: Task, job: Job) -> Any:
        first, *others = self._map(task, job, self._parts)
        return sum(others, first)

    def head(self, task: Task, rows: int) -> Sequences:
        import dask

        frames = []
        for part in self._parts:
            frames.append(dask.compute(part)[0])
            if sum(map(len, frames)) >= rows:
                break
        return Sequences.sort(
            task, Frame(pd.concat(frames).sort_values(ROW), self.spelling).read(task.wants())
        )


def _numbered(part: Any, partition_info: Any = None) -> Any:
    """A shuffle loses the rows' order, which rows at the same time must keep."""
    start = partition_info["number"] << 40 if partition_info else 0
    return part.assign(**{ROW: start + np.arange(len(part))})


class _Work:
    """What a worker does with its partition."""

    def __init__(self, task: Task, spelling: Spelling, job: Job) -> None:
        self.task, self.spelling, self.job = task, spelling, job

    def __call__(self, frame: Any) -> Any:
        if not len(frame):
            return None
        columns = Frame(frame.sort_values(ROW), self.spelling).read(self.task.wants())
        return self.job(Sequences.sort(self.task, columns), None)[0]


def source_of(table: Any, task: Task, lags: int) -> RowSource:
    """Where a fit will find the rows of an open table."""
    if isinstance(table, DaskFrame):
        return Partitions(table, task)
    if not isinstance(table, Frame) and table.rows * len(task.wants()) > IN_MEMORY:
        return Stream(table, task, lags)
    return Loaded(Sequences.sort(task, table.read(task.wants())))
