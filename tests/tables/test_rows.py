"""Every row of a file is read, or the file is refused."""

import os

import numpy as np
import pandas as pd
import pytest

from tdkit.core import arrays
from tdkit.tables import files
from tdkit.tables.opening import open_table
from tdkit.tables.spelling import Spelling


def read(path, want="any", **options):
    with open_table(path, Spelling(**options), ["id", "x"]) as table:
        return table.read({"x": want})["x"].plain().tolist()


def notes(path, cells, end="\n"):
    lines = [f"{i},{cells.get(i, 'ok')},{i}" for i in range(1, 1001)]
    path.write_text("\n".join(["id,note,x", *lines]) + end)
    return path


@pytest.mark.parametrize(
    "cells",
    [{100: '"call back'}, {100: '"call back', 200: '5 inch"'}, {100: '"', 101: '"'}, {1000: '"last'}],
    ids=["never closed", "closed much later", "ditto marks", "on the last line"],
)
@pytest.mark.parametrize("end", ["\n", ""])
def test_a_stray_quote_is_refused_by_its_line(cells, end, tmp_path):
    with pytest.raises(ValueError, match=f"Line {min(cells) + 1} has a quote"):
        read(notes(tmp_path / "a.csv", cells, end))


def test_quotes_that_are_right_lose_nothing(tmp_path):
    cells = {3: '"Hello,\nsee you, bye"', 5: '5" nail', 7: '"say ""hi"""', 9: '"\n\n"'}
    assert read(notes(tmp_path / "a.csv", cells)) == list(range(1, 1001))


@pytest.mark.parametrize(
    ("rows", "line"),
    [("1,2,3\n1,3", 3), ("1,2,3\n4,5\n6,7,8\n", 3), ("1,2,\n4,5\n6,7\n", 3)],
    ids=["cut off", "a lost cell", "beside written blanks"],
)
def test_a_short_row_is_refused(rows, line, tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y\n" + rows)
    with pytest.raises(ValueError, match=f"Line {line} has 2 cells, but the table has 3"):
        read(tmp_path / "a.csv")


def test_a_file_may_leave_out_its_empty_last_cells(tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y\n1,1\n1,2,1\n  \n2,3\n")
    assert read(tmp_path / "a.csv") == [1, 2, 3]


def test_a_sparse_first_row_without_a_header_is_no_title(tmp_path):
    (tmp_path / "a.csv").write_text("1,7,,,,\n1,8,x,3,4,5\n2,9,y,3,4,5\n")
    assert read(tmp_path / "a.csv", names=("id", "x")) == [7, 8, 9]


def test_a_message_counts_rows_without_the_blank_ones(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,1\n,\n1,2\n1,oops\n")
    with pytest.raises(ValueError, match="row 3 has 'oops'"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([0, 1], [0.4, 0.25], [0, 1, 0.4, 0.25]),
        ([2**40 + 1], np.float32([0.5]), [2**40 + 1, 0.5]),
        ([None], ["a"], [None, "a"]),
        ([1], ["2.5"], [1, 2.5]),
    ],
)
def test_a_folder_takes_each_column_by_name_in_its_widest_type(first, second, expected, tmp_path):
    pd.DataFrame({"id": 1, "x": first}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"x": second, "other": 3, "id": 2}).to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path) == expected


def test_a_folder_has_its_data_files_and_no_others(tmp_path):
    names = ["a.parquet", "b.PQ", "c/000000_0", "_temporary/part.parquet", ".hidden.parquet", "_metadata"]
    for i, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame({"x": [i]}).to_parquet(tmp_path / name)
    (tmp_path / "README").write_text("Notes")
    assert read(tmp_path) == [0, 1, 2]


def test_partitions_keep_their_values_as_written(tmp_path):
    pd.DataFrame({"x": ["007", "7"], "id": 1}).to_parquet(tmp_path, partition_cols=["x"])
    assert read(tmp_path, "id") == ["007", "7"]


def test_categories_in_parquet_stay_categories(tmp_path):
    pd.DataFrame({"x": pd.Categorical(["10", "20"])}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == ["10", "20"]


def test_spelled_values_keep_the_order_of_a_long_file(tmp_path):
    values = np.random.default_rng(0).integers(1000, size=150_000)
    pd.DataFrame({"x": [f"${value}" for value in values]}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == values.tolist()


def test_a_row_group_larger_than_duckdbs_memory_is_streamed(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).random((100_000, 40))).add_prefix("x")
    frame.to_parquet(tmp_path / "a.parquet", use_dictionary=False, data_page_size=2**16)
    monkeypatch.setattr(arrays, "MEMORY", frame.memory_usage().sum())
    with open_table(tmp_path / "a.parquet", Spelling(), []) as file:
        file.limit_memory(40)
        sums = file.run("SELECT sum(COLUMNS('^c')) FROM rows").fetchall()
    np.testing.assert_allclose(sums[0], frame.sum())


def test_duckdb_gets_more_memory_until_the_limit(tmp_path, monkeypatch):
    pd.DataFrame({"x": np.random.default_rng(0).random(100_000)}).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(files, "LEAST_MEMORY", 100_000)

    def sort():
        with open_table(tmp_path / "a.parquet", Spelling(), []) as file:
            file.limit_memory(0)
            return file.run("CREATE TABLE sorted AS FROM rows ORDER BY c0").fetchall()

    assert sort() == [(100_000,)]
    monkeypatch.setattr(arrays, "MEMORY", 10**6)
    with pytest.raises(ValueError, match="Out of Memory"):
        sort()


@pytest.mark.parametrize(
    ("group", "limits"),
    [
        ("0::/", {"memory.max": "1000000"}),
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "1000000"}),
        ("3:cpu:/a\n2:memory:/docker/a", {"memory/memory.limit_in_bytes": "1000000"}),
    ],
)
@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="control groups are Linux's")
def test_memory_follows_a_containers_limit(group, limits, tmp_path):
    assert arrays.usable_memory(tmp_path) > 10**8
    for name, text in {"../../../proc/self/cgroup": group, **limits}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert arrays.usable_memory(tmp_path) == 10**6
