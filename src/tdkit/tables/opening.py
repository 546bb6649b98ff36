"""The way in: from a path or a frame to typed columns.

>>> import pandas as pd
>>> with open_table(pd.DataFrame({"price": ["$1,200.50", "$3"]}), Spelling(), ["price"]) as table:
...     table.read({"price": "number"})["price"].values.tolist()
[1200.5, 3.0]
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from tdkit.core.files import expanded
from tdkit.tables.frames import DaskFrame, Frame, OpenTable
from tdkit.tables.spelling import Spelling


@contextmanager
def open_table(table: Any, spelling: Spelling, expected: Iterable[str]) -> Iterator[OpenTable]:
    """Open a path, or a pandas, Polars, Arrow or Dask frame.

    `expected` are names of columns that it should have. They help to find a file's header and a workbook's
    sheet, and make the levels of a pandas index with those names count as columns.
    """
    if isinstance(table, OpenTable):
        yield table
    elif isinstance(table, str | os.PathLike):
        from tdkit.tables import files

        with files.opened(expanded(table), spelling, expected) as file:
            yield file
    elif type(table).__module__.startswith("dask") and hasattr(table, "columns"):
        yield DaskFrame(table, spelling)
    elif isinstance(table, pd.DataFrame):
        levels = [name for name in expected if name in table.index.names and name not in table.columns]
        yield Frame(table.reset_index(levels) if levels else table, spelling)
    else:
        yield Frame(table, spelling)
