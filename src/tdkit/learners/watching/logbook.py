"""What `log=` writes: CSV files and, if their writer is installed, TensorBoard events."""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from tdkit.core.files import PathLike, replacing
from tdkit.experience.history import History


class Logbook:
    """A folder with `checks.csv` and `episodes.csv`. A later run in the same folder adds to them."""

    def __init__(self, folder: PathLike) -> None:
        self._folder = Path(folder).expanduser()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._checks_file = self._folder / "checks.csv"
        self._checks: list[dict[Any, Any]] = []
        if self._checks_file.exists():
            self._checks = pd.read_csv(self._checks_file).to_dict("records")
        self._events = _event_writer(self._folder)

    def add_episodes(self, piece: History) -> None:
        path = self._folder / "episodes.csv"
        columns = {"return": piece.returns, "length": piece.lengths, "truncated": piece.truncated}
        pd.DataFrame(columns).to_csv(path, mode="a", header=not path.exists(), index=False)

    def add_check(self, row: dict[str, float]) -> None:
        self._checks.append(row)
        with replacing(self._checks_file) as scratch:  # whole, since a later row may have other columns
            pd.DataFrame(self._checks).to_csv(scratch, index=False)
        if self._events:
            for name, value in row.items():
                if name != "steps":
                    self._events.add_scalar(name, value, row["steps"])
            self._events.flush()

    def close(self) -> None:
        if self._events:
            self._events.close()


def _event_writer(folder: Path) -> Any:
    """tensorboardX's, or the one in torch, which needs the package tensorboard."""
    suffix = f".{time.time_ns()}"  # files are named by the second, and one run could replace another's
    if find_spec("tensorboardX"):
        import tensorboardX

        return tensorboardX.SummaryWriter(str(folder), filename_suffix=suffix)
    if find_spec("tensorboard") and find_spec("torch"):
        from torch.utils import tensorboard

        return tensorboard.SummaryWriter(str(folder), filename_suffix=suffix)
    return None
